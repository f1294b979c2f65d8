package conformance

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// trial is a started subject.
type trial struct {
	*world
	subject
	request engine.Request
}

func (w *world) start(s subject) *trial {
	w.Helper()
	spec := s.spec(w)
	tr := &trial{w, s, engine.Request{Params: spec.Params, Expect: spec.Expect}}
	var err error
	w.run(func(ctx context.Context) {
		tr.request.Running, err = engine.Start(ctx, w.env, spec)
		if err == nil && s.action != "" {
			err = tr.request.Running.Act(ctx, s.action, spec.Params)
		}
	})
	w.must(err)
	return tr
}

// startHealthy brings a subject to where it would pass.
func (w *world) startHealthy(s subject) *trial {
	w.Helper()
	w.play(s.before)
	tr := w.start(s)
	w.play(s.healthy)
	return tr
}

// gatherWith gathers as a scenario does.
func (tr *trial) gatherWith(ctx context.Context) reports.Result {
	response := engine.Gather(ctx, nil, tr.request)[0]
	if response.Err != nil {
		tr.Errorf("%s gave no result: %v", tr.method.Name, response.Err)
	}
	if response.Pending != nil {
		response.Result = response.Pending.Resolve(ctx)
	}
	for _, m := range response.Result.Metrics {
		if _, declared := tr.method.Metric(m.Name); !declared {
			tr.Errorf("%s does not declare %s", tr.method.Name, m.Name)
		}
	}
	return response.Result
}

func (tr *trial) gather() (result reports.Result) {
	tr.run(func(ctx context.Context) { result = tr.gatherWith(ctx) })
	return result
}

// expects requires one of some verdicts.
func (tr *trial) expects(result reports.Result, verdicts ...reports.Verdict) reports.Result {
	tr.Helper()
	if !slices.Contains(verdicts, result.Verdict) {
		tr.Errorf("%s: %s (%s), want %v", tr.method.Name, result.Verdict, result.Reason, verdicts)
	}
	return result
}

// record records from now on. The function that it returns requires the same journal, played twice, to give these results.
func (w *world) record() (replaysAs func(...reports.Result)) {
	path := filepath.Join(w.TempDir(), recording.FileName)
	recorder, err := recording.Start(w.env, path, recording.Options{})
	w.must(err)
	return func(live ...reports.Result) {
		w.Helper()
		w.must(recorder.Close())
		// What the replay could copy from the report is made wrong.
		report := &reports.Report{Run: reports.Run{Finished: true}}
		for _, result := range live {
			report.Measurements = append(report.Measurements, reports.Result{Method: result.Method, Entry: result.Entry})
		}
		first := w.replay(path, report)
		w.same("the live run and its replay", figures(live), figures(first))
		w.same("two replays", first, w.replay(path, report))
	}
}

func (w *world) replay(path string, report *reports.Report, added ...engine.Spec) []reports.Result {
	file, err := os.Open(path)
	w.must(err)
	defer file.Close()
	replayed, err := engine.Replay{Methods: scenarios.Methods(), Added: added}.Run(w.Context(), file, report)
	w.must(err)
	w.must(replayed.Cut)
	for _, result := range replayed.Results {
		if result.Verdict == "" {
			w.Errorf("%s: %v", result.Method, result.Notes)
		}
	}
	return replayed.Results
}

// figures leaves out the words, to which a live run adds the causes that it looks up.
func figures(results []reports.Result) (bare []reports.Result) {
	for _, r := range results {
		bare = append(bare, reports.Result{Method: r.Method, Verdict: r.Verdict, Metrics: r.Metrics, Series: r.Series, Violations: r.Violations, Distributions: r.Distributions})
	}
	return bare
}

func (w *world) same(what string, a, b []reports.Result) {
	w.Helper()
	stored := func(results []reports.Result) (again []reports.Result) {
		data, err := json.Marshal(results)
		w.must(err)
		w.must(json.Unmarshal(data, &again))
		return again
	}
	if diff := cmp.Diff(stored(a), stored(b)); diff != "" {
		w.Errorf("%s differ:\n%s", what, diff)
	}
}
