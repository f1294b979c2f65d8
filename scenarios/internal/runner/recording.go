package runner

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// The values of [Options.Record], beside the default.
const (
	recordOn  = "on"
	recordOff = "off"
)

// runRecording puts the marks of a run into its recording. The zero value records nothing.
type runRecording struct {
	recorder *recording.Recorder
	// begun is set once the recording has the mark at which a replay starts the measurements that it adds.
	begun bool

	mu sync.Mutex
	// proveEnd proves the history up to the mark at which a replay reads those measurements. It is nil before that mark.
	proveEnd func(context.Context)
}

func (o Options) mayRecord() bool { return o.ReportDir != "" && o.Record != recordOff }

// otherFiles names what the run may write into the report's folder, beside the report and its renderings.
func (o Options) otherFiles() []string {
	if o.mayRecord() {
		return []string{recording.FileName}
	}
	return nil
}

func (r *run) recordingPath() string { return filepath.Join(r.options.ReportDir, recording.FileName) }

// startRecording gives up the recording, and not the run, if it cannot be had.
func (r *run) startRecording(ctx context.Context) {
	if !r.options.mayRecord() {
		return
	}
	usesExisting := slices.ContainsFunc(r.clusters, func(c *cluster) bool { return c.Cluster.Info().Provider == clusters.Existing })
	if usesExisting && r.options.Record != recordOn {
		if len(r.plan.Record) > 0 {
			r.Warnf("record has no effect on an existing cluster without --record on")
		}
		return
	}
	recorder, err := recording.Start(r.clusters[0].Env, r.recordingPath(), recording.Options{RunID: r.id, Limit: r.options.RecordLimit})
	if err != nil {
		r.Warnf("the run is not recorded: %v", err)
		return
	}
	r.recording.recorder = recorder
	for _, extra := range r.plan.Record {
		err := recorder.Add(ctx, framework.Query{
			APIVersion:    extra.APIVersion,
			Kind:          extra.Kind,
			Namespace:     extra.Namespace,
			LabelSelector: extra.LabelSelector,
			On:            r.cluster(extra.Cluster).Env,
		})
		if err != nil && ctx.Err() == nil {
			r.Warnf("%v", extra.At.Errorf("%s is not recorded: %w", extra.Kind, err))
		}
	}
}

// beforeStep begins at the first step that does more than start measurements, so that a replay can use their watches too.
func (rec *runRecording) beforeStep(step *plan.Step) {
	if !step.OnlyStarts() {
		rec.begin()
	}
}

func (rec *runRecording) begin() {
	if rec.recorder != nil && !rec.begun {
		rec.begun = true
		rec.recorder.Begin()
	}
}

func (rec *runRecording) afterSteps() {
	rec.begin()
	if rec.recorder != nil {
		rec.recorder.Acted()
	}
}

// finishRecording marks where a replay reads the measurements that it adds.
func (r *run) finishRecording() {
	rec := &r.recording
	if rec.recorder == nil {
		return
	}
	ctx, cancel := r.ending(briefGatherTimeout)
	defer cancel()
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.proveEnd = rec.recorder.Finish(ctx)
}

func (rec *runRecording) prove(ctx context.Context) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if rec.proveEnd != nil {
		rec.proveEnd(ctx)
	}
}

// closeRecording ends the file, and gives the report the histories that it holds.
func (r *run) closeRecording() {
	if r.recording.recorder == nil {
		return
	}
	if err := r.recording.recorder.Close(); err != nil {
		r.Warnf("the recording ended before the run, as %v: a replay past that point is inconclusive", err)
	}
	file, err := os.Open(r.recordingPath())
	if err == nil {
		defer file.Close()
		r.reporter.edit(func(report *reports.Report) { report.Histories, err = shortHistories(r.caller, report, file) })
	}
	if err != nil && r.caller.Err() == nil {
		r.Warnf("the recording cannot be read: %v", err)
	}
}
