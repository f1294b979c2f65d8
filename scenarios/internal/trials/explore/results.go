package explore

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios/internal/reportdir"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/points"
)

const (
	// mostKept bounds the folders of trials that are neither a finding nor a clean run that matters.
	mostKept = 10
	// mostSymptoms bounds those that a finding lists.
	mostSymptoms = 20
)

// results holds what a search has found, keeps that saved, and tells of it. It is safe for concurrent use.
type results struct {
	search *Search
	path   string
	began  time.Time

	mu  sync.Mutex
	dir *reportdir.Dir
	// firstRun and warnings are those of the first trial.
	firstRun reports.Run
	warnings []string
	// cases are in the order of their points. One with no outcome has not been tried.
	cases    []points.Case
	outcomes map[points.Case]reports.Outcome
	// struck has the points at which some fault has struck, and missed the cases whose last trial lacked the write.
	struck   map[*points.Point]bool
	missed   map[points.Case]bool
	trials   []reports.FaultTrial
	findings []*finding
	varying  []string
	kept     int
}

func newResults(s *Search, path string) (_ *results, err error) {
	r := &results{
		search: s, path: path, began: time.Now(), warnings: s.scenario.Warnings,
		outcomes: map[points.Case]reports.Outcome{}, struck: map[*points.Point]bool{}, missed: map[points.Case]bool{},
	}
	first := r.report(errNotEnded)
	first.Exploration = nil // so that a refusal leaves no explore.json
	r.dir, err = reportdir.Claim(path, first, store.ExplorationFileName, trialFolder(1))
	return r, err
}

func (r *results) withdraw() { r.dir.Release() }

func (r *results) isOverBudget() bool {
	budget := r.search.options.Budget
	return budget > 0 && time.Since(r.began) >= budget
}

// isRequired reports whether the search has a gap unless the case is reached.
func (r *results) isRequired(c points.Case) bool {
	return c.Point.Shared || slices.ContainsFunc(c.Names(), func(id string) bool { return slices.Contains(r.search.options.Only, id) })
}

func (r *results) plan(cases []points.Case, base *baseline, parallel int) error {
	r.noteVarying(base)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cases = cases
	r.log(fmt.Sprintf("learned from the clean runs; points: %d; cases to try: %d; side by side: %d", len(r.points()), r.toTry(), parallel))
	r.showProgress()
	return r.save()
}

func (r *results) noteVarying(base *baseline) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.varying = base.varying()
}

func (r *results) addTrial(ended *result, judged judgement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.trials) == 0 {
		r.firstRun, r.warnings = ended.report.Run, ended.report.Warnings
	}
	entry := reports.FaultTrial{
		Number: ended.number, Purpose: string(ended.purpose), Outcome: judged.outcome, Reason: judged.reason,
		Seconds: ended.report.Run.Seconds, Dir: filepath.Base(ended.dir),
	}
	if ended.fault != nil {
		c := ended.fault.Case
		entry.Fault, entry.Point = string(c.Fault), c.Point.ID
		r.struck[c.Point] = r.struck[c.Point] || ended.evidence.struck
		r.missed[c] = ended.evidence.missed && ended.purpose == toTry
	}
	r.trials = append(r.trials, entry)
	if ended.purpose == toTry && judged.outcome == reports.Broke && r.findingThat((*finding).explains, judged.symptoms) == nil {
		r.log("to be confirmed: " + ended.fault.ID())
	}
	r.showProgress()
}

// discard removes a trial's folder.
func (r *results) discard(ended *result) {
	if os.RemoveAll(ended.dir) != nil {
		return // the report still names the folder
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.IndexFunc(r.trials, func(t reports.FaultTrial) bool { return t.Number == ended.number }); i >= 0 {
		r.trials[i].Dir = ""
	}
}

// mayKeep reports whether there is room for one more folder that is no finding's, and takes that room.
func (r *results) mayKeep() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kept++
	return r.kept <= mostKept
}

func (r *results) decide(c points.Case, outcome reports.Outcome) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outcomes[c] = outcome
	r.showProgress()
	return r.save()
}

func (r *results) findingThat(fits func(*finding, []symptom) bool, symptoms []symptom) *finding {
	if i := slices.IndexFunc(r.findings, func(f *finding) bool { return fits(f, symptoms) }); i >= 0 {
		return r.findings[i]
	}
	return nil
}

// join adds a case to the finding that fits its symptoms, and reports whether there is one.
func (r *results) join(c points.Case, fits func(*finding, []symptom) bool, symptoms []symptom) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.findingThat(fits, symptoms)
	if known != nil && known.ID != c.ID() && !slices.Contains(known.Also, c.ID()) {
		known.Also = append(known.Also, c.ID())
	}
	return known != nil
}

// addFinding takes the trial that confirmed a finding, with its symptoms and those of the trials before it.
func (r *results) addFinding(confirmed *result, symptoms, earlier []symptom) {
	c := confirmed.fault.Case
	if r.join(c, (*finding).covers, symptoms) {
		r.discard(confirmed)
		return
	}
	found := &finding{confirmed: symptoms, earlier: earlier, Defect: reports.Defect{
		ID: c.ID(), Fault: string(c.Fault), Point: c.Point.ID, Dir: filepath.Base(confirmed.dir),
		Summary: confirmed.fault.String() + ": " + symptoms[0].Text,
	}}
	if slices.ContainsFunc(symptoms, func(s symptom) bool { return s.Kind == differsInState }) {
		found.At = confirmed.placeOf(confirmed.evidence.differsAt)
	}
	for _, s := range symptoms[:min(len(symptoms), mostSymptoms)] {
		found.Symptoms = append(found.Symptoms, s.Symptom)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log(found.Summary)
	if command := r.search.options.Command; len(command) > 0 {
		found.Command = shellescape.QuoteCommand(slices.Concat(command, []string{"--only", c.LastingID()}))
		r.log("  " + found.Command)
	}
	r.findings = append(r.findings, found)
	r.outcomes[c] = reports.Broke
}

// The functions below need the lock, but for logf and statusf.

func (r *results) save() error {
	_, err := r.dir.Save(r.report(errNotEnded))
	return err
}

func (r *results) toTry() int { return len(points.Order(r.cases)) }

func (r *results) showProgress() {
	if r.cases != nil {
		r.status(fmt.Sprintf("cases: %d of %d; trials: %d; findings: %d", len(r.outcomes), r.toTry(), len(r.trials), len(r.findings)))
	}
}

func (r *results) logf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log(fmt.Sprintf(format, args...))
}

func (r *results) statusf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status(fmt.Sprintf(format, args...))
}

func (r *results) log(line string)    { tell(r.search.run.Log, r.search.scenario.Redactor, line) }
func (r *results) status(line string) { tell(r.search.run.Status, r.search.scenario.Redactor, line) }

func tell(listener func(string), redactor *redact.Redactor, line string) {
	if listener != nil {
		listener(redactor.Text(line))
	}
}
