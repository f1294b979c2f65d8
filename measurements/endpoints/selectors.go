package endpoints

import (
	"slices"

	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// idleShapes is how many shapes an index may hold before it drops those that fall out of use.
const idleShapes = 16

// selectorIndex matches one namespace's pods and Services without trying each against each.
// Selectors with the same keys have one shape, and a shape groups the pods by their values for those keys.
type selectorIndex struct {
	pods map[uint64]*podview.Object
	// shapes are filed under their first key.
	shapes     map[string][]*shape
	shapeCount int
}

type shape struct {
	keys     []string
	groups   map[uint64]*group
	services int
}

// group is the pods that one selector matches, and the Services that have that selector.
type group struct {
	shape    *shape
	values   uint64
	pods     map[uint64]*podview.Object
	services []*service
}

// groupOf returns the group that a label set falls in, or nil if it lacks a key.
func (s *shape) groupOf(labels podview.Labels) *group {
	var values uint64
	found := 0
	for key, value := range labels.All() {
		if key == s.keys[found] {
			values = mix(values, hash(value))
			if found++; found == len(s.keys) {
				break
			}
		}
	}
	if found < len(s.keys) {
		return nil
	}
	g := s.groups[values]
	if g == nil {
		g = &group{shape: s, values: values, pods: map[uint64]*podview.Object{}}
		s.groups[values] = g
	}
	return g
}

func (g *group) dropIfEmpty() {
	if len(g.pods) == 0 && len(g.services) == 0 {
		delete(g.shape.groups, g.values)
	}
}

// appendGroups adds the groups that a pod falls in.
func (x *selectorIndex) appendGroups(groups []*group, pod *podview.Object) []*group {
	if pod == nil || x.shapeCount == 0 {
		return groups
	}
	for key := range pod.Value.Labels.All() {
		for _, s := range x.shapes[key] {
			if g := s.groupOf(pod.Value.Labels); g != nil {
				groups = append(groups, g)
			}
		}
	}
	return groups
}

// join files a Service under its selector, which must not be empty.
func (x *selectorIndex) join(svc *service, selector podview.Labels) *group {
	var keys []string
	for key := range selector.All() {
		keys = append(keys, key)
	}
	at := slices.IndexFunc(x.shapes[keys[0]], func(s *shape) bool { return slices.Equal(s.keys, keys) })
	if at < 0 {
		s := &shape{keys: keys, groups: map[uint64]*group{}}
		for key, pod := range x.pods {
			if g := s.groupOf(pod.Value.Labels); g != nil {
				g.pods[key] = pod
			}
		}
		at = len(x.shapes[keys[0]])
		x.shapes[keys[0]] = append(x.shapes[keys[0]], s)
		x.shapeCount++
	}
	g := x.shapes[keys[0]][at].groupOf(selector)
	g.services = append(g.services, svc)
	g.shape.services++
	return g
}

func (x *selectorIndex) leave(svc *service, g *group) {
	at := slices.Index(g.services, svc)
	g.services = slices.Delete(g.services, at, at+1)
	g.dropIfEmpty()
	if g.shape.services--; g.shape.services > 0 || x.shapeCount <= idleShapes {
		return
	}
	first := g.shape.keys[0]
	x.shapes[first] = slices.DeleteFunc(x.shapes[first], func(s *shape) bool { return s == g.shape })
	if len(x.shapes[first]) == 0 {
		delete(x.shapes, first)
	}
	x.shapeCount--
}
