package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/internal/version"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const (
	mostWarnings = 100
	// promptSteps is how many steps are each saved before the next begins.
	promptSteps = 32
	// While a run goes on, its report is saved at most this often, and at most this many bytes a second.
	saveEvery, saveRate = 100 * time.Millisecond, 256 << 10
)

// recorder keeps the report, in memory and on disk. It is safe for concurrent use.
type recorder struct {
	dir   string
	rules rules
	// changed says that the report is newer than its file.
	changed chan struct{}

	mu       sync.Mutex
	report   reports.Report
	problems []reports.Finding
	warned   int
}

// newRecorder claims the report's folder, so that one which cannot be written is found before the run.
func newRecorder(r *run) (*recorder, error) {
	rec := &recorder{
		dir:     r.options.ReportDir,
		changed: make(chan struct{}, 1),
		rules:   rulesFor(r.plan, r.options),
		report: reports.Report{
			SchemaVersion: reports.SchemaVersion,
			Verdict:       reports.Inconclusive,
			Reason:        "the run has not ended",
			Run: reports.Run{
				ID: r.id, Scenario: r.plan.Name, ScenarioDigest: r.plan.Digest, Started: time.Now(), ToolVersion: version.String(),
				Seed: r.plan.Seed, NamespacePrefix: r.plan.Namespace.Prefix, Values: r.plan.Values,
			},
			Warnings: slices.Clone(r.plan.Warnings),
		},
	}
	for _, spec := range r.plan.Clusters {
		rec.report.Run.Clusters = append(rec.report.Run.Clusters, reports.Cluster{Name: spec.Name, Provider: spec.Provider})
	}
	if rec.dir == "" {
		return rec, nil
	}
	return rec, rec.claim()
}

func (rec *recorder) path() string { return filepath.Join(rec.dir, store.FileName) }

// claim makes the first report appear whole, and only if there is none: of two runs, one wins.
func (rec *recorder) claim() error {
	taken := fmt.Errorf("%s holds a report already: name another folder, or use --repeat", rec.dir)
	if _, err := os.Lstat(rec.path()); err == nil {
		return taken
	}
	draft := filepath.Join(rec.dir, "."+rec.report.Run.ID)
	defer os.Remove(draft)
	err := store.Write(draft, &rec.report)
	if err == nil {
		if err = os.Link(draft, rec.path()); errors.Is(err, fs.ErrExist) {
			return taken
		} else if err != nil { // a file system with no hard links
			err = os.Rename(draft, rec.path())
		}
	}
	if err != nil {
		return fmt.Errorf("the report folder %s cannot be written: %w", rec.dir, err)
	}
	return nil
}

// withdraw frees the folder for another try.
func (rec *recorder) withdraw() {
	if rec.dir != "" {
		_ = os.Remove(rec.path()) // at worst an unfinished report stays
	}
}

func (rec *recorder) edit(change func(*reports.Report)) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	change(&rec.report)
	select {
	case rec.changed <- struct{}{}:
	default:
	}
}

// keepSaved saves the report as it changes, so that a killed run leaves one. A large report is saved less often.
func (rec *recorder) keepSaved(failed func(error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var saving sync.WaitGroup
	saving.Go(func() {
		for rec.dir != "" && ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case <-rec.changed:
				pause := saveEvery
				if err := rec.save(); err != nil {
					failed(err)
				} else if file, err := os.Stat(rec.path()); err == nil {
					pause = max(pause, time.Duration(file.Size())*time.Second/saveRate)
				}
				_ = objects.Sleep(ctx, pause)
			}
		}
	})
	return func() {
		cancel()
		saving.Wait()
	}
}

func (rec *recorder) cluster(info reports.Cluster) {
	rec.edit(func(report *reports.Report) {
		all := report.Run.Clusters
		all[slices.IndexFunc(all, func(c reports.Cluster) bool { return c.Name == info.Name })] = info
	})
}

// result adds a result, and returns its place.
func (rec *recorder) result(result reports.Result) (at int) {
	rec.edit(func(report *reports.Report) {
		at, report.Measurements = len(report.Measurements), append(report.Measurements, result)
	})
	return at
}

func (rec *recorder) trust(more reports.Trust) {
	rec.edit(func(report *reports.Report) {
		report.Trust.BlindSpells = append(report.Trust.BlindSpells, more.BlindSpells...)
		report.Trust.WatchLagSeconds = max(report.Trust.WatchLagSeconds, more.WatchLagSeconds)
		report.Trust.LeftOver = append(report.Trust.LeftOver, more.LeftOver...)
	})
}

func (rec *recorder) leftOver() (lines []string) {
	rec.edit(func(report *reports.Report) { lines = slices.Clone(report.Trust.LeftOver) })
	return lines
}

// warn reports whether the warning is new, and within the limit.
func (rec *recorder) warn(text string) (added bool) {
	rec.edit(func(report *reports.Report) {
		if added = rec.warned < mostWarnings && !slices.Contains(report.Warnings, text); added {
			report.Warnings = append(report.Warnings, text)
			if rec.warned++; rec.warned == mostWarnings {
				report.Warnings = append(report.Warnings, "further warnings are left out")
			}
		}
	})
	return added
}

// problem records trouble that belongs to no step and no measurement.
func (rec *recorder) problem(verdict reports.Verdict, reason string) {
	rec.edit(func(*reports.Report) {
		rec.problems = append(rec.problems, reports.Finding{Verdict: verdict, Reason: reason})
	})
}

func (rec *recorder) interrupted(cause error) {
	rec.edit(func(report *reports.Report) {
		if !report.Run.Interrupted {
			report.Run.Interrupted = true
			rec.problems = slices.Insert(rec.problems, 0, reports.Finding{Verdict: reports.Inconclusive, Reason: "the run was cut short: " + cause.Error()})
		}
	})
}

// verdict is what the run would get if it ended now.
func (rec *recorder) verdict() (verdict reports.Verdict) {
	rec.edit(func(report *reports.Report) { verdict = rec.rules.judge(report, rec.problems).Verdict })
	return verdict
}

func (rec *recorder) save() error {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.report.Run.Seconds = time.Since(rec.report.Run.Started).Seconds()
	rec.report.Trust.CPUSeconds, rec.report.Trust.PeakMemoryBytes = ownUsage()
	if rec.dir == "" {
		return nil
	}
	saved := rec.report
	if last := len(saved.Steps) - 1; last >= 0 && saved.Steps[last].Reason == unended {
		saved.Steps, saved.Reason = saved.Steps[:last], fmt.Sprintf("%s: it is at step %q", saved.Reason, saved.Steps[last].Name)
	}
	if err := store.Write(rec.path(), &saved); err != nil {
		return fmt.Errorf("the report could not be saved: %w", err)
	}
	return nil
}

// finish gives the verdict, and writes the report with its renderings. Nothing else may still be using the recorder.
func (rec *recorder) finish() (*reports.Report, error) {
	report := &rec.report
	outcome := rec.rules.judge(report, rec.problems)
	report.Verdict, report.Reason, report.Run.Finished = outcome.Verdict, outcome.Reason, true
	if outcome.Verdict == reports.Pass && !rec.rules.asked {
		rec.warn("the scenario has no measurements of a cluster: its pass says only that its steps were carried out")
	}
	err := rec.save()
	if err == nil && rec.dir != "" {
		err = rec.renderAll()
	}
	if err != nil && report.Verdict == reports.Pass {
		report.Verdict, report.Reason = reports.Inconclusive, err.Error()
		_ = rec.save() // the error is returned already
	}
	return report, err
}

func (rec *recorder) renderAll() error {
	return errors.Join(rec.render("junit", "junit.xml"), rec.render("html", "report.html"))
}

func (rec *recorder) render(format, name string) error {
	var page bytes.Buffer
	if err := render.Write(&page, format, &rec.report); err != nil {
		return err
	}
	path := filepath.Join(rec.dir, name)
	if err := os.WriteFile(path, page.Bytes(), 0o666); err != nil {
		_ = os.Remove(path) // half a file is worse than none
		return fmt.Errorf("the report could not be saved: %w", err)
	}
	return nil
}
