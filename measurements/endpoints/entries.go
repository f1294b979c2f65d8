package endpoints

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

type entryKey struct {
	target uint64
	api    endpointAPI
}

// entry is one pod in one API of one Service. It exists only while its endpoint is not exactly as wanted.
type entry struct {
	difference
	service *service
	key     entryKey
	// seen is what the slices hold. An endpoint can be in two at once.
	seen []endpointState
	// names holds the target's name among its lines.
	names string
	// want and have are the source and the copy as they were last compared.
	want, have endpointState
	// node is the entry's key in the index of unpublished pods, or empty.
	node string
	// These back seen and steps. Most entries need one of each, and so no allocation beyond their own.
	oneSeen [1]endpointState
	oneStep [1]step
}

func byID(a, b *entry) int { return cmp.Compare(a.id, b.id) }

// spareEntries is a free list. Each change of a pod needs a few entries for a moment.
type spareEntries []*entry

const maxSpareEntries = 256

func (s *spareEntries) take() *entry {
	last := len(*s) - 1
	if last < 0 {
		return &entry{}
	}
	e := (*s)[last]
	*s = slices.Delete(*s, last, last+1)
	return e
}

func (s *spareEntries) keep(e *entry) {
	if len(*s) < maxSpareEntries {
		*e = entry{}
		*s = append(*s, e)
	}
}

// wants returns the endpoint that the controllers make of a pod that the Service selects. The pod may be nil.
func (s *service) wants(object *podview.Object, t endpointAPI) endpointState {
	if object == nil {
		return endpointState{}
	}
	pod, spec := &object.Value, s.spec
	ip := spec.addressOf(pod, t)
	if !ip.IsValid() {
		return endpointState{}
	}
	ports, hasPort := spec.portsOf(pod)
	state := present | ready.when(spec.publishNotReady || pod.Ready && !pod.Terminating)
	if t == legacy {
		dropped := pod.Terminating && !spec.publishNotReady
		if dropped || !hasPort && !spec.portless {
			return endpointState{}
		}
	} else {
		state |= serving.when(pod.Ready) | terminating.when(pod.Terminating)
	}
	hostname := ""
	if pod.Subdomain.String() == s.name {
		hostname = pod.Hostname.String()
	}
	return endpointState{
		address:    ip.As16(),
		ports:      ports,
		place:      placeHash(pod.Node.String(), hostname),
		uid:        uidHash(string(object.UID)),
		conditions: state,
	}
}

// addressOf returns the address under which a pod is published in one API. It is not valid if there is none.
func (s *serviceSpec) addressOf(pod *podview.Pod, t endpointAPI) netip.Addr {
	family := t
	if t == legacy {
		family = s.families[0]
	}
	switch {
	case !slices.Contains(s.families, family):
		return netip.Addr{}
	case family == slicesV6:
		return pod.IPv6()
	default:
		return pod.IPv4()
	}
}

// portsOf returns the hash of the Service's ports as they resolve on a pod.
func (s *serviceSpec) portsOf(pod *podview.Pod) (sum uint32, hasPort bool) {
	sum, hasPort = s.numbered, s.hasNumbered
	for _, port := range s.named {
		if number, ok := pod.Ports.Find(port.targetName, port.protocol); ok {
			sum += portHash(port.name, port.protocol, port.appProtocol, number)
			hasPort = true
		}
	}
	return sum, hasPort
}

// entry returns the entry for a key. If there is none, the endpoint was as wanted, so the new entry starts from that.
func (w *inCluster) entry(s *service, key entryKey) *entry {
	if e := s.entries[key]; e != nil {
		return e
	}
	e := w.spare.take()
	e.service = s
	e.key = key
	e.subject = e
	e.id = (s.id ^ key.target) + uint64(key.api)
	e.seen = e.oneSeen[:0]
	e.steps = e.oneStep[:0]
	if pod := s.selectedPod(key.target); pod != nil {
		e.want = s.wants(pod, key.api)
		e.names = pod.Name
		if e.want.exists() && key.api != legacy {
			e.seen = append(e.seen, e.want)
		}
	}
	if s.entries == nil {
		s.entries = map[entryKey]*entry{}
	}
	s.entries[key] = e
	return e
}

// selectedPod returns nil if the Service does not select such a pod.
func (s *service) selectedPod(target uint64) *podview.Object {
	if s.group == nil {
		return nil
	}
	return s.group.pods[target]
}

// replace swaps one slice's rows for this target.
func (e *entry) replace(gone, come []endpoint, names string) {
	for _, row := range gone {
		if at := slices.Index(e.seen, row.endpointState); at >= 0 {
			e.seen = slices.Delete(e.seen, at, at+1)
		}
	}
	for _, row := range come {
		e.seen = append(e.seen, row.endpointState)
	}
	if e.names == "" {
		e.names = names
	}
}

func (w *inCluster) apis(spec *serviceSpec, apis []endpointAPI) []endpointAPI {
	apis = append(apis, spec.families...)
	if !w.config.SlicesOnly {
		apis = append(apis, legacy)
	}
	return apis
}

// replacePod puts a pod's new version, or nil, in a group, and compares what that changes for the group's Services.
func (w *inCluster) replacePod(g *group, key uint64, after *podview.Object, c change) {
	before := g.pods[key]
	changed := make([]*entry, 0, 8)
	for _, svc := range g.services {
		for _, t := range w.apis(svc.spec, make([]endpointAPI, 0, noAPI)) {
			if svc.wants(before, t) != svc.wants(after, t) {
				changed = append(changed, w.entry(svc, entryKey{key, t}))
			}
		}
	}
	if after == nil {
		delete(g.pods, key)
	} else {
		g.pods[key] = after
	}
	for _, e := range changed {
		w.recompare(e, c)
	}
}

// setSpec starts or changes the comparison of a Service. A nil spec ends it.
func (w *inCluster) setSpec(svc *service, spec *serviceSpec, c change) {
	oldGroup := svc.group
	if oldGroup != nil {
		w.compared--
		// Leaving last keeps the index from dropping a group that the new selector needs too.
		defer svc.namespace.leave(svc, oldGroup)
	}
	svc.spec = spec
	svc.group = nil
	if spec == nil {
		w.dropEntries(svc, c)
		return
	}
	w.compared++
	if oldGroup == nil {
		w.everCompared++
	}
	newGroup := svc.namespace.join(svc, spec.selector)
	w.rebuildEntries(svc, newGroup)
	svc.group = newGroup
	for _, e := range slices.SortedFunc(maps.Values(svc.entries), byID) {
		w.recompare(e, c)
	}
}

func (w *inCluster) dropEntries(svc *service, c change) {
	for _, e := range slices.SortedFunc(maps.Values(svc.entries), byID) {
		w.end(&e.difference, c, false)
		w.indexByNode(e, "")
	}
	svc.entries = nil
}

// rebuildEntries gives a Service an entry for every endpoint that it has, and for every pod of a group.
// The Service must have no group meanwhile, so that new entries start empty and are filled from the slices themselves.
func (w *inCluster) rebuildEntries(svc *service, selected *group) {
	for _, e := range svc.entries {
		e.seen = e.seen[:0]
	}
	for _, s := range inOrder(svc.slices) {
		for i, row := range s.rows {
			w.entry(svc, entryKey{row.key, s.api}).replace(nil, s.rows[i:i+1], s.names)
		}
	}
	for _, row := range svc.legacyOrEmpty().rows {
		w.entry(svc, entryKey{row.key, legacy})
	}
	apis := w.apis(svc.spec, nil)
	for key := range selected.pods {
		for _, t := range apis {
			w.entry(svc, entryKey{key, t})
		}
	}
}

// recompare compares an entry after a change, and drops it if the endpoint is now exactly as wanted.
func (w *inCluster) recompare(e *entry, c change) {
	svc, t := e.service, e.key.api
	pod := svc.group.pods[e.key.target]
	if pod != nil {
		e.names = pod.Name
	}
	want := svc.wants(pod, t)
	mayBeAbsent, node := false, ""
	if t == legacy {
		mayBeAbsent = e.readLegacy(want)
	} else if want.exists() && len(e.seen) == 0 && !svc.spec.publishNotReady && w.nodes != nil {
		// The controller drops a pod whose node is gone, but only at the Service's next sync. So it may be in or out.
		node = pod.Value.Node.String()
		mayBeAbsent = !w.nodes[node]
	}
	w.indexByNode(e, node)

	c.direction = directionOf(e.want, want)
	if t == legacy && c.origin == fromSource {
		c.origin = fromRules // only the slices give lag samples
	}
	now, have := compare(want, e.seen, mayBeAbsent)
	w.update(&e.difference, now, want.digest(), have.digest(), c)
	e.want, e.have = want, have

	// An entry for Endpoints keeps nothing that cannot be read from the object again.
	if now == consistent && (t == legacy || e.seesExactlyWhatIsWanted()) {
		w.release(e)
	}
}

// directionOf says whether a pod appeared or turned ready, or did the opposite.
func directionOf(before, after endpointState) direction {
	wasReady, isReady := before.conditions&ready != 0, after.conditions&ready != 0
	switch {
	case !before.exists() && after.exists(), !wasReady && isReady:
		return addition
	case before.exists() && !after.exists(), wasReady && !isReady:
		return removal
	default:
		return anyDirection
	}
}

func (e *entry) seesExactlyWhatIsWanted() bool {
	if len(e.seen) == 0 {
		return !e.want.exists()
	}
	return len(e.seen) == 1 && e.seen[0] == e.want
}

func (w *inCluster) release(e *entry) {
	svc := e.service
	delete(svc.entries, e.key)
	if len(svc.entries) == 0 {
		svc.entries = nil // an empty map would keep its memory
	}
	w.spare.keep(e)
}

// readLegacy fills seen from the Endpoints object. It reports whether the controller truncated
// that object, which then need only hold some of the pods.
func (e *entry) readLegacy(want endpointState) (truncated bool) {
	object := e.service.legacyOrEmpty()
	e.seen = e.seen[:0]
	for _, row := range object.find(e.key.target) {
		if object.truncated && want.exists() {
			row.ports = want.ports // the cut can fall between an address's subsets
		}
		e.seen = append(e.seen, row.endpointState)
	}
	if e.names == "" {
		e.names = object.names
	}
	return object.truncated
}

// compare returns the kind of difference between an endpoint and its copies, and a copy that is wrong if any is.
func compare(want endpointState, seen []endpointState, optional bool) (kind, endpointState) {
	switch {
	case len(seen) == 0 && want.exists() && !optional:
		return missing, endpointState{}
	case len(seen) == 0:
		return consistent, endpointState{}
	case !want.exists():
		return extra, seen[0]
	}
	for _, have := range seen {
		if !have.satisfies(want) {
			return mismatched, have
		}
	}
	return consistent, want
}

// indexByNode notes that an entry must be compared again when a node comes or goes. An empty node takes that back.
func (w *inCluster) indexByNode(e *entry, node string) {
	if e.node == node {
		return
	}
	delete(w.unpublished[e.node], e)
	if len(w.unpublished[e.node]) == 0 {
		delete(w.unpublished, e.node)
	}
	e.node = node
	if node == "" {
		return
	}
	if w.unpublished[node] == nil {
		w.unpublished[node] = map[*entry]struct{}{}
	}
	w.unpublished[node][e] = struct{}{}
}

func (e *entry) describe() (object, detail string) {
	object = fmt.Sprintf("%s/%s: %s", e.service.namespace.name, e.service.name, nameOf(e.names, e.key.target))
	switch e.kind {
	case missing:
		return object, fmt.Sprintf("%s lack %s", e.key.api, e.want.ip())
	case extra:
		return object, fmt.Sprintf("%s hold %s", e.key.api, e.have.ip())
	default:
		return object, fmt.Sprintf("in %s %s", e.key.api, e.have.describeDifference(e.want))
	}
}
