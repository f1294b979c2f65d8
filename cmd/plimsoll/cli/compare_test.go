package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/reports/store"
)

const savedReport = "../../../reports/testdata/v1/report.json"

// savedRuns makes a folder with a copy of a real run for each delay, which is added to its pods' start-up.
func savedRuns(t *testing.T, edit func(*reports.Report), delays ...float64) string {
	t.Helper()
	dir := t.TempDir()
	for i, delay := range delays {
		r, err := store.Read(savedReport)
		if err != nil {
			t.Fatal(err)
		}
		r.Run.Started = r.Run.Started.Add(time.Duration(i) * time.Hour)
		for _, result := range r.Measurements {
			for j, m := range result.Metrics {
				if m.Name == "startup.p99" {
					result.Metrics[j].Value += delay + 0.001*float64(i%3)
				}
			}
		}
		if edit != nil {
			edit(r)
		}
		if err := store.Write(filepath.Join(dir, fmt.Sprint("run-", i+1), store.FileName), r); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestCompareExitCodes(t *testing.T) {
	in := folderWith(t, map[string]string{
		"accept.yaml": "rules: [{metric: startup.p99, accept: 1s, reason: known}]",
		"bad.yaml":    "\nrule: []",
		"cut.json":    `{"schemaVersion": 1, "verd`,
	})
	t.Setenv("GITHUB_STEP_SUMMARY", in("summary.md"))
	base, slow := savedRuns(t, nil, 0, 0, 0, 0, 0), savedRuns(t, nil, 0.2, 0.2, 0.2, 0.2, 0.2)
	failed := savedRuns(t, func(r *reports.Report) { r.Verdict = reports.Fail }, 0)
	larger := savedRuns(t, func(r *reports.Report) { r.Run.Clusters[0].Nodes = 40 }, 0)

	wantOutput(t, 0, `^PASS .*5 new runs against 5 base runs`, "compare", base, base)
	wantOutput(t, 1, `^FAIL.*startup.p99 of replacements regressed`, "compare", base, slow)
	wantOutput(t, 0, `accepted up to 1s: known`, "compare", base, slow, "--policy", in("accept.yaml"))
	wantOutput(t, 0, `needs 4 runs a side`, "compare", savedReport, filepath.Join(base, "run-1"))
	wantOutput(t, 1, `the new run \S+ failed`, "compare", failed, failed)
	wantOutput(t, 3, `not comparable`, "compare", base, larger)
	wantOutput(t, 0, `number of nodes is 4`, "compare", base, larger, "--allow-mismatch")
	wantOutput(t, 2, `absent.*--allow-missing-base`, "compare", in("absent"), base)
	wantOutput(t, 0, `no base runs`, "compare", in("absent"), base, "--allow-missing-base")
	wantOutput(t, 1, `failed`, "compare", t.TempDir(), failed, "--allow-missing-base")
	wantOutput(t, 2, `absent`, "compare", base, in("absent"), "--allow-missing-base")
	wantOutput(t, 2, `cut.json:1: the file is truncated`, "compare", in("cut.json"), base, "--allow-missing-base")
	wantOutput(t, 2, `bad.yaml:2.*rules`, "compare", base, base, "--policy", in("bad.yaml"))
	wantOutput(t, 2, `scenario "other"`, "compare", base, base, "--scenario", "other")
	wantOutput(t, 2, `takes BASE and NEW`, "compare", base)
	for _, format := range render.ComparisonFormats() {
		wantOutput(t, 1, `startup.p99`, "compare", base, slow, "--format", format)
	}
	wantOutput(t, 1, `^FAIL`, "compare", base, slow, "--format", "html", "--output", in("page.html"))
	for name, start := range map[string]string{"page.html": "<!doctype html>", "summary.md": "\n## PASS"} {
		if got, err := os.ReadFile(in(name)); !strings.HasPrefix(string(got), start) {
			t.Errorf("%s starts with %.40q: %v", name, got, err)
		}
	}
}

func TestAComparisonsPageLinksToTheRunsBelowIt(t *testing.T) {
	t.Parallel()
	base := savedRuns(t, func(r *reports.Report) { r.Run.ID = "elsewhere" }, 0)
	next := savedRuns(t, nil, 0, 0)
	for _, dir := range []string{base, next} {
		if err := os.WriteFile(filepath.Join(dir, "run-1", render.PageFile), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	output := filepath.Join(next, "page.html")
	wantOutput(t, 0, `^PASS`, "compare", base, next, "--format", "html", "--output", output)
	page, err := os.ReadFile(output)
	links := regexp.MustCompile(`href="\.[^"]*"`).FindAllString(string(page), -1)
	if want := []string{`href="./run-1/report.html"`}; !slices.Equal(links, want) {
		t.Errorf("got the links %q, want %q: %v", links, want, err)
	}
}

func TestCompareCountsARunOnce(t *testing.T) {
	t.Parallel()
	base, slow := savedRuns(t, nil, 0, 0, 0, 0, 0), savedRuns(t, nil, 0.2, 0.2, 0.2, 0.2, 0.2)
	for _, name := range []string{"pr", "pr-again"} {
		if err := os.CopyFS(filepath.Join(base, name), os.DirFS(slow)); err != nil {
			t.Fatal(err)
		}
	}
	wantOutput(t, 1, `5 new runs against 5 base runs.*copy of another: 5 reports.*only as new: 5 runs`, "compare", base, filepath.Join(base, "pr"))
	wantOutput(t, 0, `cannot show a regression`, "compare", slow, slow)
	wantOutput(t, 0, `10 runs.*copy of another: 5 reports`, "trend", base)
	wantOutput(t, 0, `^PASS`, "compare", released+"/reports/lease-churn.json", released+"/reports/lease-churn.json")
}

func TestReportAndTrend(t *testing.T) {
	t.Parallel()
	history := savedRuns(t, nil, 0, 0, 0, 0, 0, 0.2, 0.2, 0.2, 0.2)
	for _, format := range render.Formats() {
		wantOutput(t, 0, `valid.min`, "report", savedReport, "--format", format)
	}
	if text := wantOutput(t, 0, ``, "report", history, "--format", "benchmark"); strings.Count(text, "metric=startup.p99 ") != 9 {
		t.Errorf("want a line for each of 9 runs: %s", text)
	}
	wantOutput(t, 2, `holds 9 runs`, "report", history, "--format", "html")
	wantOutput(t, 2, `use one of text`, "report", savedReport, "--format", "pdf")
	wantOutput(t, 2, `write --format json`, "report", savedReport, "-o", "json")
	wantOutput(t, 2, `would overwrite`, "report", savedReport, "-o", filepath.Join(history, "run-1", store.FileName))
	wantOutput(t, 0, `Shifts\n  - startup.p99 of replacements regressed from \S+ to \S+ at run 6 [^\n]*\n\n`, "trend", history)
	wantOutput(t, 0, `No shift`, "trend", history, "--metric", "valid*", "--measurement", "LeaseCount")
	wantOutput(t, 2, `no metric matches.*startup.p99`, "trend", history, "--metric", "start-up")
}

func wantSchemaToHold(t *testing.T, reportPath string) {
	t.Helper()
	var schema jsonschema.Schema
	var report any
	read := func(path string, into any) error {
		data, err := os.ReadFile(path)
		return errors.Join(err, json.Unmarshal(data, into))
	}
	if err := errors.Join(read("../../../reports/report.schema.json", &schema), read(reportPath, &report)); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err == nil {
		err = resolved.Validate(report)
	}
	if err != nil {
		t.Errorf("a real report against its schema: %v", err)
	}
}
