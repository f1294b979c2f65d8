package workloads

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/timing"
	"github.com/plimsoll/plimsoll/reports"
)

// linger is how long a deleted owner is remembered after it was last of use, for pods whose stream is behind.
const linger = time.Minute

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

func (t *Tracker) onPod(e podview.Event) {
	before, after := t.ownerOfPod(e.Old, e.Initial), t.ownerOfPod(e.New, e.Initial)
	if before != nil {
		before.countPod(e.Old, -1)
	}
	if after != nil {
		after.countPod(e.New, 1)
	}
	at := timing.Of(e)
	if before != after {
		t.touch(before, at)
	}
	t.touch(after, at)
	if !e.Partial {
		t.record(e.At, change{before: e.Old, after: e.New})
	}
}

func (t *Tracker) ownerOfPod(pod *podview.Object, initial bool) *owner {
	if pod == nil {
		return nil
	}
	ref := pod.Value.Owner()
	if o := t.owners[ref.UID]; o != nil {
		return o
	}
	viaSet := t.source.kind == deployment && ref.Kind == "ReplicaSet"
	if ref.UID.Empty() || !viaSet && t.source.kind != custom && ref.Kind != t.source.name {
		return nil
	}
	o := t.owner(ref.UID)
	if t.source.kind == daemonSet {
		t.placeDaemons(o)
	}
	// A rollout's first pods can outrun their ReplicaSet. Left uncounted, they would fake a dip or hide a peak,
	// so the ReplicaSet's name stands in for its owner reference until that arrives.
	if name, ok := strings.CutSuffix(ref.Name, "-"+pod.Value.Revision.String()); ok && ref.Kind == "ReplicaSet" && !initial {
		if parent := t.deploymentNamed(pod.Namespace, name); parent != nil {
			o.parent, parent.children = parent, append(parent.children, o)
		}
	}
	return o
}

func (t *Tracker) deploymentNamed(namespace, name string) *owner {
	if w := t.byName[[2]string{namespace, name}]; w != nil && t.source.kind == deployment {
		return w.owner
	}
	if t.source.kind != custom {
		return nil
	}
	for _, w := range t.workloads {
		for _, c := range w.owner.children {
			if c.live() && c.object.Value.kind == deployment && c.object.Namespace == namespace && c.object.Name == name {
				return c
			}
		}
	}
	return nil
}

func (t *Tracker) onBetween(e framework.Event[spec]) {
	at := timing.Of(e)
	o := t.store(e)
	var parent *owner
	if uid := o.object.Value.owner; !uid.Empty() {
		parent = t.owner(uid)
	}
	// Anybody can write owner references, so they can form a cycle.
	for above := parent; above != nil; above = above.parent {
		if above == o {
			parent = nil
		}
	}
	if former := o.parent; former != parent {
		o.parent = parent
		if parent != nil {
			parent.children = append(parent.children, o)
		}
		if former != nil {
			former.children = slices.DeleteFunc(former.children, func(c *owner) bool { return c == o })
			t.touch(former, at)
		}
	}
	if parent != nil && parent.workload != nil && t.source.kind == custom && parent.object.Value.template == 0 && rolled(e) {
		t.rollouts++
	}
	if parent != nil && t.source.kind == daemonSet {
		if parent.daemons == nil {
			t.placeDaemons(parent)
		}
		parent.daemons.setRevision(parent.newestRevision())
	}
	t.touch(o, at)
	if !e.Partial {
		t.record(e.At, change{})
	}
}

func rolled(e framework.Event[spec]) bool {
	return e.Old != nil && e.New != nil && e.Old.Value.template != e.New.Value.template
}

// store puts an event's object into the tree.
func (t *Tracker) store(e framework.Event[spec]) *owner {
	if e.New != nil {
		o := t.owner(podview.Intern(string(e.New.UID)))
		o.object, o.deleted, o.expired = e.New, false, false
		return o
	}
	o := t.owner(podview.Intern(string(e.Old.UID)))
	o.object, o.deleted = e.Old, true
	t.expireLater(o)
	return o
}

func (t *Tracker) expireLater(o *owner) {
	t.loop.After(linger, func() {
		switch {
		case !o.deleted || t.owners[o.uid] != o:
		case t.loop.Blind():
			t.expireLater(o)
		default:
			o.expired = true
			t.release(o)
		}
	})
}

func (t *Tracker) onWorkload(e framework.Event[spec]) {
	at := timing.Of(e)
	if e.New != nil && t.single() && (t.below == nil || t.belowSelector != e.New.Value.selector) {
		t.watchBelow(e.New.Value.selector)
	}
	o := t.store(e)
	if o.workload == nil {
		o.workload = &workload{owner: o}
		t.workloads[o.uid] = o.workload
		t.seen++
	}
	w, name := o.workload, [2]string{o.object.Namespace, o.object.Name}
	if e.New != nil {
		t.byName[name] = w
	} else if t.byName[name] == w {
		delete(t.byName, name)
	}

	added, rolled := e.Old == nil, rolled(e)
	edited := !added && e.New != nil && e.Old.Value.generation != e.New.Value.generation
	if rolled {
		t.rollouts++
	}
	if added || rolled {
		t.placeDaemons(o)
	}
	if t.scales != nil && e.New != nil {
		t.scales.refresh(w, added || edited)
	}
	switch {
	case w.gone():
		if !w.changed.IsZero() {
			t.abandoned++
		}
		w.changed = timing.Moment{}
		t.beginOperation(w)
	case added || rolled || edited && (t.source.kind == custom || e.Old.Value.desired != e.New.Value.desired):
		if w.changed.IsZero() && !e.Initial {
			w.changed = at
		}
		t.beginOperation(w)
	}
	t.update(w, at)
	if !e.Partial {
		t.record(e.At, change{})
	}
}

// placeDaemons gives an owner its node-by-node counts, if DaemonSets are tracked.
func (t *Tracker) placeDaemons(o *owner) {
	if t.source.kind != daemonSet {
		return
	}
	if o.daemons == nil {
		o.daemons = &daemons{slots: map[podview.Text]slot{}}
	}
	if o.workload != nil {
		for name, node := range t.nodes {
			o.daemons.place(o.object.Value.placement, name, node)
		}
	}
}

func (t *Tracker) onNode(e framework.Event[Node]) {
	if samePlace(e) {
		return
	}
	var name podview.Text
	if e.New != nil {
		name = podview.Intern(e.New.Name)
		t.nodes[name] = e.New
	} else {
		name = podview.Intern(e.Old.Name)
		delete(t.nodes, name)
	}
	for _, w := range t.workloads {
		w.owner.daemons.place(w.owner.object.Value.placement, name, e.New)
		t.update(w, timing.Of(e))
	}
	if !e.Partial {
		t.record(e.At, change{})
	}
}

// touch brings the counts up to date after a change at or below an owner, which may be nil.
func (t *Tracker) touch(o *owner, at timing.Moment) {
	if w := o.selected(); w != nil {
		t.update(w, at)
	}
	t.release(o)
}

// release forgets owners that nothing refers to any more, so that memory stays flat under churn.
func (t *Tracker) release(o *owner) {
	for ; o != nil && o.pods.Total() == 0 && len(o.children) == 0 && (o.object == nil || o.expired); o = o.parent {
		if w := o.workload; w != nil {
			if w.overdue {
				return
			}
			t.total.add(w.counts, -1)
			w.counts = counts{}
			delete(t.workloads, o.uid)
		}
		delete(t.owners, o.uid)
		if o.parent != nil {
			o.parent.children = slices.DeleteFunc(o.parent.children, func(c *owner) bool { return c == o })
		}
	}
}

// record notes the totals, if they are those of a state that the cluster was in.
func (t *Tracker) record(at time.Time, cause change) {
	if len(t.torn) == 0 && t.seen > 0 {
		t.history.record(at, &t.total, cause)
	}
}
