package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/reportdir"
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

// Replay judges the run again. added has further measurements, and may be nil. Each of expect goes to the added
// measurements that have its metric, or else to the recorded ones. With a reportDir, the new report is saved there.
func (rec Recorded) Replay(
	ctx context.Context, methods []framework.Method, added *plan.Scenario, expect []string, reportDir string,
) (*reports.Report, error) {
	if added == nil {
		added = &plan.Scenario{}
	}
	replay, err := rec.planReplay(methods, added, expect)
	if err != nil {
		return nil, added.Redactor.Error(err)
	}
	report, err := rec.judgeAgain(ctx, replay, added)
	if err != nil {
		return nil, added.Redactor.Error(fmt.Errorf("%s: %w", rec.File.Name(), err))
	}
	report.Warnings = slices.Concat(report.Warnings, added.Warnings)
	report = redact.Copy(added.Redactor, report)
	if reportDir == "" {
		return report, nil
	}
	dir, err := reportdir.Claim(reportDir, report)
	if err != nil {
		return nil, err
	}
	return report, notSaved(dir.Render(report))
}

func (rec Recorded) planReplay(methods []framework.Method, added *plan.Scenario, expect []string) (engine.Replay, error) {
	replay := engine.Replay{Methods: methods}
	for _, call := range added.Starts {
		cluster, err := rec.clusterOf(call, added)
		if err != nil {
			return replay, err
		}
		replay.Added = append(replay.Added, engine.Spec{
			Method: call.Method, Identifier: call.Identifier, Cluster: cluster,
			Params: call.Params, Expect: slices.Clone(call.Expect),
		})
	}
	for _, line := range expect {
		expectation, err := reports.ParseExpectation(line)
		if err != nil {
			return replay, err
		}
		if err := rec.addExpectation(&replay, expectation); err != nil {
			return replay, err
		}
	}
	return replay, nil
}

func (rec Recorded) judgeAgain(ctx context.Context, replay engine.Replay, added *plan.Scenario) (*reports.Report, error) {
	replayed, err := replay.Run(ctx, rec.File, rec.Report)
	if err != nil {
		return nil, err
	}
	report := *rec.Report
	report.Measurements = replayed.Results
	counts := ordinals{} // they keep an added measurement apart from a recorded one of the same name
	for i := range report.Measurements {
		counts.assign(&report.Measurements[i])
	}
	if _, err := rec.File.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	report.Histories, err = shortHistories(ctx, &report, rec.File)
	if err != nil {
		return nil, err
	}

	report.Claims = slices.Concat(report.Claims, addedClaims(added, replayed.Results))
	report.Findings = slices.Clone(report.Findings)
	if replayed.Cut != nil {
		report.Findings = append(report.Findings, reports.Finding{Verdict: reports.Inconclusive, Reason: replayed.Cut.Error()})
	} else if !report.Run.Finished {
		report.Findings = append(report.Findings, reports.Finding{Verdict: reports.Inconclusive, Reason: "the run did not end"})
	}
	judged := report.Judge()
	report.Verdict, report.Reason = judged.Verdict, judged.Reason
	return &report, nil
}

// addedClaims lists the added measurements, whose results are the last of the replay's, and their skipped parts that
// have a limit. The user asked for each by name, so one that is skipped keeps the replay from passing.
func addedClaims(added *plan.Scenario, results []reports.Result) []reports.Claim {
	var claims []reports.Claim
	for i, result := range results[len(results)-len(added.Starts):] {
		call := added.Starts[i]
		claim := reports.Claim{Kind: reports.LimitClaim, At: call.At.String(), What: call.String()}
		part, hasUnjudgedPart := result.UnjudgedPart()
		switch {
		case result.Verdict == reports.Skipped:
			claim.Reason = "it was skipped: " + result.Reason
		case hasUnjudgedPart:
			claim.Reason = "a part of it was skipped: " + part.Reason
		case result.Verdict == reports.Inconclusive:
			claim.Reason = "its result is inconclusive"
		default:
			claim.Met = true
		}
		claims = append(claims, claim)
	}
	for _, skip := range added.Skips {
		if skip.HasLimit {
			what := skip.Identifier + ": a limit on one of its parts"
			claims = append(claims, reports.Claim{Kind: reports.LimitClaim, At: skip.At.String(), What: what, Reason: skip.Reason})
		}
	}
	return claims
}

// clusterOf lets added measurements that are all on one cluster mean the run's first, whatever they call it.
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

// addExpectation gives an expectation to the added measurements that have its metric, or else to the recorded ones.
func (rec Recorded) addExpectation(replay *engine.Replay, e reports.Expectation) error {
	var candidates []framework.Method
	placed := false
	for i := range replay.Added {
		spec := &replay.Added[i]
		candidates = append(candidates, spec.Method)
		if !spec.Method.HasMetric(spec.Params, e.Metric()) {
			continue
		}
		if err := spec.Method.CheckExpectation(spec.Params, e); err != nil {
			return err
		}
		spec.Expect = append(spec.Expect, e)
		placed = true
	}
	if placed {
		return nil
	}
	for _, result := range rec.Report.Measurements {
		method := replay.Method(result.Method)
		candidates = append(candidates, method)
		if !replay.Concerns(e, result) {
			continue
		}
		if err := method.CheckExpectation(framework.Params{}, e); err != nil {
			return err
		}
		placed = true
	}
	if !placed {
		return plan.NoSuchMetric(e, candidates)
	}
	replay.Expect = append(replay.Expect, e)
	return nil
}
