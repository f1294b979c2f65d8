package render_test

import (
	"html"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/reports/store"
)

func pageIn(t testing.TB, folder fstest.MapFS, r *reports.Report) string {
	t.Helper()
	var b strings.Builder
	ok(t, render.WritePage(&b, r, withFolders(folder)))
	return b.String()
}

// folderOf has files that were written during a made-up run.
func folderOf(names ...string) fstest.MapFS {
	folder := fstest.MapFS{}
	for _, name := range names {
		folder[name] = &fstest.MapFile{ModTime: reporttest.At(30)}
	}
	return folder
}

// withFolders gives each subfolder the time of a file in it.
func withFolders(files fstest.MapFS) fstest.MapFS {
	all := maps.Clone(files)
	for name, file := range files {
		for i, c := range name {
			if c == '/' {
				all[name[:i]] = &fstest.MapFile{Mode: fs.ModeDir, ModTime: file.ModTime}
			}
		}
	}
	return all
}

func hostileFileNames() []string {
	return []string{"javascript:alert(1)", `\\example.com\a.log`, `"><img src=x>.pprof`, "a?b#c %2e%2e&amp;.log", "http:/x/a\nb.log"}
}

func submatches(pattern, page string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// linked returns the files that a page's links lead to, and fails if one leads out of its folder.
func linked(t *testing.T, page string) (names []string) {
	t.Helper()
	base := &url.URL{Scheme: "file", Path: "/out/report.html"}
	for _, href := range submatches(`<a [^>]*href="([^#"][^"]*)"`, page) {
		target, err := base.Parse(href)
		ok(t, err)
		name, inside := strings.CutPrefix(target.Path, "/out/")
		if !inside || target.Scheme != "file" || target.Host+target.RawQuery+target.Fragment != "" {
			t.Errorf("%q leads to %s", href, target)
		}
		names = append(names, name)
	}
	return names
}

func explored() *reports.Report {
	const point = "create/services/web/1"
	r := reporttest.Passed()
	r.Verdict, r.Steps = reports.Fail, nil
	r.Exploration = &reports.Exploration{
		Process: "operator",
		Faults:  []string{"crash", "lost-reply", "conflict", "stale-cache"},
		Points:  []reports.Point{{ID: point, Shared: true, Outcomes: map[string]reports.Outcome{"crash": reports.Broke}}},
		Trials: []reports.FaultTrial{
			{Number: 1, Outcome: reports.Survived, Dir: "trial-1"},
			{Number: 6, Fault: "crash", Point: point, Outcome: reports.Broke},
			{Number: 7, Fault: "crash", Point: point, Outcome: reports.Broke, Dir: "trial-7"},
		},
		Findings: []reports.Defect{{ID: "crash/" + point, Symptoms: []reports.Symptom{{Text: reporttest.Hostile}}, Dir: "trial-7"}},
	}
	return r
}

// searched is a search with two trials, which have these limits in seconds.
func searched(first, second float64) *reports.Report {
	trial := func(load int, dir string, seconds, limit float64) reports.Trial {
		return reports.Trial{
			Value: load, Verdict: reports.Pass, Dir: dir,
			Metrics: []reports.Metric{reporttest.Latency("startup.p99", seconds)},
			Limits:  []reports.Limit{{Metric: "startup.p99", Op: "<", Value: limit}, {Metric: "other", Op: "<", Value: 1}},
		}
	}
	r := reporttest.Passed()
	r.Steps = nil
	r.Search = &reports.Search{Variable: "Pods", Trials: []reports.Trial{trial(10, "trial-1", 0.5, first), trial(20, "trial-7", 1, second)}}
	return r
}

// limited is a rollout of 200 pods. Each rule is added to the measurement that has its metric.
func limited(t testing.TB, rules ...string) *reports.Report {
	r := reporttest.Rollout(rand.New(rand.NewPCG(1, 1)), 200, 0.1)
	web := &r.Measurements[1]
	web.Series[0].Points = [][2]float64{{0, 0}, {29.5, 200}, {40, 150}, {59, 200}}
	web.Add(reports.Metric{Name: "ready.min", Value: 150, Unit: reports.Count}, reports.Metric{Name: "ready.max", Value: 200, Unit: reports.Count})
	for _, rule := range rules {
		if strings.HasPrefix(rule, "ready") {
			reporttest.Require(web, rule, "")
		} else {
			reporttest.Require(&r.Measurements[0], rule, "")
		}
	}
	return r
}

func limitsOf(page string) []string {
	return slices.Concat(submatches(`<i class="limit[^"]*"></i>limit:? ([^<]*)`, page), submatches(`class="line limit" d="([^"]*)"`, page))
}

func TestAComparisonsChartsShowTheLimitsOfTheNewRuns(t *testing.T) {
	t.Parallel()
	base, next := limited(t, "startup.p99 < 2s"), limited(t, "startup.p99 < 1s", "ready.max <= 250")
	page := rendered(t, render.WriteComparison, "html", compared(t, []*reports.Report{base}, []*reports.Report{next}))
	got := submatches(`<i class="limit[^"]*"></i>limit: ([^<]*)`, page)
	if want := []string{"p99 < 1s", "ready.max ≤ 250", "ready = 200 at the end"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAComparisonsLimitsLastUntilEveryRunHasEnded(t *testing.T) {
	t.Parallel()
	base, next := limited(t), limited(t, "ready.max <= 400")
	next.Measurements[1].Series[0].Points = [][2]float64{{0, 0}, {20, 200}}
	page := rendered(t, render.WriteComparison, "html", compared(t, []*reports.Report{base}, []*reports.Report{next}))
	_, timeline, _ := strings.Cut(page, `id="timeline"`)
	got := submatches(`class="line limit" d="([^"]*)"`, timeline)
	if want := []string{"M0 0H1000", "M960 500H1000"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAComparisonSaysWhichSideOfALimitIsTolerated(t *testing.T) {
	t.Parallel()
	limit := 9.0
	c := &compare.Comparison{Changes: []compare.Change{
		{Unit: reports.Count, Better: reports.Lower, Limit: &limit},
		{Unit: reports.Count, Better: reports.Higher, Limit: &limit},
	}}
	got := submatches(`<small>limit ([^<]*)`, rendered(t, render.WriteComparison, "html", c))
	if want := []string{"≤ 9", "≥ 9"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARunIsDrawnOnItsOwnSideOfTheLimit(t *testing.T) {
	t.Parallel()
	limit := 0.905
	c := &compare.Comparison{Changes: []compare.Change{{
		Unit:  reports.Seconds,
		Base:  &compare.Sample{Values: []float64{0.901, 0.902, 0.903}},
		New:   &compare.Sample{Values: []float64{0.91}},
		Limit: &limit,
	}}}
	got := submatches(`<path class="[^"]*" d="([^"]*)"`, rendered(t, render.WriteComparison, "html", c))
	if want := []string{"M901 250h0M903 250h0", "M910 750h0", "M905 0V1000"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAChartShowsTheLimitsThatBoundIt(t *testing.T) {
	t.Parallel()
	const atEnd, endStroke = "ready = 200 at the end", "M960 0H1000"
	for rule, want := range map[string][]string{
		"startup.p50 <= 1s":     {atEnd, "p50 ≤ 1s", endStroke, "M1000 1000V500"},
		"startup.p99 < 5m":      {atEnd, "p99 < 300s, off the chart", endStroke},
		"ready.max <= 400":      {"ready.max ≤ 400", atEnd, "M0 0H1000", "M960 500H1000"},
		"ready.min >= 100":      {"ready.min ≥ 100", atEnd, "M500 500H1000", endStroke},
		"ready.max >= 100":      {atEnd, endStroke},
		"ready.min <= 100":      {atEnd, endStroke},
		"ready.max{a=b} <= 400": {atEnd, endStroke},
		"startup.mean < 1s":     {atEnd, endStroke},
	} {
		r := limited(t, rule)
		path := filepath.Join(t.TempDir(), store.FileName)
		ok(t, store.Write(path, r))
		stored, err := store.Read(path)
		ok(t, err)
		for _, report := range []*reports.Report{r, stored} {
			if diff := cmp.Diff(want, limitsOf(rendered(t, render.Write, "html", report))); diff != "" {
				t.Errorf("%s: %s", rule, diff)
			}
		}
	}
}

func TestALimitOnOneOfSeveralSeriesIsNamedWithItsLabels(t *testing.T) {
	t.Parallel()
	r := reporttest.Passed()
	result := &r.Measurements[0]
	for _, component := range []string{"etcd", "scheduler"} {
		memory := reports.Metric{Name: "memory.max", Value: 1024, Unit: reports.Bytes, Labels: map[string]string{"component": component}}
		var timeline reports.Timeline
		timeline.Set(reporttest.At(1), memory.Value)
		result.Add(memory)
		result.AddTimeline(memory, &timeline, reporttest.At(59.5))
	}
	reporttest.Require(result, "memory.max < 4Ki", "")
	reporttest.Require(result, "memory.max{component=etcd} < 2Ki", "")
	want := []string{"memory.max < 4KiB", "memory.max{component=etcd} < 2KiB", "M0 0H1000", "M0 500H1000"}
	if diff := cmp.Diff(want, limitsOf(rendered(t, render.Write, "html", r))); diff != "" {
		t.Error(diff)
	}
}

func TestASearchShowsTheLimitOfEachTrial(t *testing.T) {
	t.Parallel()
	for second, want := range map[float64][]string{
		1: {"startup.p99 < 1s", "M0 0H1000"},
		2: {"at that load", "M475 500h50", "M975 0h50"},
	} {
		if diff := cmp.Diff(want, limitsOf(rendered(t, render.Write, "html", searched(1, second)))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestAPageLinksToWhatTheRunLeftBesideIt(t *testing.T) {
	t.Parallel()
	want := []string{
		"exec-1-make.log", // from its step
		"run-9/report.html", "run-10/report.html", "exec-1-make.log", "logs/main/version.txt", "profiles-web/web.cpu.1.pprof", "report.json",
	}
	folder := folderOf(append([]string{"report.html", ".hidden", "run-9/report.json"}, want...)...)
	folder["earlier.log"] = &fstest.MapFile{ModTime: reporttest.Start.Add(-time.Hour)}
	folder["earlier/a.log"] = folder["earlier.log"]
	r := reporttest.Passed()
	r.Steps = append(r.Steps, reports.Step{Output: "exec-1-make.log"}, reports.Step{Output: "removed.log"})
	page := pageIn(t, folder, r)
	if diff := cmp.Diff(want, linked(t, page)); diff != "" {
		t.Error(diff)
	}
	if !strings.Contains(page, "2 runs, 2 logs, 1 profile, 1 data file") {
		t.Errorf("the page does not count its files:\n%s", page)
	}
}

func TestOnlyAPageInItsFolderLinksToItsTrials(t *testing.T) {
	t.Parallel()
	const kept = "trial-7/report.html"
	for r, want := range map[*reports.Report][]string{explored(): {kept, kept, kept}, searched(1, 1): {kept, kept}} {
		if diff := cmp.Diff(want, linked(t, pageIn(t, folderOf(kept), r))); diff != "" {
			t.Error(diff)
		}
		if links := linked(t, rendered(t, render.Write, "html", r)); links != nil {
			t.Errorf("a page that may be anywhere links to %q", links)
		}
	}
}

func TestANameNeverLeadsOutOfTheFolder(t *testing.T) {
	t.Parallel()
	r := explored()
	r.Exploration.Findings[0].Dir = ".."
	for _, name := range []string{"../a.log", "/etc/hosts", "//example.com/a", "https://example.com/a", "."} {
		r.Steps = append(r.Steps, reports.Step{Output: name})
	}
	page := pageIn(t, folderOf(hostileFileNames()...), r)
	checkStaysText(t, map[string]string{"run.html": page})
	got := linked(t, page)
	if diff := cmp.Diff(slices.Sorted(slices.Values(hostileFileNames())), slices.Sorted(slices.Values(got))); diff != "" {
		t.Error(diff)
	}
}
