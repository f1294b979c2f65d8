package expect

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/version"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// WithRecording records what the test's measurements and matchers watch into a folder of its own,
// with a report of its results, for `plimsoll replay` and `plimsoll history`.
func WithRecording(dir string) Option {
	return func(o *options) { o.recordingDir = dir }
}

// startRecording returns the function that ends the recording and saves its report. With no dir, nothing is recorded.
func (k *Cluster) startRecording(dir string) (finish func() error, err error) {
	if dir == "" {
		return func() error { return nil }, nil
	}
	reportPath := filepath.Join(dir, store.FileName)
	if err := ownfile.CheckFree(reportPath); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	run := reports.Run{
		ID: rand.Text(), Scenario: k.t.Name(), Started: k.started, ToolVersion: version.String(), Finished: true,
		Clusters: append(k.part().Run.Clusters, reports.Cluster{Name: k.env.Name()})[:1],
	}
	recorder, err := recording.Start(k.env, filepath.Join(dir, recording.FileName), recording.Options{RunID: run.ID})
	if err != nil {
		return nil, err
	}
	return func() error {
		const patience = 10 * time.Second
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		recorder.Finish(ctx)(ctx)
		run.Seconds = time.Since(run.Started).Seconds()
		test := reports.Step{Name: k.t.Name(), Verdict: reports.Pass, Started: run.Started, Seconds: run.Seconds}
		if k.t.Failed() {
			test.Verdict, test.Reason = reports.Fail, "the test failed"
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		report := &reports.Report{
			SchemaVersion: reports.SchemaVersion,
			Run:           run,
			Steps:         []reports.Step{test},
			Measurements:  k.results,
			Claims:        unjudgedClaims(k.results...),
			Trust:         k.env.Trust(),
		}
		judged := report.Judge()
		report.Verdict, report.Reason = judged.Verdict, judged.Reason
		return errors.Join(recorder.Close(), store.Write(reportPath, redact.Copy(k.env.Redactor(), report)))
	}, nil
}
