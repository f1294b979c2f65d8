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

// within compares one cluster's pods with its EndpointSlices and Endpoints.
type within struct {
	*comparison
	config      Config
	namespaces  map[string]*namespace
	terminating map[string]bool
	// nodes is nil where they cannot be read. All are then taken to exist.
	nodes map[string]bool
	// unpublished are the entries that hang on whether a node exists, by its name.
	unpublished map[string]map[*entry]struct{}
	// started is zero until every stream has given its initial state.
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

// service is all that goes by one Service's name. It can exist before the Service does.
type service struct {
	namespace *namespace
	name      string
	id        uint64
	// declared is nil unless the Service exists and a controller manages its endpoints. spec and group are nil unless it is being compared.
	declared, spec *serviceSpec
	group          *group
	slices         map[types.UID]*slice
	legacy         *legacyEndpoints
	// entries holds only what is out of line. For any other pod, the slices hold exactly what is wanted.
	entries map[entryKey]*entry
}

func (m *consistency) attachWithin() {
	config, sources := m.config, m.sources
	w := &within{
		comparison: m.newComparison(""), config: config, terminating: map[string]bool{},
		namespaces: map[string]*namespace{}, nodes: map[string]bool{}, unpublished: map[string]map[*entry]struct{}{},
	}
	// Slices are not selected by the Service's labels: a stray one need not carry them.
	scope := framework.Query{Namespace: config.Namespace}
	m.within, w.streams = w, []*fold.Source{
		fold.Watch(sources, serviceView, framework.Query{Namespace: config.Namespace, LabelSelector: config.LabelSelector}, w.onService),
		fold.Watch(sources, podview.View, scope, w.onPod),
		fold.Watch(sources, sliceView, framework.Query{Namespace: config.Namespace, LabelSelector: discoveryv1.LabelServiceName}, w.onSlice),
	}
	if !config.SlicesOnly {
		w.streams = append(w.streams, fold.Watch(sources, legacyView, scope, w.onLegacy))
	}
	// Someone with rights in one namespace can do without these two.
	nodes := fold.Watch(sources, nodeView, framework.Query{}, w.onNode).Optional(time.Minute)
	namespaces := fold.Watch(sources, namespaceView, framework.Query{Name: config.Namespace}, w.onNamespace).Optional(time.Minute)
	sources.OnCatchUp(func() {
		if !w.started.IsZero() {
			return
		}
		if w.keepIfRead(namespaces); !w.keepIfRead(nodes) {
			w.nodes = nil
		}
		w.started = sources.Now()
		for _, ns := range inOrder(w.namespaces) {
			w.applySpecs(ns, changeAt(w.started))
		}
		w.mark(w.started)
	})
}

func (w *within) keepIfRead(stream *fold.Source) bool {
	if !stream.Served() {
		stream.Stop()
		return false
	}
	stream.Required()
	w.streams = append(w.streams, stream)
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

func (w *within) namespace(name string) *namespace {
	ns := w.namespaces[name]
	if ns == nil {
		ns = &namespace{name: name, services: map[string]*service{}}
		ns.pods, ns.shapes = map[uint64]*podview.Object{}, map[string][]*shape{}
		w.namespaces[name] = ns
	}
	return ns
}

func (w *within) service(namespace, name string) *service {
	ns := w.namespace(namespace)
	svc := ns.services[name]
	if svc == nil {
		svc = &service{namespace: ns, name: name, id: mix(hash(namespace), hash(name))}
		ns.services[name] = svc
	}
	return svc
}

// finish ends the handling of an event, and forgets what it has left empty. svc may be nil.
func (w *within) finish(ns *namespace, svc *service, at time.Time) {
	if svc != nil && svc.declared == nil && svc.legacy == nil && len(svc.slices) == 0 {
		delete(ns.services, svc.name)
	}
	if len(ns.services) == 0 && len(ns.pods) == 0 {
		delete(w.namespaces, ns.name)
	}
	if !w.started.IsZero() {
		w.mark(at)
	}
}

func (w *within) onService(e fold.Change[serviceSpec]) {
	svc := w.service(e.Object().Namespace, e.Object().Name)
	if svc.declared = valueOf(e.New); svc.declared != nil && !svc.declared.managed {
		svc.declared = nil
	}
	w.applySpec(svc, changeOf(e, fromRules))
	w.finish(svc.namespace, svc, e.When.At)
}

// onNamespace sets aside a namespace that is being deleted: its objects go in any order, and no controller may replace them.
func (w *within) onNamespace(e fold.Change[bool]) {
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

func (w *within) applySpecs(ns *namespace, c change) {
	for _, svc := range inOrder(ns.services) {
		w.applySpec(svc, c)
	}
}

func (w *within) applySpec(svc *service, c change) {
	spec := svc.declared
	if w.terminating[svc.namespace.name] {
		spec = nil
	}
	if !w.started.IsZero() && spec != svc.spec && (spec == nil || svc.spec == nil || !spec.equal(svc.spec)) {
		w.respecify(svc, spec, c)
	}
}

// publishable returns the pod if it is one that endpoints are made of.
func publishable(pod *podview.Object) *podview.Object {
	if pod == nil || pod.Value.Finished() || !pod.Value.IPv4().IsValid() && !pod.Value.IPv6().IsValid() {
		return nil
	}
	return pod
}

func (w *within) onPod(e podview.Change) {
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
func (w *within) movePod(ns *namespace, key uint64, before, after *podview.Object, c change) {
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

func (w *within) onSlice(e fold.Change[slice]) {
	object := e.Object()
	counted := func(s *slice) *slice {
		if s == nil || s.track == noTrack || w.config.ManagedBy != "" && s.manager.String() != w.config.ManagedBy {
			return nil
		}
		return s
	}
	before, after := counted(valueOf(e.Old)), counted(valueOf(e.New))
	if before != nil && after != nil && (before.service != after.service || before.track != after.track) {
		w.replaceSlice(object, before, nil, changeOf(e, fromCopy))
		before = nil
	}
	if before != nil || after != nil {
		w.replaceSlice(object, before, after, changeOf(e, fromCopy))
	}
}

func (w *within) replaceSlice(object *framework.Object[slice], before, after *slice, c change) {
	var old, current slice
	some := after
	if before != nil {
		old, some = *before, before
	}
	svc := w.service(object.Namespace, some.service)
	if after == nil {
		delete(svc.slices, object.UID)
	} else {
		if svc.slices == nil {
			svc.slices = map[types.UID]*slice{}
		}
		current, svc.slices[object.UID] = *after, after
	}
	if svc.group != nil {
		eachChange(old.rows, current.rows, func(key uint64, gone, come []endpoint) {
			e := w.entry(svc, entryKey{key, some.track})
			e.replace(gone, come, current.names)
			w.judge(e, c)
		})
		if current.trigger != 0 && current.trigger != old.trigger {
			w.sampleTrigger(svc, time.Unix(0, current.trigger), c.Moment)
		}
	}
	w.finish(svc.namespace, svc, c.At)
}

// sampleTrigger takes the lag by the controller's own account. Its times are cut to whole seconds,
// and a first sync, as after a restart, gives the Service's creation in place of a pod's change.
func (w *within) sampleTrigger(svc *service, trigger time.Time, seen fold.Moment) {
	if trigger.Unix() == svc.spec.created || trigger.Unix() < w.started.Unix() {
		return
	}
	lag := seen.Since(fold.Moment{At: trigger})
	lag.Least = max(lag.Least-time.Second, 0)
	w.triggerLag.Add(lag)
}

func (w *within) onLegacy(e fold.Change[legacyEndpoints]) {
	svc, c := w.service(e.Object().Namespace, e.Object().Name), changeOf(e, fromCopy)
	before := svc.legacyOrEmpty()
	svc.legacy = valueOf(e.New)
	if after := svc.legacyOrEmpty(); svc.group != nil {
		judge := func(key uint64, _, _ []endpoint) { w.judge(w.entry(svc, entryKey{key, legacy}), c) }
		eachChange(before.rows, after.rows, judge)
		if before.truncated != after.truncated {
			for _, key := range slices.Sorted(maps.Keys(svc.group.pods)) {
				judge(key, nil, nil)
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

func (w *within) onNode(e fold.Change[struct{}]) {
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
		w.judge(entry, changeOf(e, fromRules))
	}
	if !w.started.IsZero() {
		w.mark(e.When.At)
	}
}

// write adds what only this mode has.
func (w *within) write(sheet *fold.Sheet) {
	sheet.Durations(triggerLagMetric, &w.triggerLag)
	if w.nodes == nil {
		sheet.Notef("Nodes may not be read, so a pod whose node is gone is still expected in its slices.")
	}
}
