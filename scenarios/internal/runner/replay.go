package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// Recorded is a report folder that has a recording.
type Recorded struct {
	Report *reports.Report
	File   *os.File
}

// OpenRecorded opens a report folder. The caller closes the file.
func OpenRecorded(dir string) (Recorded, error) {
	report, err := store.Read(filepath.Join(dir, store.FileName))
	if err != nil {
		return Recorded{}, err
	}
	file, err := os.Open(filepath.Join(dir, recording.FileName))
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s has no %s: a run on an existing cluster is recorded only with --record on", dir, recording.FileName)
	}
	return Recorded{report, file}, err
}

// Replay judges the run again. added may be nil. Each of expect goes to the added measurements
// that have its metric, or else to the recorded ones. With a reportDir, the new report is saved there.
func (rec Recorded) Replay(ctx context.Context, methods []framework.Method, added *plan.Scenario, expect []string, reportDir string) (*reports.Report, error) {
	replay, report := fold.Replay{Methods: methods}, *rec.Report
	if added != nil {
		report.Warnings = slices.Concat(report.Warnings, added.Warnings)
		for _, call := range added.Measurements {
			cluster, err := rec.clusterOf(call, added)
			if err != nil {
				return nil, err
			}
			replay.Added = append(replay.Added, fold.Call{Method: call.Method, Identifier: call.Identifier, Cluster: cluster, Config: call.Config, Expect: slices.Clone(call.Expect)})
		}
	}
	for _, line := range expect {
		if err := rec.place(line, &replay); err != nil {
			return nil, err
		}
	}
	replayed, err := replay.Run(ctx, rec.File, rec.Report)
	if err == nil {
		_, err = rec.File.Seek(0, 0)
	}
	if report.Measurements = replayed.Results; err == nil {
		err = addHistories(ctx, &report, rec.File)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", rec.File.Name(), err)
	}
	countOrdinals(report.Measurements)
	if replayed.Cut != nil {
		report.Findings = slices.Concat(report.Findings, []reports.Finding{{Verdict: reports.Inconclusive, Reason: replayed.Cut.Error()}})
	} else if !report.Run.Finished {
		report.Findings = slices.Concat(report.Findings, []reports.Finding{{Verdict: reports.Inconclusive, Reason: "the run did not end"}})
	}
	outcome := report.Outcome(report.Findings...)
	report.Verdict, report.Reason = outcome.Verdict, outcome.Reason
	if reportDir == "" {
		return &report, nil
	}
	saved := &recorder{dir: reportDir, report: report}
	if err := saved.claim(); err != nil {
		return nil, err
	}
	return &report, saved.renderAll()
}

func (rec Recorded) clusterOf(call *plan.Call, added *plan.Scenario) (string, error) {
	var names []string
	for _, cluster := range rec.Report.Run.Clusters {
		names = append(names, cluster.Name)
	}
	switch {
	case slices.Contains(names, call.Cluster):
		return call.Cluster, nil
	case len(names) > 0 && len(added.Clusters) == 1:
		return names[0], nil
	}
	return "", call.At.Errorf("the run had no cluster %q%s", call.Cluster, userfile.Hint(call.Cluster, names))
}

func (rec Recorded) place(line string, replay *fold.Replay) error {
	e, err := reports.ParseExpectation(line)
	if err != nil {
		return err
	}
	var names []string
	fits := func(method framework.Method) bool {
		for _, info := range method.Metrics {
			names = append(names, info.Names()...)
		}
		info, has := method.Metric(e.Metric())
		if has && info.Unit != "" {
			err = errors.Join(err, e.Fits(info.Unit))
		}
		return has
	}
	placed := false
	for i, call := range replay.Added {
		if fits(call.Method) {
			replay.Added[i].Expect, placed = append(call.Expect, e), true
		}
	}
	if placed {
		return err
	}
	for _, method := range replay.Methods {
		if slices.ContainsFunc(rec.Report.Measurements, func(r reports.Result) bool { return r.Method == method.Name }) && fits(method) {
			replay.Expect = append(replay.Expect, e)
			return err
		}
	}
	return fmt.Errorf("no measurement has the metric %q%s", e.Metric(), userfile.Hint(e.Metric(), names))
}

// countOrdinals keeps an added measurement apart from a recorded one of the same name.
func countOrdinals(results []reports.Result) {
	counts := map[slotKey]int{}
	for i, r := range results {
		key := slotKey{r.Method, r.Identifier, r.Cluster}
		counts[key]++
		results[i].Ordinal = counts[key]
	}
}
