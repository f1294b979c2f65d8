package render_test

import (
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
)

func TestASummarySaysWhatGaveNoSample(t *testing.T) {
	t.Parallel()
	const note = "not sampled: 97 of 120 changes"
	result := reports.Result{Method: "ConditionLatency", Verdict: reports.Pass, Notes: []string{"slowest: a"}}
	result.NoteUnsampled("97 of 120 changes")
	for _, format := range []string{"text", "markdown"} {
		var out strings.Builder
		err := render.Write(&out, format, &reports.Report{Verdict: reports.Pass, Measurements: []reports.Result{result}})
		if err != nil || !strings.Contains(out.String(), note) || strings.Contains(out.String(), "slowest") {
			t.Errorf("%s: got %v and:\n%s", format, err, out.String())
		}
	}
}
