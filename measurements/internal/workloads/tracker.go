package workloads

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
)

// Options say what to track, and by which rules.
type Options struct {
	Query framework.Query
	// MinReady and MaxPods are the limits whose breaches are recorded as violations. Zero is no limit.
	MinReady, MaxPods int

	// ClusterLoader selects ClusterLoader2's rules: terminating pods hold a wait up, finished ones never do,
	// and a Deployment may outlast its progress deadline.
	ClusterLoader bool
	// AnyRevision lets pods of an old revision count.
	AnyRevision bool
	// Margin is how many pods a workload may be short of.
	Margin int
	// OperationTimeout bounds each workload's time from a change to being complete. Zero is no limit.
	OperationTimeout time.Duration
}

// Validate checks what a query selects.
func Validate(q framework.Query) error {
	_, err := kindInfoOf(q.APIVersion, q.Kind)
	return errors.Join(err, selection.Validate(q))
}

// Tracker follows the selected workloads. It is the body of a fold.
//
// An event goes one way through its parts. The watcher receives it, and updates the tree of owners.
// The tree reports which workload is affected, and progress counts that workload's pods again.
// A gather then holds the totals against its [Goal].
type Tracker struct {
	watcher  *watcher
	progress *progress
}

// Track resets the tracker, and opens its sources.
func (t *Tracker) Track(sources *fold.Sources, options Options) error {
	info, err := kindInfoOf(options.Query.APIVersion, options.Query.Kind)
	if err != nil {
		return err
	}
	selected := &scope{options: options, info: info, sources: sources}
	t.progress = newProgress(selected)
	t.watcher = newWatcher(selected, t.progress)
	t.watcher.start()
	sources.OnSynced(t.progress.recordHistory)
	return nil
}

// Stop ends the watches, after which no gather passes.
func (t *Tracker) Stop() { t.watcher.stop() }

// Await is the wait for a goal.
func (t *Tracker) Await(goal Goal) fold.Wait {
	check := goalCheck{t.progress, goal}
	return fold.Wait{Timeout: goal.Timeout, Done: func() bool { return t.progress.stopped || check.waitIsOver() }}
}

// Report writes the figures, and the rules of a goal.
func (t *Tracker) Report(sheet *fold.Sheet, goal Goal) {
	if t.watcher.chains != nil {
		sheet = sheet.From(t.watcher.evidence()...)
		if stale := sheet.Coverage().Stale(); stale != nil {
			sheet.Doubt(stale.Error())
		}
	}
	report{goalCheck: goalCheck{t.progress, goal}, sheet: sheet, workloadWatch: t.watcher.workloadWatch()}.write()
}

// Suspects names the workloads that are not as they should be.
func (t *Tracker) Suspects() []fold.Ref { return t.progress.suspects() }

// Status is the tracker's present state.
type Status struct {
	Workloads, Expected, Ready int
	Observed, Met, Hopeless    bool
	Problems, Changes          []string
}

// Status reads the present state.
func (t *Tracker) Status(goal Goal) Status {
	check := goalCheck{t.progress, goal}
	total := &check.total
	status := Status{
		Workloads: total.existing,
		Expected:  check.expected(),
		Ready:     total.ready,
		Observed:  total.unobserved == 0 && check.sources.Synced(),
		Met:       check.met(),
		Hopeless:  total.failed > 0,
		Problems:  check.problems(),
		Changes:   check.history.describeRecent(check.sources.Now()),
	}
	if check.countUnknown() {
		status.Expected = -1
	}
	return status
}

// scope is what all parts of a tracker know: which workloads are selected, and where events come from.
type scope struct {
	options Options
	info    kindInfo
	sources *fold.Sources
	stopped bool
}

func (s *scope) describe() string { return selection.Describe(s.info.name, s.options.Query) }

func (s *scope) now() fold.Moment { return fold.Moment{At: s.sources.Now()} }

// single reports whether there is one workload at a time, whose own selector can go to the server.
func (s *scope) single() bool {
	return s.options.Query.Name != "" && s.options.Query.Namespace != "" && s.info.kind != custom
}

func (s *scope) ref(w *workload) fold.Ref {
	object := w.owner.object
	return fold.Ref{APIVersion: s.info.apiVersion, Kind: s.info.name, Namespace: object.Namespace, Name: object.Name}
}

func nameOf(o *object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}
