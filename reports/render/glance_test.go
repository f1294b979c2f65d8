package render_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
	"github.com/plimsoll/plimsoll/reports/render"
)

func TestTheSummaryHasALineForEachMeasurement(t *testing.T) {
	slow := reporttest.Latency("wait.p99", 2)
	slow.Samples = 23
	outages := reports.Metric{Name: "outages", Unit: reports.Count, Labels: map[string]string{"cluster": "main"}}
	r := reporttest.Passed(slow, reports.Metric{Name: "unfinished", Unit: reports.Count}, outages)
	result := &r.Measurements[0]
	result.Cluster = "main"
	reporttest.Require(result, "unfinished == 0", "")
	reporttest.Require(result, "outages == 0", "")
	r.Steps = []reports.Step{{Name: "first", Verdict: reports.Pass}, reports.StepNotRun("second", "")}

	text := rendered(t, render.Write, "brief", r)
	if !strings.HasSuffix(text, "  wait p99 2s (23 samples); unfinished 0; outages 0\n") || !strings.Contains(text, "Steps: 1 passed, 1 not run\n") || strings.Contains(text, "first") {
		t.Errorf("the summary is:\n%s", text)
	}
	if text = rendered(t, render.Write, "text", r); !strings.Contains(text, "2. second") || !strings.Contains(text, "(23 samples)") {
		t.Errorf("the full summary is:\n%s", text)
	}
}

func TestTheFullSummaryKeepsTheHeadlinesFirstFigure(t *testing.T) {
	r := reporttest.Passed(reports.Metric{Name: "wanted", Unit: reports.Count, Value: 8, Better: reports.Neutral},
		reporttest.Latency("a", 1), reporttest.Latency("b", 1), reporttest.Latency("c", 1))
	for _, format := range []string{"brief", "text"} {
		if text := rendered(t, render.Write, format, r); !strings.Contains(text, "wanted") {
			t.Errorf("%s is:\n%s", format, text)
		}
	}
}

func TestAFailureNamesItsClusterOnlyAmongSeveral(t *testing.T) {
	var metrics []reports.Metric
	for _, c := range [][2]string{{"main", "found 1\n"}, {"edge", "found 1 for {cluster=main}\n"}} {
		metrics = append(metrics, reports.Metric{Name: "outages", Unit: reports.Count, Value: 1, Labels: map[string]string{"cluster": c[0]}})
		r := reporttest.Passed(metrics...)
		reporttest.Require(&r.Measurements[0], "outages == 0", "")
		if text := rendered(t, render.Write, "brief", r); !strings.Contains(text, c[1]) {
			t.Errorf("want %q in:\n%s", c[1], text)
		}
	}
}

func TestAnAllowedBreachDoesNotLookLikeAFailure(t *testing.T) {
	r := reporttest.Troubled("name")
	for verdict, marks := range map[reports.Verdict][2]string{reports.Fail: {"band violation", "band allowed"}, reports.Pass: {"band allowed", "band violation"}} {
		for i := range r.Measurements {
			r.Measurements[i].Verdict = verdict
		}
		if page := rendered(t, render.Write, "html", r); !strings.Contains(page, marks[0]) || strings.Contains(page, marks[1]) {
			t.Errorf("%s: want %q and not %q", verdict, marks[0], marks[1])
		}
	}
}

func TestClusterLoader2sPhasesShowOnlyWithARule(t *testing.T) {
	r := reporttest.Rollout(rand.New(rand.NewPCG(1, 1)), 20, 0.1)
	for format, want := range map[string]bool{"brief": false, "text": false, "markdown": false, "json": true} {
		if text := rendered(t, render.Write, format, r); strings.Contains(text, "_to_run") != want {
			t.Errorf("%s is:\n%s", format, text)
		}
	}
	// The page's full list of metrics has the four percentiles, and nothing else names the phase.
	if n := strings.Count(rendered(t, render.Write, "html", r), "create_to_run"); n != 4 {
		t.Errorf("the page names the phase %d times", n)
	}
	reporttest.Require(&r.Measurements[0], "create_to_run.p99 < 1ms", "")
	if text := rendered(t, render.Write, "brief", r); !strings.Contains(text, "create_to_run p50") || strings.Contains(text, "schedule_to_run") {
		t.Errorf("with a rule, the summary is:\n%s", text)
	}
}
