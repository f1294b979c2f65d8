package workloads

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// watcher opens the watches, and turns their events into changes of the tree.
type watcher struct {
	*scope
	tree     *tree
	progress *progress
	// byName has the selected workloads that exist.
	byName map[types.NamespacedName]*workload
	nodes  map[podview.Text]*framework.Object[Node]
	// scales and chains serve custom resources. For other kinds they are nil.
	scales *scaleReader
	chains *chains

	// topWatches are those of the workloads and of the nodes.
	topWatches []*fold.Source
	// ownedWatches are those of what the workloads own. All of them have ownedSelector.
	ownedWatches  []*fold.Source
	ownedSelector string
}

func newWatcher(selected *scope, progress *progress) *watcher {
	w := &watcher{
		scope:    selected,
		tree:     &tree{owners: map[podview.Text]*owner{}, progress: progress, sources: selected.sources},
		progress: progress,
		byName:   map[types.NamespacedName]*workload{},
		nodes:    map[podview.Text]*framework.Object[Node]{},
	}
	if selected.info.kind == custom {
		w.scales = &scaleReader{scope: selected, progress: progress}
		w.chains = newChains(selected, w.tree, w.onIntermediate)
	}
	return w
}

func (w *watcher) start() {
	w.topWatches = append(w.topWatches, fold.Watch(w.sources, w.info.view, w.options.Query, w.onWorkload))
	if w.info.kind == daemonSet {
		w.topWatches = append(w.topWatches, fold.Watch(w.sources, NodeView, framework.Query{}, w.onNode))
	}
	if !w.single() {
		w.watchOwned("")
	}
}

func (w *watcher) stop() {
	w.stopped = true
	watches := slices.Concat(w.topWatches, w.ownedWatches)
	if w.chains != nil {
		watches = append(watches, w.chains.watches...)
	}
	for _, watch := range watches {
		watch.Stop()
	}
}

func (w *watcher) workloadWatch() *fold.Source { return w.topWatches[0] }

// evidence lists the watches that a custom resource's figures rest on.
func (w *watcher) evidence() []*fold.Source {
	return slices.Concat(w.topWatches, w.ownedWatches, w.chains.readable)
}

// watchOwned watches pods, and the kinds between them and the workloads, in place of any earlier such watches.
func (w *watcher) watchOwned(selector string) {
	for _, watch := range w.ownedWatches {
		watch.Stop()
	}
	query := framework.Query{Namespace: w.options.Query.Namespace, LabelSelector: selector}
	w.ownedSelector = selector
	w.ownedWatches = []*fold.Source{fold.Watch(w.sources, podview.View, query, w.onPod)}
	for _, view := range w.info.intermediates {
		w.ownedWatches = append(w.ownedWatches, fold.Watch(w.sources, view, query, w.onIntermediate))
	}

	// The new watches start from nothing, so only the workloads themselves stay in the tree.
	clear(w.tree.owners)
	for _, kept := range w.progress.inOrder() {
		o := kept.owner
		*o = owner{uid: o.uid, object: o.object, deleted: o.deleted, expired: o.expired, workload: kept}
		w.tree.owners[o.uid] = o
		w.placeDaemons(o)
		w.progress.update(kept, w.now())
	}
}

func (w *watcher) onPod(e podview.Change) {
	before := w.ownerOfPod(e.Old, e)
	after := w.ownerOfPod(e.New, e)
	if before != nil {
		before.countPod(e.Old, -1)
	}
	if after != nil {
		after.countPod(e.New, 1)
	}
	w.timeMinReady(e, before, after)
	if w.chains != nil {
		w.chains.onPod(e, after)
	}
	if before != after {
		w.tree.changed(before, e.When)
	}
	w.tree.changed(after, e.When)
	w.progress.history.cause = e
}

// ownerOfPod returns nil for a nil pod, and for a pod that cannot belong to a selected workload.
func (w *watcher) ownerOfPod(pod *podview.Object, e podview.Change) *owner {
	if pod == nil {
		return nil
	}
	ref := pod.Value.Owner()
	if known := w.tree.owners[ref.UID]; known != nil {
		return known
	}
	if ref.UID.Empty() || !w.info.mayOwnPodsThrough(ref.Kind) {
		return nil
	}
	o := w.resolve(ref, e.When)
	w.placeDaemons(o)
	if ref.Kind == "ReplicaSet" && !e.Initial {
		w.guessDeployment(o, pod)
	}
	return o
}

// guessDeployment puts a ReplicaSet that has not been seen yet under the Deployment that its name points to.
// A rollout's first pods can arrive before their ReplicaSet. Left uncounted, they would fake a dip or hide a peak.
func (w *watcher) guessDeployment(set *owner, pod *podview.Object) {
	name, hasHash := strings.CutSuffix(pod.Value.Owner().Name, "-"+pod.Value.Revision.String())
	if !hasHash {
		return
	}
	if parent := w.deploymentNamed(types.NamespacedName{Namespace: pod.Namespace, Name: name}); parent != nil {
		set.parent = parent
		parent.children = append(parent.children, set)
	}
}

func (w *watcher) deploymentNamed(name types.NamespacedName) (found *owner) {
	if selected := w.byName[name]; selected != nil && w.info.kind == deployment {
		return selected.owner
	}
	if w.info.kind != custom {
		return nil
	}
	for _, selected := range w.progress.workloads {
		selected.owner.walk(func(o *owner) {
			if o.live() && o.is(deployment) && nameOf(o.object) == name {
				found = o
			}
		})
	}
	return found
}

// resolve returns the owner that a reference names.
func (w *watcher) resolve(ref podview.Owner, when fold.Moment) *owner {
	o := w.tree.get(ref.UID)
	if w.chains != nil {
		w.chains.findParent(o, ref, when)
	}
	return o
}

// onIntermediate handles an object that stands between a workload and its pods, such as a ReplicaSet.
func (w *watcher) onIntermediate(e fold.Change[spec]) {
	o := w.tree.store(e)
	var parent *owner
	if ref := o.object.Value.owner; !ref.UID.Empty() {
		parent = w.resolve(ref, e.When)
	}
	w.tree.setParent(o, parent, e.When)

	switch {
	case parent == nil:
	case w.info.kind == custom:
		// A custom resource with no template of its own rolls out through what it owns.
		standsForParent := parent.workload != nil && parent.object.Value.template == 0 && !o.is(job)
		if standsForParent && templateChanged(e) {
			w.progress.rollouts++
		}
	case w.info.kind == daemonSet:
		if parent.daemons == nil {
			w.placeDaemons(parent)
		}
		parent.daemons.setRevision(parent.newestRevision())
	}
	w.tree.changed(o, e.When)
}

func templateChanged(e fold.Change[spec]) bool {
	return e.Old != nil && e.New != nil && e.Old.Value.template != e.New.Value.template
}

func generationChanged(e fold.Change[spec]) bool {
	return e.Old != nil && e.New != nil && e.Old.Value.generation != e.New.Value.generation
}

// countMayHaveChanged reports whether an edit may have changed how many pods a workload asks for.
func countMayHaveChanged(e fold.Change[spec]) bool {
	return generationChanged(e) && (e.New.Value.kind == custom || e.Old.Value.desired != e.New.Value.desired)
}

// specMayHaveChanged is true at every event of an object that has no generation.
func specMayHaveChanged(e fold.Change[spec]) bool {
	return e.New != nil && (e.Old == nil || generationChanged(e) || e.New.Value.generation == 0)
}

func (w *watcher) onWorkload(e fold.Change[spec]) {
	if e.New != nil && w.single() {
		if selector := e.New.Value.selector; w.ownedWatches == nil || selector != w.ownedSelector {
			w.watchOwned(selector)
		}
	}
	w.progress.rememberFailure(e)
	selected := w.storeWorkload(e)

	if templateChanged(e) {
		w.progress.rollouts++
	}
	newTemplate := e.Old == nil || templateChanged(e)
	if newTemplate {
		w.placeDaemons(selected.owner)
	}
	if w.scales != nil && specMayHaveChanged(e) {
		w.scales.read(selected)
	}
	switch {
	case selected.gone():
		w.progress.converge.Abandon(selected, e.When)
		selected.beginOperation()
	case newTemplate || countMayHaveChanged(e):
		if !e.Initial {
			w.progress.converge.Start(selected, e.When)
		}
		selected.beginOperation()
	}
	w.progress.update(selected, e.When)
}

func (w *watcher) storeWorkload(e fold.Change[spec]) *workload {
	o := w.tree.store(e)
	if o.workload == nil {
		w.progress.add(o)
		o.workload.failedAtStart = e.Initial && e.New.Value.failure != ""
	}
	name := nameOf(o.object)
	if e.New != nil {
		w.byName[name] = o.workload
	} else if w.byName[name] == o.workload {
		delete(w.byName, name)
	}
	return o.workload
}

// placeDaemons gives an owner its node-by-node counts, if DaemonSets are tracked.
func (w *watcher) placeDaemons(o *owner) {
	if w.info.kind != daemonSet {
		return
	}
	if o.daemons == nil {
		o.daemons = &daemons{nodes: map[podview.Text]nodePods{}}
	}
	if o.workload != nil {
		for name, node := range w.nodes {
			o.daemons.place(o.object.Value.placement, name, node)
		}
	}
}

func (w *watcher) onNode(e fold.Change[Node]) {
	if keepsPlacement(e) {
		return
	}
	name := podview.Intern(e.Object().Name)
	if e.New == nil {
		delete(w.nodes, name)
	} else {
		w.nodes[name] = e.New
	}
	for _, selected := range w.progress.inOrder() {
		selected.owner.daemons.place(selected.owner.object.Value.placement, name, e.New)
		w.progress.update(selected, e.When)
	}
}
