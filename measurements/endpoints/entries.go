package endpoints

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

type entryKey struct {
	target uint64
	track  track
}

// entry is one pod on one track of one Service, while it is out of line.
type entry struct {
	difference
	service *service
	key     entryKey
	// seen is what the slices hold. An endpoint can be in two at once.
	seen []facts
	// names holds the target's name among its lines.
	names string
	// want and have are as of the last judgement.
	want, have facts
	// node is where the entry is filed in within.unpublished.
	node string
	// Most entries live for one step and one copy, and so need no allocation beyond their own.
	oneSeen [1]facts
	oneStep [1]step
}

func byID(a, b *entry) int { return cmp.Compare(a.id, b.id) }

// spareEntries are used again, as each change of a pod needs some for a moment.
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

// wants is the endpoint that the controllers make of a pod that the Service selects.
func (s *service) wants(object *podview.Object, t track) facts {
	if object == nil {
		return facts{}
	}
	pod, spec, family := &object.Value, s.spec, t
	if t == legacy {
		family = spec.families[0]
	}
	ip := pod.IPv4()
	if family == slicesV6 {
		ip = pod.IPv6()
	}
	if !ip.IsValid() || !slices.Contains(spec.families, family) {
		return facts{}
	}
	hostname := ""
	if pod.Subdomain.String() == s.name {
		hostname = pod.Hostname.String()
	}
	f := facts{address: ip.As16(), ports: spec.numbered, place: placePrint(pod.Node.String(), hostname), uid: uidPrint(string(object.UID))}
	hasPort := spec.hasNumbered
	for _, port := range spec.named {
		if number, ok := pod.Ports.Find(port.targetName, port.protocol); ok {
			f.ports += portPrint(port.name, port.protocol, port.appProtocol, number)
			hasPort = true
		}
	}
	f.conditions = present | ready.when(spec.publishNotReady || pod.Ready && !pod.Terminating)
	if t != legacy {
		f.conditions |= serving.when(pod.Ready) | terminating.when(pod.Terminating)
	} else if pod.Terminating && !spec.publishNotReady || !hasPort && !spec.portless {
		return facts{}
	}
	return f
}

// entry returns the entry for a key. One that does not exist was in line, so it starts from what is wanted.
func (w *within) entry(s *service, key entryKey) *entry {
	if e := s.entries[key]; e != nil {
		return e
	}
	e := w.spare.take()
	e.service, e.key = s, key
	e.subject, e.id = e, s.id^key.target+uint64(key.track)
	e.seen, e.steps = e.oneSeen[:0], e.oneStep[:0]
	if s.group != nil {
		if pod := s.group.pods[key.target]; pod != nil {
			if e.want, e.names = s.wants(pod, key.track), pod.Name; e.want.exists() && key.track != legacy {
				e.seen = append(e.seen, e.want)
			}
		}
	}
	if s.entries == nil {
		s.entries = map[entryKey]*entry{}
	}
	s.entries[key] = e
	return e
}

// replace swaps one slice's rows for this target.
func (e *entry) replace(gone, come []endpoint, names string) {
	for _, row := range gone {
		if at := slices.Index(e.seen, row.facts); at >= 0 {
			e.seen = slices.Delete(e.seen, at, at+1)
		}
	}
	for _, row := range come {
		e.seen = append(e.seen, row.facts)
	}
	if e.names == "" {
		e.names = names
	}
}

func (w *within) tracks(spec *serviceSpec, tracks []track) []track {
	tracks = append(tracks, spec.families...)
	if !w.config.SlicesOnly {
		tracks = append(tracks, legacy)
	}
	return tracks
}

// replacePod puts a pod's new version, or nil, in a group, and judges what that changes for the group's Services.
func (w *within) replacePod(g *group, key uint64, after *podview.Object, c change) {
	before := g.pods[key]
	changed := make([]*entry, 0, 8)
	for _, svc := range g.services {
		for _, t := range w.tracks(svc.spec, make([]track, 0, noTrack)) {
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
		w.judge(e, c)
	}
}

// respecify starts, changes or, with a nil spec, ends the comparison of a Service.
func (w *within) respecify(svc *service, spec *serviceSpec, c change) {
	old := svc.group
	if old != nil {
		w.compared--
		defer svc.namespace.leave(svc, old)
	}
	svc.spec, svc.group = spec, nil
	if spec == nil {
		for _, e := range slices.SortedFunc(maps.Values(svc.entries), byID) {
			w.end(&e.difference, c, false)
			w.fileUnder(e, "")
		}
		svc.entries = nil
		return
	}
	w.compared++
	if old == nil {
		w.everCompared++
	}

	// While there is no group, new entries start empty, and are filled from the objects themselves.
	g := svc.namespace.join(svc, spec.selector)
	for _, e := range svc.entries {
		e.seen = e.seen[:0]
	}
	for _, s := range inOrder(svc.slices) {
		for i, row := range s.rows {
			w.entry(svc, entryKey{row.key, s.track}).replace(nil, s.rows[i:i+1], s.names)
		}
	}
	for _, row := range svc.legacyOrEmpty().rows {
		w.entry(svc, entryKey{row.key, legacy})
	}
	tracks := w.tracks(spec, nil)
	for key := range g.pods {
		for _, t := range tracks {
			w.entry(svc, entryKey{key, t})
		}
	}
	svc.group = g
	for _, e := range slices.SortedFunc(maps.Values(svc.entries), byID) {
		w.judge(e, c)
	}
}

// judge compares an entry after a change, and drops it if it is back in line.
func (w *within) judge(e *entry, c change) {
	svc, t := e.service, e.key.track
	pod := svc.group.pods[e.key.target]
	want, optional, node := svc.wants(pod, t), false, ""
	if pod != nil {
		e.names = pod.Name
	}
	if t == legacy {
		optional = e.readLegacy(want)
	} else if want.exists() && len(e.seen) == 0 && !svc.spec.publishNotReady && w.nodes != nil {
		// The controller drops a pod whose node is gone, but only at the Service's next sync. So it may be in or out.
		node = pod.Value.Node.String()
		optional = !w.nodes[node]
	}
	w.fileUnder(e, node)

	now, have := compare(want, e.seen, optional)
	switch {
	case !e.want.exists() && want.exists() || want.conditions&^e.want.conditions&ready != 0:
		c.direction = addition
	case e.want.exists() && !want.exists() || e.want.conditions&^want.conditions&ready != 0:
		c.direction = removal
	}
	if t == legacy && c.origin == fromSource {
		c.origin = fromRules // lag is that of the slices
	}
	w.update(&e.difference, now, want.digest(), have.digest(), c)
	e.want, e.have = want, have

	if now == consistent && (t == legacy || len(e.seen) == 0 && !want.exists() || len(e.seen) == 1 && e.seen[0] == want) {
		if delete(svc.entries, e.key); len(svc.entries) == 0 {
			svc.entries = nil
		}
		w.spare.keep(e)
	}
}

// readLegacy fills seen from the Endpoints object, and reports whether that was cut short, so that it need only be a subset.
func (e *entry) readLegacy(want facts) (truncated bool) {
	object := e.service.legacyOrEmpty()
	e.seen = e.seen[:0]
	for _, row := range object.find(e.key.target) {
		if object.truncated && want.exists() {
			row.ports = want.ports // the cut can fall between an address's subsets
		}
		e.seen = append(e.seen, row.facts)
	}
	if e.names == "" {
		e.names = object.names
	}
	return object.truncated
}

// compare returns how the copies stand, and one that is wrong if any is.
func compare(want facts, seen []facts, optional bool) (kind, facts) {
	switch {
	case len(seen) == 0 && want.exists() && !optional:
		return missing, facts{}
	case len(seen) == 0:
		return consistent, facts{}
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

func (w *within) fileUnder(e *entry, node string) {
	if e.node == node {
		return
	}
	if delete(w.unpublished[e.node], e); len(w.unpublished[e.node]) == 0 {
		delete(w.unpublished, e.node)
	}
	if e.node = node; node == "" {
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
		return object, fmt.Sprintf("%s lack %s", e.key.track, e.want.ip())
	case extra:
		return object, fmt.Sprintf("%s hold %s", e.key.track, e.have.ip())
	default:
		return object, fmt.Sprintf("in %s %s", e.key.track, e.have.contrast(e.want))
	}
}
