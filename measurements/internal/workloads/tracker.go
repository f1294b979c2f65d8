package workloads

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
)

// Options say what to track, and by which rules.
type Options struct {
	Query framework.Query
	// MinReady and MaxPods are the limits whose breaches are recorded as violations. Zero is none.
	MinReady, MaxPods int

	// ClusterLoader selects ClusterLoader2's rules: terminating pods hold a wait up, finished ones never do,
	// and a Deployment may outlast its progress deadline.
	ClusterLoader bool
	// AnyRevision lets pods of an old revision count.
	AnyRevision bool
	// Margin is how many pods a workload may be short of.
	Margin int
	// OperationTimeout bounds each workload's time from a change to being complete. Zero is none.
	OperationTimeout time.Duration
}

// Validate checks what a query selects.
func Validate(q framework.Query) error {
	_, err := sourceOf(q.APIVersion, q.Kind)
	return errors.Join(err, selection.Validate(q))
}

// Tracker follows the selected workloads. It is the body of a fold.
type Tracker struct {
	options Options
	source  source
	sources *fold.Sources

	owners    map[podview.Text]*owner
	workloads map[podview.Text]*workload
	// byName has the selected workloads that exist.
	byName map[[2]string]*workload
	nodes  map[podview.Text]*framework.Object[Node]
	// scales and chains serve custom resources. For other kinds chains is nil.
	scales scaleReader
	chains *chains

	// above are the watches of the workloads and nodes. below are those of what the workloads own, all with belowSelector.
	above, below  []*fold.Source
	belowSelector string
	stopped       bool

	total          counts
	seen, rollouts int
	// removed are the failures of workloads that were deleted since.
	removed  []removedFailure
	converge fold.Stopwatch[*workload]
	history  history
}

// Track resets the tracker, and opens its sources.
func (t *Tracker) Track(sources *fold.Sources, options Options) error {
	src, err := sourceOf(options.Query.APIVersion, options.Query.Kind)
	if err != nil {
		return err
	}
	*t = Tracker{
		options: options, source: src, sources: sources,
		owners: map[podview.Text]*owner{}, workloads: map[podview.Text]*workload{}, byName: map[[2]string]*workload{},
		nodes: map[podview.Text]*framework.Object[Node]{},
	}
	t.history = history{minReady: options.MinReady, maxPods: options.MaxPods, of: t.what(), breaches: fold.NewEpisodes[string](sources, 0), worst: map[string]int{}}
	if src.kind == custom {
		t.chains = newChains(src)
	}
	t.above = append(t.above, fold.Watch(sources, src.view, options.Query, t.onWorkload))
	if src.kind == daemonSet {
		t.above = append(t.above, fold.Watch(sources, NodeView, framework.Query{}, t.onNode))
	}
	if !t.single() {
		t.watchBelow("")
	}
	sources.OnWhole(func(when fold.Moment) {
		if t.seen > 0 {
			t.history.record(when, &t.total)
		}
	})
	return nil
}

// Stop ends the watches, after which no gather passes.
func (t *Tracker) Stop() {
	t.stopped = true
	if t.chains != nil {
		t.below = append(t.below, t.chains.followed...)
	}
	for _, source := range slices.Concat(t.above, t.below) {
		source.Stop()
	}
}

func (t *Tracker) what() string { return selection.Describe(t.source.name, t.options.Query) }

func (t *Tracker) now() fold.Moment { return fold.Moment{At: t.sources.Now()} }

// inOrder lists the workloads as they were first seen.
func (t *Tracker) inOrder() []*workload {
	return slices.SortedFunc(maps.Values(t.workloads), func(a, b *workload) int { return a.serial - b.serial })
}

// single reports whether there is one workload at a time, whose own selector can go to the server.
func (t *Tracker) single() bool {
	return t.options.Query.Name != "" && t.options.Query.Namespace != "" && t.source.kind != custom
}

// watchBelow watches pods, and what stands between them and the workloads, in place of any earlier such watches.
func (t *Tracker) watchBelow(selector string) {
	for _, source := range t.below {
		source.Stop()
	}
	query := framework.Query{Namespace: t.options.Query.Namespace, LabelSelector: selector}
	t.belowSelector, t.below = selector, []*fold.Source{fold.Watch(t.sources, podview.View, query, t.onPod)}
	for _, view := range t.source.between {
		t.below = append(t.below, fold.Watch(t.sources, view, query, t.onBetween))
	}
	// The new watches start from nothing.
	clear(t.owners)
	for _, w := range t.inOrder() {
		o := w.owner
		*o = owner{uid: o.uid, object: o.object, deleted: o.deleted, expired: o.expired, workload: w}
		t.owners[o.uid] = o
		t.placeDaemons(o)
		t.update(w, t.now())
	}
}

func (t *Tracker) owner(uid podview.Text) *owner {
	o := t.owners[uid]
	if o == nil {
		o = &owner{uid: uid}
		t.owners[uid] = o
	}
	return o
}
