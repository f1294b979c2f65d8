package endpoints

import (
	"cmp"
	"maps"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// inCluster compares one cluster's pods with its EndpointSlices and Endpoints.
type inCluster struct {
	*comparison
	config      Config
	namespaces  map[string]*namespace
	terminating map[string]bool
	// nodes is nil where they cannot be read. All are then taken to exist.
	nodes map[string]bool
	// unpublished has, by node name, the entries of pods that are in no slice. They are missing only if that node exists.
	unpublished map[string]map[*entry]struct{}
	// started is zero until every watch has given its initial state.
	started    time.Time
	triggerLag fold.Durations
	groups     []*group // scratch
	spare      spareEntries
}

type namespace struct {
	name string
	selectorIndex
	services map[string]*service
}

// service holds the Service, the slices and the Endpoints of one name. It can exist before the Service does.
type service struct {
	namespace *namespace
	name      string
	id        uint64
	// declared is nil unless the Service exists and a controller manages its endpoints.
	declared *serviceSpec
	// spec and group are nil unless the Service is being compared.
	spec   *serviceSpec
	group  *group
	slices map[types.UID]*slice
	legacy *legacyEndpoints
	// entries holds only the endpoints that are not as wanted. For any other pod, the slices hold exactly what is wanted.
	entries map[entryKey]*entry
}

func (m *consistency) attachInCluster() {
	config, sources := m.config, m.sources
	w := &inCluster{
		comparison: m.newComparison(""), config: config, terminating: map[string]bool{},
		namespaces: map[string]*namespace{}, nodes: map[string]bool{}, unpublished: map[string]map[*entry]struct{}{},
	}
	// Slices are not selected by the Service's labels: a stray one need not carry them.
	scope := framework.Query{Namespace: config.Namespace}
	m.inCluster = w
	w.watches = []*fold.Source{
		fold.Watch(sources, serviceView, framework.Query{Namespace: config.Namespace, LabelSelector: config.LabelSelector}, w.onService),
		fold.Watch(sources, podview.View, scope, w.onPod),
		fold.Watch(sources, sliceView, framework.Query{Namespace: config.Namespace, LabelSelector: discoveryv1.LabelServiceName}, w.onSlice),
	}
	if !config.SlicesOnly {
		w.watches = append(w.watches, fold.Watch(sources, legacyView, scope, w.onLegacy))
	}
	// Someone with rights in one namespace can do without these two.
	nodes := fold.Watch(sources, nodeView, framework.Query{}, w.onNode).Optional(time.Minute)
	namespaces := fold.Watch(sources, namespaceView, framework.Query{Name: config.Namespace}, w.onNamespace).Optional(time.Minute)
	sources.OnCatchUp(func() {
		if !w.started.IsZero() {
			return
		}
		w.keepIfRead(namespaces)
		nodesAreKnown := w.keepIfRead(nodes)
		if !nodesAreKnown {
			w.nodes = nil
		}
		w.startComparing(sources.Now())
	})
}

func (w *inCluster) startComparing(now time.Time) {
	w.started = now
	for _, ns := range inOrder(w.namespaces) {
		w.applySpecs(ns, changeAt(now))
	}
	w.recordOpen(now)
}

// keepIfRead makes an optional watch part of the evidence if the cluster serves it, and else stops it.
func (w *inCluster) keepIfRead(watch *fold.Source) bool {
	if !watch.Served() {
		watch.Stop()
		return false
	}
	watch.Required()
	w.watches = append(w.watches, watch)
	return true
}

// inOrder returns a map's values by key, so that the same events always give the same result.
func inOrder[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

func changeOf[T any](e fold.Change[T], from origin) change {
	return change{Moment: e.When, origin: from}
}

func valueOf[T any](object *framework.Object[T]) *T {
	if object == nil {
		return nil
	}
	return &object.Value
}

func (w *inCluster) namespace(name string) *namespace {
	ns := w.namespaces[name]
	if ns == nil {
		ns = &namespace{name: name, services: map[string]*service{}}
		ns.pods, ns.keySets = map[uint64]*podview.Object{}, map[string][]*keySet{}
		w.namespaces[name] = ns
	}
	return ns
}

func (w *inCluster) service(namespace, name string) *service {
	ns := w.namespace(namespace)
	svc := ns.services[name]
	if svc == nil {
		svc = &service{namespace: ns, name: name, id: mix(hash(namespace), hash(name))}
		ns.services[name] = svc
	}
	return svc
}

// finish ends the handling of an event, and forgets what it has left empty. svc may be nil.
func (w *inCluster) finish(ns *namespace, svc *service, at time.Time) {
	if svc != nil && svc.declared == nil && svc.legacy == nil && len(svc.slices) == 0 {
		delete(ns.services, svc.name)
	}
	if len(ns.services) == 0 && len(ns.pods) == 0 {
		delete(w.namespaces, ns.name)
	}
	if !w.started.IsZero() {
		w.recordOpen(at)
	}
}

func (w *inCluster) onService(e fold.Change[serviceSpec]) {
	svc := w.service(e.Object().Namespace, e.Object().Name)
	svc.declared = valueOf(e.New)
	if svc.declared != nil && !svc.declared.managed {
		svc.declared = nil
	}
	w.applySpec(svc, changeOf(e, fromRules))
	w.finish(svc.namespace, svc, e.When.At)
}

// onNamespace sets aside a namespace that is being deleted: its objects go in any order, and no controller may replace them.
func (w *inCluster) onNamespace(e fold.Change[bool]) {
	name := e.Object().Name
	if e.New != nil && e.New.Value {
		w.terminating[name] = true
	} else {
		delete(w.terminating, name)
	}
	if ns := w.namespaces[name]; ns != nil {
		w.applySpecs(ns, changeOf(e, fromRules))
		w.finish(ns, nil, e.When.At)
	}
}

func (w *inCluster) applySpecs(ns *namespace, c change) {
	for _, svc := range inOrder(ns.services) {
		w.applySpec(svc, c)
	}
}

func (w *inCluster) applySpec(svc *service, c change) {
	spec := svc.declared
	if w.terminating[svc.namespace.name] {
		spec = nil
	}
	unchanged := spec == svc.spec || spec != nil && svc.spec != nil && spec.equal(svc.spec)
	if !w.started.IsZero() && !unchanged {
		w.setSpec(svc, spec, c)
	}
}

// publishable returns the pod if it is one that endpoints are made of.
func publishable(pod *podview.Object) *podview.Object {
	if pod == nil || pod.Value.Finished() || !pod.Value.IPv4().IsValid() && !pod.Value.IPv6().IsValid() {
		return nil
	}
	return pod
}

func (w *inCluster) onPod(e podview.Change) {
	before, after := publishable(e.Old), publishable(e.New)
	if before == nil && after == nil {
		return
	}
	ns, key := w.namespace(e.Object().Namespace), hash(e.Object().Name)
	if held := ns.pods[key]; held != nil && held.UID != e.Object().UID && after == nil {
		return // a newer pod has the name already
	}
	before = ns.pods[key]
	if after == nil {
		delete(ns.pods, key)
	} else {
		ns.pods[key] = after
	}

	c := changeOf(e, fromSource)
	if before != nil && after != nil && before.Value.Labels == after.Value.Labels {
		w.groups = ns.appendGroups(w.groups[:0], after)
		for _, g := range w.groups {
			w.replacePod(g, key, after, c)
		}
	} else {
		w.movePod(ns, key, before, after, c)
	}
	w.finish(ns, nil, e.When.At)
}

// movePod handles a pod that comes, goes or changes its labels.
func (w *inCluster) movePod(ns *namespace, key uint64, before, after *podview.Object, c change) {
	w.groups = ns.appendGroups(w.groups[:0], after)
	joined := len(w.groups)
	for _, g := range w.groups {
		w.replacePod(g, key, after, c)
	}
	w.groups = ns.appendGroups(w.groups, before)
	for _, g := range w.groups[joined:] {
		if g.pods[key] == before {
			w.replacePod(g, key, nil, c)
			g.dropIfEmpty()
		}
	}
}

func (w *inCluster) onSlice(e fold.Change[slice]) {
	object := e.Object()
	counted := func(s *slice) *slice {
		if s == nil || s.api == noAPI || w.config.ManagedBy != "" && s.manager.String() != w.config.ManagedBy {
			return nil
		}
		return s
	}
	before, after := counted(valueOf(e.Old)), counted(valueOf(e.New))
	if before != nil && after != nil && (before.service != after.service || before.api != after.api) {
		w.replaceSlice(object, before, nil, changeOf(e, fromCopy))
		before = nil
	}
	if before != nil || after != nil {
		w.replaceSlice(object, before, after, changeOf(e, fromCopy))
	}
}

// replaceSlice applies a change of a slice. before or after may be nil. If both are set, they are of one Service and family.
func (w *inCluster) replaceSlice(object *framework.Object[slice], before, after *slice, c change) {
	var old, current slice
	if before != nil {
		old = *before
	}
	either := cmp.Or(before, after)
	svc := w.service(object.Namespace, either.service)
	if after == nil {
		delete(svc.slices, object.UID)
	} else {
		if svc.slices == nil {
			svc.slices = map[types.UID]*slice{}
		}
		current = *after
		svc.slices[object.UID] = after
	}
	if svc.group != nil {
		eachChange(old.rows, current.rows, func(key uint64, gone, come []endpoint) {
			e := w.entry(svc, entryKey{key, either.api})
			e.replace(gone, come, current.names)
			w.recompare(e, c)
		})
		if current.trigger != 0 && current.trigger != old.trigger {
			w.sampleTrigger(svc, time.Unix(0, current.trigger), c.Moment)
		}
	}
	w.finish(svc.namespace, svc, c.At)
}

// sampleTrigger takes the lag by the controller's own account. Its times are cut to whole seconds,
// and a first sync, as after a restart, gives the Service's creation in place of a pod's change.
func (w *inCluster) sampleTrigger(svc *service, trigger time.Time, seen fold.Moment) {
	if trigger.Unix() == svc.spec.created || trigger.Unix() < w.started.Unix() {
		return
	}
	lag := seen.Since(fold.Moment{At: trigger})
	lag.Least = max(lag.Least-time.Second, 0)
	w.triggerLag.Add(lag)
}

func (w *inCluster) onLegacy(e fold.Change[legacyEndpoints]) {
	svc, c := w.service(e.Object().Namespace, e.Object().Name), changeOf(e, fromCopy)
	before := svc.legacyOrEmpty()
	svc.legacy = valueOf(e.New)
	if after := svc.legacyOrEmpty(); svc.group != nil {
		recompare := func(key uint64, _, _ []endpoint) { w.recompare(w.entry(svc, entryKey{key, legacy}), c) }
		eachChange(before.rows, after.rows, recompare)
		if before.truncated != after.truncated {
			for _, key := range slices.Sorted(maps.Keys(svc.group.pods)) {
				recompare(key, nil, nil)
			}
		}
	}
	w.finish(svc.namespace, svc, e.When.At)
}

func (s *service) legacyOrEmpty() legacyEndpoints {
	if s.legacy == nil {
		return legacyEndpoints{}
	}
	return *s.legacy
}

func (w *inCluster) onNode(e fold.Change[struct{}]) {
	if e.Old != nil && e.New != nil {
		return
	}
	name := e.Object().Name
	if e.New == nil {
		delete(w.nodes, name)
	} else {
		w.nodes[name] = true
	}
	for _, entry := range slices.SortedFunc(maps.Keys(w.unpublished[name]), byID) {
		w.recompare(entry, changeOf(e, fromRules))
	}
	if !w.started.IsZero() {
		w.recordOpen(e.When.At)
	}
}

// write adds what only this mode has.
func (w *inCluster) write(sheet *fold.Sheet) {
	sheet.Durations(triggerLagMetric, &w.triggerLag)
	if w.nodes == nil {
		sheet.Notef("Nodes may not be read, so a pod whose node is gone is still expected in its slices.")
	}
}
