package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// The report has the histories of this many objects, each with this many entries from its start and from its end.
const mostHistories, historyEnds = 12, 15

// taping is the run's recording. The zero value records nothing.
type taping struct {
	recorder *recording.Recorder
	begun    bool
	prove    func(context.Context)
}

func checkRecordOptions(options Options) error {
	switch {
	case !slices.Contains([]string{"", "auto", "on", "off"}, options.Record):
		return fmt.Errorf("--record is %q: use auto, on or off", options.Record)
	case options.Record == "on" && options.ReportDir == "":
		return errors.New("a recording needs a report folder")
	case options.RecordLimit < 0:
		return errors.New("--record-limit must not be negative")
	}
	return nil
}

func (r *run) recordingPath() string { return filepath.Join(r.options.ReportDir, recording.FileName) }

// startRecording gives up the recording, and not the run, if it cannot be had.
func (r *run) startRecording(ctx context.Context) {
	othersCluster := slices.ContainsFunc(r.sites, func(s *site) bool { return s.Cluster.Info().Provider == clusters.Existing })
	if r.options.ReportDir == "" || r.options.Record == "off" || othersCluster && r.options.Record != "on" {
		if len(r.plan.Record) > 0 && r.options.ReportDir != "" && r.options.Record != "off" {
			r.Warnf("record has no effect on an existing cluster without --record on")
		}
		return
	}
	var err error
	if r.taping.recorder, err = recording.Start(r.sites[0].Env, r.recordingPath(), recording.Options{RunID: r.id, Limit: r.options.RecordLimit}); err != nil {
		r.Warnf("the run is not recorded: %v", err)
		return
	}
	for _, also := range r.plan.Record {
		query := framework.Query{APIVersion: also.APIVersion, Kind: also.Kind, Namespace: also.Namespace, LabelSelector: also.LabelSelector, On: r.site(also.Cluster).Env}
		if err := r.taping.recorder.Add(ctx, query); err != nil && ctx.Err() == nil {
			r.Warnf("%v", also.At.Errorf("%s is not recorded: %w", also.Kind, err))
		}
	}
}

// before marks where a replay starts its own measurements: after those that the scenario starts before it does anything else.
func (t *taping) before(step *plan.Step) {
	onlyStarts := step != nil && step.Action == nil && !slices.ContainsFunc(step.Measurements, func(call *plan.Call) bool { return call.Action != plan.Start })
	if t.recorder != nil && !t.begun && !onlyStarts {
		t.begun = true
		t.recorder.Begin()
	}
}

func (t *taping) afterSteps() {
	if t.before(nil); t.recorder != nil {
		t.recorder.Acted()
	}
}

// finishRecording marks where a replay reads its own measurements.
func (r *run) finishRecording() {
	if r.taping.recorder == nil {
		return
	}
	ctx, cancel := r.Ending(hastyGather)
	defer cancel()
	r.proofs.mu.Lock()
	defer r.proofs.mu.Unlock()
	r.taping.prove = r.taping.recorder.Finish(ctx)
}

func (r *run) closeRecording() {
	if r.taping.recorder == nil {
		return
	}
	if err := r.taping.recorder.Close(); err != nil {
		r.Warnf("the recording ended before the run, as %v: a replay past that point is inconclusive", err)
	}
	file, err := os.Open(r.recordingPath())
	if err == nil {
		defer file.Close()
		r.record.edit(func(report *reports.Report) { err = addHistories(r.caller, report, file) })
	}
	if err != nil && r.caller.Err() == nil {
		r.Warnf("the recording cannot be read: %v", err)
	}
}

// addHistories gives the report the short histories of the objects that its results name, those of failures first.
func addHistories(ctx context.Context, report *reports.Report, file *os.File) error {
	var named []reports.Object
	for _, passed := range []bool{false, true} {
		for _, result := range slices.Backward(report.Measurements) {
			for _, object := range result.Objects {
				if object.Cluster = result.Cluster; (result.Verdict == reports.Pass) == passed && !slices.Contains(named, object) {
					named = append(named, object)
				}
			}
		}
	}
	if report.Histories = nil; len(named) == 0 {
		return nil
	}
	named = named[:min(len(named), mostHistories)]
	histories, err := recording.Histories(ctx, file, report, recording.Inquiry{Objects: named, Discreet: true})
	slices.SortStableFunc(histories, func(a, b reports.History) int { return slices.Index(named, a.Object) - slices.Index(named, b.Object) })
	for _, h := range histories {
		if more := len(h.Entries) - 2*historyEnds; more > 1 {
			gap := reports.HistoryEntry{At: h.Entries[historyEnds].At, What: "more", Text: fmt.Sprintf("%d entries are left out", more)}
			h.Entries = slices.Replace(h.Entries, historyEnds, historyEnds+more, gap)
		}
		report.Histories = append(report.Histories, h)
	}
	if errors.Is(err, recording.ErrCut) {
		return nil
	}
	return err
}
