package render_test

import (
	"encoding/json"
	"encoding/xml"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/junit"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
	"github.com/plimsoll/plimsoll/reports/render"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func rendered[T any](t testing.TB, write func(io.Writer, string, T) error, format string, value T) string {
	t.Helper()
	var b strings.Builder
	ok(t, write(&b, format, value))
	return b.String()
}

func rollouts(n int, seconds float64) (runs []*reports.Report) {
	random := rand.New(rand.NewPCG(uint64(1000*seconds), 0))
	for i := range n {
		r := reporttest.Rollout(random, 200, seconds)
		r.Run.Started = reporttest.At(float64(i) + seconds*100)
		runs = append(runs, r)
	}
	return runs
}

func compared(t testing.TB, base, next []*reports.Report) *compare.Comparison {
	t.Helper()
	c, err := compare.Runs(base, next, compare.Options{AllowMismatch: true})
	ok(t, err)
	return c
}

// everything renders runs in every way, keyed by what and format.
func everything(t testing.TB, base, next []*reports.Report, metric string) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, format := range render.Formats() {
		all["run."+format] = rendered(t, render.Write, format, next[0])
	}
	c := compared(t, base, next)
	for _, format := range render.ComparisonFormats() {
		all["comparison."+format] = rendered(t, render.WriteComparison, format, c)
	}
	if h, err := compare.Trends(slices.Concat(base, next), compare.TrendOptions{Metric: metric}); err == nil {
		for _, format := range render.HistoryFormats() {
			all["history."+format] = rendered(t, render.WriteHistory, format, h)
		}
	}
	return all
}

func TestOutputIsAsRecorded(t *testing.T) {
	all := everything(t, rollouts(5, 0.1), rollouts(5, 0.3), "startup.p50")
	for _, format := range []string{"brief", "text", "markdown", "junit"} {
		all["run."+format] = rendered(t, render.Write, format, reporttest.Troubled("name"))
	}
	small := reporttest.Passed(reporttest.Latency("startup.p50", 0.25), reporttest.Latency("startup.p99", 1.5),
		reports.Metric{Name: "ready", Value: 4, Unit: reports.Count, Better: reports.Higher, Labels: map[string]string{"namespace": "test-a1b2c3-1"}})
	for _, format := range []string{"perfdata", "benchmark"} {
		all["run."+format] = rendered(t, render.Write, format, small)
	}
	for _, name := range []string{"run.text", "run.brief", "run.markdown", "run.junit", "run.perfdata", "run.benchmark", "comparison.text", "history.text"} {
		path := filepath.Join("testdata", name)
		if *update {
			ok(t, os.WriteFile(path, []byte(all[name]), 0o666))
		}
		want, err := os.ReadFile(path)
		ok(t, err)
		if diff := cmp.Diff(strings.ReplaceAll(string(want), "\r", ""), all[name]); diff != "" {
			t.Errorf("%s (-update rewrites it): %s", name, diff)
		}
	}
}

var (
	benchmarkLine = regexp.MustCompile(`^(scenario: \S*|Unit \S+ better=(lower|higher)|Benchmark[^a-z\s]\S* 1 [-+.e\d]+ \S+)$`)
	escaped       = regexp.MustCompile(`\\.|&#?\w+;|</?(details|summary)>`)
	ownTag        = regexp.MustCompile(`^</?(!doctype|html|head|meta|link|title|style|body|main|header|footer|section|article|div|span|p|a|code|b|i|small|h[123]|ul|li|dl|dt|dd|table|tr|th|td|details|summary|figure|figcaption|svg|circle|path)$`)
)

// checkStaysText fails if a name in any output could be read as anything but text.
func checkStaysText(t *testing.T, all map[string]string) {
	for name, text := range all {
		_, format, _ := strings.Cut(name, ".")
		if format == "json" || format == "perfdata" {
			if !json.Valid([]byte(text)) {
				t.Errorf("%s is not JSON", name)
			}
			continue
		}
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
			t.Errorf("%s has a control character", name)
		}
		switch format {
		case "junit":
			if err := xml.Unmarshal([]byte(text), new(junit.Suite)); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		case "html":
			for _, tag := range regexp.MustCompile(`</?[^\s>]*`).FindAllString(text, -1) {
				if !ownTag.MatchString(tag) {
					t.Errorf("%s has the tag %s", name, tag)
				}
			}
		default:
			checkLines(t, name, format, text)
		}
	}
}

func checkLines(t *testing.T, name, format, text string) {
	columns := 0
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		bare := escaped.ReplaceAllString(line, " ")
		bad := strings.HasPrefix(strings.TrimSpace(line), "::") && (format == "text" || format == "brief")
		switch {
		case format == "benchmark":
			bad = !benchmarkLine.MatchString(line)
		case format == "markdown" && strings.HasPrefix(line, "<details>"):
			bad = strings.ContainsAny(escaped.ReplaceAllString(strings.ReplaceAll(line, `\`, ""), ""), "<>")
		case format == "markdown":
			pipes := strings.Count(bare, "|")
			bad = strings.ContainsAny(bare, "<>[]`*") || strings.Contains(bare, "@all") || strings.Contains(bare, "://") || pipes > 0 && columns > 0 && pipes != columns
			columns = pipes
		}
		if bad {
			t.Errorf("%s has the line %q", name, line)
		}
	}
}

func hostileOutputs(t testing.TB, text string) map[string]string {
	base, next := reporttest.Troubled(text), reporttest.Troubled(text)
	next.Measurements[2].Metrics[0].Value++
	next.Run.ToolVersion += "2"
	return everything(t, []*reports.Report{base}, []*reports.Report{next}, "m*")
}

func FuzzNamesStayText(f *testing.F) {
	for _, text := range []string{reporttest.Hostile, "::stop-commands::x", "a\\|b\\", "\xff\ufffe", "", " ", "lower case/x=1-2"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkStaysText(t, hostileOutputs(t, text)) })
}

func TestEverySummarySaysWhenPodsWereSimulated(t *testing.T) {
	for _, simulated := range []bool{true, false} {
		runs := rollouts(1, 0.1)
		if runs[0].Run.Clusters[0].Provider = "kind"; !simulated {
			runs[0].Run.Clusters[0].SimulatedNodes = 0
		}
		all := everything(t, runs, runs, "")
		for _, what := range []string{"run.", "comparison."} {
			for _, format := range []string{"text", "markdown", "html", "junit"} {
				if says := strings.Contains(all[what+format], "Pods were simulated on 6 of 6 nodes"); says != simulated {
					t.Errorf("%s%s: simulated is %v, and it says %v", what, format, simulated, says)
				}
			}
		}
	}
}

func TestJUnitIsGreenOnlyForAPass(t *testing.T) {
	for _, verdict := range []reports.Verdict{reports.Pass, reports.Fail, reports.Inconclusive} {
		runs := rollouts(1, 0.1)
		runs[0].Verdict = verdict
		all := everything(t, rollouts(1, 0.1), runs, "")
		for _, name := range []string{"run.junit", "comparison.junit"} {
			var suite junit.Suite
			ok(t, xml.Unmarshal([]byte(all[name]), &suite))
			if (suite.Failures > 0) != (verdict == reports.Fail) || (suite.Errors > 0) != (verdict == reports.Inconclusive) || suite.Tests != len(suite.Cases) {
				t.Errorf("%s of a %s: %s", name, verdict, all[name])
			}
		}
	}
}

// hugeRun has 100,000 pods, and far more of everything else than a page can show.
func hugeRun() *reports.Report {
	random := rand.New(rand.NewPCG(1, 0))
	r := reporttest.Rollout(random, 100_000, 2)
	wide := r.Measurements[1]
	var jagged reports.Timeline
	for i := range 5000 {
		at, name := reporttest.At(float64(i)/85), fmt.Sprintf("namespace-%d/deployment-with-a-long-name-%[1]d", i)
		jagged.Set(at, float64(random.IntN(1000)))
		wide.Add(reports.Metric{Name: "ready", Value: 20, Better: reports.Higher, Labels: map[string]string{"object": name}})
		wide.Violations = append(wide.Violations, reports.Violation{Kind: "missing", Object: name, Started: at, Seconds: 0.001})
		r.Steps = append(r.Steps, reports.Step{Name: name, Verdict: reports.Fail, Reason: name, Started: at, Seconds: 0.01})
		r.Trust.BlindSpells = append(r.Trust.BlindSpells, reports.BlindSpell{Stream: name, Cause: "stall", Started: at})
	}
	for i := range 10 {
		wide.AddTimeline(reports.Metric{Name: fmt.Sprint("series", i), Unit: reports.Count}, &jagged, reporttest.At(60))
	}
	for i := range 30 {
		wide.Identifier = fmt.Sprint("workloads-", i)
		r.Measurements = append(r.Measurements, wide)
		wide.Metrics = wide.Metrics[:200]
	}
	return r
}

func TestAHugeRunStaysReadable(t *testing.T) {
	t.Parallel()
	r := hugeRun()
	c := compared(t, slices.Repeat([]*reports.Report{r}, 8), slices.Repeat([]*reports.Report{r}, 8))
	for format, most := range map[string]int{"html": 2_000_000, "text": 20_000, "markdown": 60_000} {
		run, comparison := len(rendered(t, render.Write, format, r)), len(rendered(t, render.WriteComparison, format, c))
		if t.Logf("%s: %d bytes for the run, %d for a comparison", format, run, comparison); max(run, comparison) > most {
			t.Errorf("%s takes more than %d bytes", format, most)
		}
	}
}

func TestARunThatHasOnlyBegunRenders(t *testing.T) {
	runs := []*reports.Report{{Verdict: reports.Inconclusive}}
	all := everything(t, runs, runs, "")
	checkStaysText(t, all)
	for _, name := range []string{"run.text", "run.brief", "run.html", "run.junit", "comparison.html"} {
		if !strings.Contains(all[name], "has not finished") || strings.Contains(all[name], "NaN") {
			t.Errorf("%s: %s", name, all[name])
		}
	}
}

func TestStepSummariesAreAppended(t *testing.T) {
	path, runs := filepath.Join(t.TempDir(), "summary"), rollouts(1, 0.1)
	ok(t, os.WriteFile(path, []byte("earlier"), 0o666))
	ok(t, render.StepSummary("", runs[0]))
	ok(t, render.StepSummary(path, runs[0]))
	ok(t, render.ComparisonStepSummary(path, compared(t, runs, runs)))
	if got, _ := os.ReadFile(path); !strings.HasPrefix(string(got), "earlier\n## PASS") || strings.Count(string(got), "\n## PASS") != 2 {
		t.Errorf("got %s", got)
	}
}

func TestAnUnknownFormatListsTheKnownOnes(t *testing.T) {
	if err := render.Write(io.Discard, "pdf", reporttest.Passed()); err == nil || !strings.Contains(err.Error(), "markdown") {
		t.Errorf("got %v", err)
	}
}
