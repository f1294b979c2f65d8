package render_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/clusterloader2"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
	"github.com/plimsoll/plimsoll/reports/render"
)

func TestEverySummaryShowsTheUnmetClaims(t *testing.T) {
	t.Parallel()
	report := reporttest.Passed()
	report.Claims = []reports.Claim{
		{Kind: reports.LimitClaim, At: "s.yaml:3", What: "a judged limit", Met: true},
		{Kind: reports.LimitClaim, At: "s.yaml:4", What: "a waived limit", Waived: true, Reason: "it is skipped"},
		{Kind: reports.FaultClaim, At: "s.yaml:5", What: "killProcess", Reason: "it hit nothing"},
		{Kind: reports.LoadClaim, At: "s.yaml:6", What: "requests", Reason: "none were sent"},
		{Kind: reports.LimitClaim, At: "s.yaml:7", What: "threshold", Reason: "there is no Prometheus", AllowSkip: "Query"},
		{Kind: reports.LimitClaim, At: "s.yaml:8", What: "constraints", Reason: "it needs a cloud", AllowSkip: "Neg"},
	}
	judged := report.Judge()
	report.Verdict, report.Reason = judged.Verdict, judged.Reason

	outputs := map[string]string{}
	for _, format := range []string{"brief", "text", "markdown", "html", "junit"} {
		var out strings.Builder
		if err := render.Write(&out, format, report); err != nil {
			t.Fatal(err)
		}
		outputs[format] = out.String()
	}
	dir := t.TempDir()
	if err := clusterloader2.Write(dir, clusterloader2.Test{Report: report}); err != nil {
		t.Fatal(err)
	}
	junit, _ := os.ReadFile(filepath.Join(dir, "junit.xml"))
	outputs["ClusterLoader2's junit"] = string(junit)

	for format, text := range outputs {
		for _, claim := range report.Claims {
			unmet := !claim.Met && !claim.Waived
			shown := strings.Contains(text, claim.At) && strings.Contains(text, claim.What) && strings.Contains(text, claim.Reason)
			if shown != unmet {
				t.Errorf("%s shows %s: %t\n%s", format, claim, shown, text)
			}
		}
	}
	for _, format := range []string{"brief", "text", "markdown", "html", "junit"} {
		if !strings.Contains(outputs[format], "--allow-skip Neg,Query") {
			t.Errorf("%s has no flag to paste:\n%s", format, outputs[format])
		}
	}
	if n := strings.Count(outputs["brief"], "it hit nothing"); n != 1 {
		t.Errorf("the summary names a claim %d times:\n%s", n, outputs["brief"])
	}
}
