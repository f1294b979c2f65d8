package expect

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	ginkgotypes "github.com/onsi/ginkgo/v2/types"

	"github.com/plimsoll/plimsoll/e2e/internal/attach"
	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/version"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// part returns an empty part of the suite's report.
func (k *Cluster) part() *reports.Report {
	part := &reports.Report{SchemaVersion: reports.SchemaVersion}
	if cluster := k.options.env.Cluster; cluster != nil {
		info := cluster.Info()
		info.Name = k.env.Name()
		part.Run.Clusters = []reports.Cluster{info}
	}
	return part
}

func (k *Cluster) record(part *reports.Report) {
	if k.options.recorder != nil {
		k.options.recorder.add(part)
	}
	text := fmt.Sprintf("blind spells: %d, watch lag: %s", len(part.Trust.BlindSpells), reports.Seconds.Format(part.Trust.WatchLagSeconds))
	for _, result := range part.Measurements {
		var figures []string
		for _, m := range result.Metrics {
			figures = append(figures, m.ID()+" "+m.Text())
		}
		text = strings.TrimSpace(fmt.Sprintf("%s: %s %s", nameOf(result), result.Verdict, result.Reason)) + "\n" + strings.Join(figures, ", ")
	}
	attach.Part(k.t, part, text)
}

// WriteReport writes the results of a whole Ginkgo suite as one Plimsoll report, with a step for each spec.
// An earlier run's report at path is kept as PATH.TIME.old, and any other file there is an error.
// It works under `ginkgo -p` too:
//
//	var _ = ReportAfterSuite("Plimsoll", func(suite Report) {
//		Expect(expect.WriteReport("reports/report.json", suite)).To(Succeed())
//	})
func WriteReport(path string, suite ginkgotypes.Report) error {
	var parts []*reports.Report
	var steps []reports.Step
	for _, spec := range suite.SpecReports {
		attached, err := partsOf(spec)
		if err != nil {
			return err
		}
		parts = append(parts, attached...)
		if step, counts := stepOf(spec); counts {
			steps = append(steps, step)
		}
	}
	report := merge(suite.SuiteDescription, parts, steps)
	report.Run.Started, report.Run.Seconds = suite.StartTime, suite.RunTime.Seconds()
	if !suite.SuiteSucceeded && report.Verdict != reports.Fail {
		report.Verdict, report.Run.Interrupted = reports.Inconclusive, true
		report.Reason = cmp.Or(strings.Join(suite.SpecialSuiteFailureReasons, "; "), report.Reason)
	}
	return writeKeepingEarlier(path, report)
}

// partsOf returns the parts of the suite's report that a spec has attached.
func partsOf(spec ginkgotypes.SpecReport) ([]*reports.Report, error) {
	var parts []*reports.Report
	for _, entry := range spec.ReportEntries {
		if entry.Name != attach.Name {
			continue
		}
		var decoded struct{ Report *reports.Report }
		data, err := json.Marshal(entry.Value.GetRawValue())
		if err == nil {
			err = json.Unmarshal(data, &decoded)
		}
		if err != nil || decoded.Report == nil {
			return nil, fmt.Errorf("%s: a report entry named %q does not hold a result", entry.Location, attach.Name)
		}
		parts = append(parts, decoded.Report)
	}
	return parts, nil
}

// stepOf makes a step of a spec. A node such as BeforeSuite counts only if it went wrong.
func stepOf(spec ginkgotypes.SpecReport) (step reports.Step, counts bool) {
	step = reports.Step{
		Name:    cmp.Or(spec.FullText(), spec.LeafNodeType.String()),
		Verdict: reports.Skipped,
		Started: spec.StartTime,
		Seconds: spec.RunTime.Seconds(),
	}
	switch {
	case spec.State.Is(ginkgotypes.SpecStateInterrupted):
		step.Verdict, step.Reason = reports.Inconclusive, spec.Failure.Message
	case spec.Failed():
		step.Verdict, step.Reason = reports.Fail, spec.Failure.Message
	case spec.LeafNodeType != ginkgotypes.NodeTypeIt:
		return step, false
	case spec.State.Is(ginkgotypes.SpecStatePassed):
		step.Verdict = reports.Pass
	}
	return step, true
}

// writeKeepingEarlier writes a suite's report. If an earlier run of a suite has its report at path, that report is kept
// under a name that ends in its starting time. Any other file at path is an error.
func writeKeepingEarlier(path string, report *reports.Report) error {
	redactor := redact.New()
	redactor.AddEnviron(os.Environ())
	data, err := store.Marshal(redact.Copy(redactor, report))
	if err != nil {
		return err
	}
	var earlier *reports.Report
	file, err := ownfile.Adopt(path, ownfile.Shared, func(info fs.FileInfo) bool {
		earlier, _ = store.Read(path) // nil unless the file is a report
		isSuiteReport := earlier != nil && earlier.Run.ScenarioDigest == ""
		return isSuiteReport || info.Size() == 0
	})
	if err != nil {
		return err
	}
	if earlier != nil {
		if err := keepCopy(path, earlier.Run.Started); err != nil {
			return err
		}
	}
	return file.Save(data)
}

// keepCopy gives the copy a name that does not end in .json, so that the folder still counts as one run.
func keepCopy(path string, started time.Time) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	_, err = ownfile.WriteNumbered(path+started.UTC().Format(".20060102-150405")+".old", content, ownfile.Shared)
	return err
}

// Recorder collects the results of plain tests that pass it to [RecordTo]. The zero value is ready, also for parallel tests.
type Recorder struct {
	mu    sync.Mutex
	parts []*reports.Report
	steps []reports.Step
}

func (r *Recorder) add(part *reports.Report) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.parts = append(r.parts, part)
}

func (r *Recorder) finished(name string, started time.Time, failed bool) {
	step := reports.Step{Name: name, Verdict: reports.Pass, Started: started, Seconds: time.Since(started).Seconds()}
	if failed {
		step.Verdict, step.Reason = reports.Fail, "the test failed"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.steps = append(r.steps, step)
}

// Report returns what has been recorded so far, as the run of a scenario with that name.
func (r *Recorder) Report(name string) *reports.Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	return merge(name, r.parts, slices.Clone(r.steps))
}

// WriteReport writes what [Recorder.Report] returns. Call it from TestMain, after the tests.
func (r *Recorder) WriteReport(path, name string) error {
	return writeKeepingEarlier(path, r.Report(name))
}

// merge makes one report of the parts. The worst verdict of any step or result stands, and so does an unmet claim.
func merge(name string, parts []*reports.Report, steps []reports.Step) *reports.Report {
	report := &reports.Report{SchemaVersion: reports.SchemaVersion, Steps: steps, Run: reports.Run{
		ID: strings.ToLower(rand.Text()[:10]), Scenario: name, Started: time.Now(), Finished: true, ToolVersion: version.String(),
	}}
	for _, part := range parts {
		report.Measurements = append(report.Measurements, part.Measurements...)
		report.Findings = append(report.Findings, part.Findings...)
		report.Claims = append(report.Claims, part.Claims...)
		report.Warnings = append(report.Warnings, part.Warnings...)
		report.Trust.BlindSpells = append(report.Trust.BlindSpells, part.Trust.BlindSpells...)
		report.Trust.WatchLagSeconds = max(report.Trust.WatchLagSeconds, part.Trust.WatchLagSeconds)
		for _, cluster := range part.Run.Clusters {
			if !slices.Contains(report.Run.Clusters, cluster) {
				report.Run.Clusters = append(report.Run.Clusters, cluster)
			}
		}
	}
	// Specs run in a random order, which must not show as a difference between runs.
	slices.SortFunc(report.Run.Clusters, func(a, b reports.Cluster) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Provider, b.Provider), a.Nodes-b.Nodes)
	})
	slices.SortStableFunc(report.Steps, func(a, b reports.Step) int { return a.Started.Compare(b.Started) })
	slices.SortStableFunc(report.Measurements, func(a, b reports.Result) int { return a.Gathered.Compare(b.Gathered) })

	ordinals := map[[3]string]int{}
	for i := range report.Measurements {
		m := &report.Measurements[i]
		key := [3]string{m.Method, m.Identifier, m.Cluster}
		ordinals[key]++
		m.Ordinal = ordinals[key]
		m.Step = 0 // it counted the steps of a scenario, and this report's are tests
	}
	for _, step := range report.Steps {
		if !step.Started.IsZero() && step.Started.Before(report.Run.Started) {
			report.Run.Started, report.Run.Seconds = step.Started, time.Since(step.Started).Seconds()
		}
	}
	judged := report.Judge()
	report.Verdict, report.Reason = judged.Verdict, judged.Reason
	return report
}
