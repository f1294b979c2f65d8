package render_test

import (
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
	"github.com/plimsoll/plimsoll/reports/render"
)

func TestEverySummaryOfAnExplorationHasItsFindingsAndItsGaps(t *testing.T) {
	t.Parallel()
	const symptom = "Service shop-1/web has spec.note <script>"
	report := reporttest.Passed()
	report.Exploration = &reports.Exploration{
		Process: "operator",
		Faults:  []string{"crash", "stale-cache"},
		Points: []reports.Point{
			{ID: "create/services/web/1", Shared: true, Outcomes: map[string]reports.Outcome{"crash": reports.Broke, "stale-cache": reports.NotApplicable}},
			{ID: "delete/pods/web/1", Shared: true, Outcomes: map[string]reports.Outcome{"crash": reports.NotReached, "stale-cache": reports.Survived}},
			{ID: "delete/pods/web/2", Outcomes: map[string]reports.Outcome{"crash": reports.NotReached}},
		},
		Trials: []reports.FaultTrial{{Fault: "crash", Point: "delete/pods/web/1", Outcome: reports.NotReached, Reason: "the write never came"}},
		Findings: []reports.Defect{{
			ID: "crash/create/services/web/1", Summary: "crash after create services shop-1/web: " + symptom,
			Symptoms: []reports.Symptom{{Kind: "state", Text: symptom}},
			At:       "s.yaml:12",
			Command:  "plimsoll explore s.yaml --only crash/create/services/web/1",
		}},
	}
	for _, format := range []string{"brief", "text", "markdown", "html"} {
		var out strings.Builder
		if err := render.Write(&out, format, report); err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{
			"Reached 2 of 3 cases", "1 point that only some runs have", "Service shop-1/web has spec.note",
			"plimsoll explore s.yaml --only crash/create/services/web/1", "crash/delete/pods/web/1: the write never came",
			"state differed at s.yaml:12", "crash/delete/pods/web/2: only some runs have this write",
		} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%s lacks %q:\n%s", format, want, &out)
			}
		}
		isMarkup := format == "markdown" || format == "html"
		if isMarkup && strings.Contains(out.String(), "<script>") {
			t.Errorf("%s does not escape an object's text", format)
		}
	}
}
