package workloads

import (
	"context"
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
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

// Tracker follows the selected workloads. Its state belongs to its loop.
type Tracker struct {
	options Options
	source  source
	env     *framework.Env
	loop    *framework.Loop

	owners    map[podview.Text]*owner
	workloads map[podview.Text]*workload
	// byName has the selected workloads that exist.
	byName map[[2]string]*workload
	nodes  map[podview.Text]*framework.Object[Node]
	scales *scaleReader

	// below are the subscriptions to what the workloads own, all with belowSelector.
	below         []*framework.Subscription
	belowSelector string
	// earlierSpells are those of the subscriptions that below has replaced.
	earlierSpells []reports.BlindSpell
	// torn holds the subscriptions whose events do not add up to a state that the cluster was in.
	torn map[*framework.Subscription]bool

	total               counts
	seen                int
	rollouts, abandoned int
	converge            reports.Samples
	slowest             timing.Slowest
	history             history
}

// Start begins to track, and returns once the initial state has been seen.
func Start(ctx context.Context, env *framework.Env, options Options) (*Tracker, error) {
	src, err := sourceOf(options.Query.APIVersion, options.Query.Kind)
	if err != nil {
		return nil, err
	}
	t := &Tracker{
		options: options, source: src, env: env, loop: env.NewLoop(),
		owners: map[podview.Text]*owner{}, workloads: map[podview.Text]*workload{}, byName: map[[2]string]*workload{},
		nodes: map[podview.Text]*framework.Object[Node]{}, torn: map[*framework.Subscription]bool{},
		history: history{minReady: options.MinReady, maxPods: options.MaxPods},
	}
	query := options.Query
	if query.APIVersion, query.Kind = "", ""; src.kind == custom {
		query.APIVersion, query.Kind = src.apiVersion, src.name
		if t.scales, err = newScaleReader(t); err != nil {
			t.loop.Close()
			return nil, err
		}
	}
	t.loop.Do(func() {
		t.mind(framework.Watch(t.loop, src.view, query, t.onWorkload))
		if src.kind == daemonSet {
			t.mind(framework.Watch(t.loop, NodeView, framework.Query{}, t.onNode))
		}
		if !t.single() {
			t.watchBelow("")
		}
	})
	if err := t.loop.Sync(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close ends the tracking early.
func (t *Tracker) Close() {
	t.loop.Close()
	if t.scales != nil {
		t.scales.stop()
	}
}

// single reports whether there is one workload at a time, whose own selector can go to the server.
func (t *Tracker) single() bool {
	return t.options.Query.Name != "" && t.options.Query.Namespace != "" && t.source.kind != custom
}

func (t *Tracker) mind(sub *framework.Subscription) *framework.Subscription {
	t.torn[sub] = true
	sub.OnSight(func(s framework.Sight) {
		if !s.Synced || s.Blind && len(s.Spells) > 0 && s.Spells[len(s.Spells)-1].Lossy {
			t.torn[sub] = true
		} else if t.torn[sub] {
			delete(t.torn, sub)
			t.record(t.env.Now(), change{})
		}
	})
	return sub
}

// watchBelow watches pods, and what stands between them and the workloads, in place of any earlier such watches.
func (t *Tracker) watchBelow(selector string) {
	for _, sub := range t.below {
		t.earlierSpells = append(t.earlierSpells, sub.Sight().Spells...)
		sub.Stop()
		delete(t.torn, sub)
	}
	query := framework.Query{Namespace: t.options.Query.Namespace, LabelSelector: selector}
	t.belowSelector = selector
	t.below = []*framework.Subscription{t.mind(framework.Watch(t.loop, podview.View, query, t.onPod))}
	for _, view := range t.source.between {
		t.below = append(t.below, t.mind(framework.Watch(t.loop, view, query, t.onBetween)))
	}
	// The new watches start from nothing.
	clear(t.owners)
	for uid, w := range t.workloads {
		*w.owner = owner{uid: uid, object: w.owner.object, deleted: w.owner.deleted, expired: w.owner.expired, workload: w}
		t.owners[uid] = w.owner
		t.placeDaemons(w.owner)
		t.update(w, timing.Moment{At: t.env.Now()})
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
