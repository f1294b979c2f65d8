package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	// stepsSavedAtOnce is how many steps are each saved before the next begins.
	stepsSavedAtOnce = 32
	// While a run goes on, its report is saved at most this often, and at most this many bytes a second.
	saveEvery, saveRate = 100 * time.Millisecond, 256 << 10
)

// snapshot returns a redacted copy of the report, with no verdict. The caller holds the lock.
func (p *reporter) snapshot() *reports.Report {
	report := p.report
	report.Claims = p.evidence.Report(p.claims)
	report = redact.Copy(p.redactor, report)
	report.Run.Seconds = time.Since(p.report.Run.Started).Seconds()
	report.Trust.CPUSeconds, report.Trust.PeakMemoryBytes = ownUsage()
	return &report
}

// unfinished is the report that a run leaves if it is killed now. The caller holds the lock.
func (p *reporter) unfinished() *reports.Report {
	report := p.snapshot()
	report.Verdict, report.Reason = reports.Inconclusive, "the run has not ended"
	if p.current != nil && !p.current.decided {
		report.Reason += fmt.Sprintf(": it is at step %q", report.Steps[p.current.index].Name)
		report.Steps = report.Steps[:p.current.index]
	}
	return report
}

// save writes the unfinished report, and returns its size in bytes.
func (p *reporter) save() (size int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dir == nil {
		return 0, nil
	}
	size, err = p.dir.Save(p.unfinished())
	return size, notSaved(err)
}

// checkpoint writes the unfinished report with its renderings, for a run that may soon be killed.
func (p *reporter) checkpoint() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dir != nil {
		_ = p.write(p.unfinished()) // finish tries again, and returns the error
	}
}

// keepSaved saves the report as it changes, so that a killed run leaves one. A large report is saved less often.
func (p *reporter) keepSaved(failed func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var saving sync.WaitGroup
	saving.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-p.changed:
			}
			size, err := p.save()
			if err != nil {
				failed(err)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(max(saveEvery, time.Duration(size)*time.Second/saveRate)):
			}
		}
	})
	return func() {
		cancel()
		saving.Wait()
	}
}

// withdraw frees the folder for another try.
func (p *reporter) withdraw() {
	if p.dir != nil {
		p.dir.Release()
	}
}

// finish gives the verdict, and writes the report with its renderings. Nothing else may still be using the reporter.
func (p *reporter) finish() (*reports.Report, error) {
	p.report.Findings = slices.Concat(p.report.Findings, p.skips.findings(&p.report))
	if !p.skips.measuresCluster && !p.isTrial && p.report.Judge().Verdict == reports.Pass {
		p.warn("the scenario has no measurements of a cluster: its pass says only that its steps were carried out")
	}
	report := p.finished()
	if p.dir == nil {
		return report, nil
	}
	err := p.write(report)
	if err != nil { // a pass needs its evidence on disk
		p.doubt(err.Error())
		report = p.finished()
		_, _ = p.dir.Save(report) // the error is returned already
	}
	return report, err
}

func (p *reporter) finished() *reports.Report {
	report := p.snapshot()
	judged := report.Judge()
	report.Verdict, report.Reason = judged.Verdict, judged.Reason
	report.Run.Finished = true
	return report
}

func (p *reporter) write(report *reports.Report) error {
	if _, err := p.dir.Save(report); err != nil {
		return notSaved(err)
	}
	return notSaved(p.dir.Render(report))
}

func notSaved(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the report could not be saved: %w", err)
}
