package runner

import (
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/version"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/reportdir"
)

const maxWarnings = 100

// reporter builds the run's report, and keeps it saved. It is safe for concurrent use.
type reporter struct {
	// dir is nil if the run writes no files.
	dir      *reportdir.Dir
	redactor *redact.Redactor
	skips    skipPolicy
	claims   claims.List
	evidence claims.Evidence
	limits   limitKeeper
	// isTrial says that hooks judge the run, even if it has no measurements.
	isTrial bool
	// changed says that the report is newer than its file.
	changed chan struct{}

	mu sync.Mutex
	// report is not redacted, and has no verdict. Only its snapshots leave the reporter.
	report   reports.Report
	ordinals ordinals
	// current is the step under way, or nil.
	current *stepEntry
	// pending has the indexes of the results that are stand-ins.
	pending map[int]bool
	warned  int
}

// stepEntry is a step's place in the report.
type stepEntry struct {
	step  *plan.Step
	index int
	// decided is set once the step has its verdict. The reporter's lock guards it.
	decided bool
}

// newReporter claims the report's folder, so that one which cannot be written is found before the run.
func newReporter(scenario *plan.Scenario, options Options, runID string) (_ *reporter, err error) {
	p := &reporter{
		redactor: scenario.Redactor,
		skips:    newSkipPolicy(scenario, options),
		claims:   scenario.Claims,
		changed:  make(chan struct{}, 1),
		ordinals: ordinals{},
		pending:  map[int]bool{},
		report: reports.Report{
			SchemaVersion: reports.SchemaVersion,
			Warnings:      slices.Clone(scenario.Warnings),
			Run: reports.Run{
				ID:              runID,
				Scenario:        scenario.Name,
				ScenarioDigest:  scenario.Digest,
				Started:         time.Now(),
				ToolVersion:     version.String(),
				Seed:            scenario.Seed,
				NamespacePrefix: scenario.Namespace.Prefix,
				Values:          scenario.Values,
			},
		},
	}
	p.limits = limitKeeper{policy: p.skips, evidence: &p.evidence, doubt: p.doubt}
	p.limits.noteSkips()
	for _, spec := range scenario.Clusters {
		p.report.Run.Clusters = append(p.report.Run.Clusters, reports.Cluster{Name: spec.Name, Provider: spec.Provider})
	}
	if options.ReportDir != "" {
		p.dir, err = reportdir.Claim(options.ReportDir, p.unfinished(), options.otherFiles()...)
	}
	return p, err
}

func (p *reporter) edit(change func(*reports.Report)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.report)
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *reporter) describeCluster(index int, info reports.Cluster) {
	p.edit(func(report *reports.Report) { report.Run.Clusters[index] = info })
}

func (p *reporter) beginStep(step *plan.Step) *stepEntry {
	entry := &stepEntry{step: step}
	p.edit(func(report *reports.Report) {
		entry.index = len(report.Steps)
		report.Steps = append(report.Steps, reports.Step{Name: step.Name, Cluster: step.Cluster, Started: time.Now()})
		p.current = entry
	})
	return entry
}

// endStep gives the step its verdict, unless its work in the background, or a proof, has done so already.
func (p *reporter) endStep(entry *stepEntry, found reports.Finding) (ended reports.Step) {
	p.edit(func(report *reports.Report) {
		step := &report.Steps[entry.index]
		step.Seconds = time.Since(step.Started).Seconds()
		if !entry.decided {
			step.Verdict, step.Reason = found.Verdict, found.Reason
		}
		p.current = nil
		ended = *step
	})
	return ended
}

// decideStep gives a verdict to a step whose end does not settle it.
func (p *reporter) decideStep(entry *stepEntry, found reports.Finding) {
	p.edit(func(report *reports.Report) {
		step := &report.Steps[entry.index]
		step.Verdict, step.Reason = found.Verdict, found.Reason
		entry.decided = true
	})
}

// addStepsNotRun lists those of the scenario's first steps that the run did not reach. It returns how many it did reach.
func (p *reporter) addStepsNotRun(first []*plan.Step) (reached int) {
	p.edit(func(report *reports.Report) {
		reached = len(report.Steps)
		for _, step := range first[reached:] {
			report.Steps = append(report.Steps, reports.StepNotRun(step.Name, step.Cluster))
		}
	})
	return reached
}

// ordinals counts the results of each measurement.
type ordinals map[plan.Key]int

func (o ordinals) assign(result *reports.Result) {
	key := plan.Key{Method: result.Method, Identifier: result.Identifier, Cluster: result.Cluster}
	o[key]++
	result.Ordinal = o[key]
}

// addResult returns the result's index. entry is that of the step which gathered it, or nil.
func (p *reporter) addResult(result *reports.Result, entry *stepEntry, pending bool) (index int) {
	result.Gathered = time.Now()
	if entry != nil {
		result.Step = entry.index + 1
	}
	p.edit(func(report *reports.Report) {
		p.ordinals.assign(result)
		index = len(report.Measurements)
		report.Measurements = append(report.Measurements, *result)
		if pending {
			p.pending[index] = true
		}
	})
	return index
}

// resolveResult puts a result in the place of its stand-in.
func (p *reporter) resolveResult(index int, result reports.Result) {
	p.edit(func(report *reports.Report) {
		standIn := report.Measurements[index]
		result.Ordinal, result.Gathered, result.Step = standIn.Ordinal, standIn.Gathered, standIn.Step
		report.Measurements[index] = result
		delete(p.pending, index)
	})
}

func (p *reporter) addTrust(more reports.Trust) {
	p.edit(func(report *reports.Report) {
		trust := &report.Trust
		trust.BlindSpells = append(trust.BlindSpells, more.BlindSpells...)
		trust.WatchLagSeconds = max(trust.WatchLagSeconds, more.WatchLagSeconds)
		trust.LeftOver = append(trust.LeftOver, more.LeftOver...)
	})
}

func (p *reporter) leftOvers() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.report.Trust.LeftOver)
}

// warn reports whether the warning is new, and within the limit.
func (p *reporter) warn(text string) (added bool) {
	p.edit(func(report *reports.Report) {
		added = p.warned < maxWarnings && !slices.Contains(report.Warnings, text)
		if !added {
			return
		}
		report.Warnings = append(report.Warnings, text)
		p.warned++
		if p.warned == maxWarnings {
			report.Warnings = append(report.Warnings, "further warnings are left out")
		}
	})
	return added
}

// addFinding records trouble that belongs to no step and no measurement.
func (p *reporter) addFinding(found reports.Finding) {
	p.edit(func(report *reports.Report) { report.Findings = append(report.Findings, found) })
}

// doubt keeps the run from passing.
func (p *reporter) doubt(reason string) {
	p.addFinding(reports.Finding{Verdict: reports.Inconclusive, Reason: reason})
}

// interrupted records the first cause that cut the run short.
func (p *reporter) interrupted(cause error) {
	p.edit(func(report *reports.Report) {
		if report.Run.Interrupted {
			return
		}
		report.Run.Interrupted = true
		found := reports.Finding{Verdict: reports.Inconclusive, Reason: "the run was cut short: " + cause.Error()}
		report.Findings = slices.Insert(report.Findings, 0, found)
	})
}

// onCourseToPass reports whether the run would pass if it ended now, and all that is still open came out well.
func (p *reporter) onCourseToPass() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	hopeful := p.report
	hopeful.Measurements = slices.Clone(hopeful.Measurements)
	for index := range p.pending {
		hopeful.Measurements[index].Verdict = reports.Pass
	}
	hopeful.Findings = slices.Concat(hopeful.Findings, p.skips.findings(&hopeful))
	return hopeful.Judge().Verdict == reports.Pass && !p.evidence.AnyMissed()
}
