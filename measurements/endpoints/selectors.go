package endpoints

import (
	"slices"

	"github.com/plimsoll/plimsoll/measurements/internal/podview"
)

// maxIdleKeySets is how many key sets an index may hold before it drops those that fall out of use.
const maxIdleKeySets = 16

// selectorIndex matches one namespace's pods and Services without trying each against each.
// Selectors with the same keys share one key set, which groups the pods by their values for those keys.
type selectorIndex struct {
	pods map[uint64]*podview.Object
	// keySets are filed under their first key.
	keySets     map[string][]*keySet
	keySetCount int
}

// keySet is the sorted label keys of one or more selectors.
type keySet struct {
	keys     []string
	groups   map[uint64]*group
	services int
}

// group is the pods that one selector matches, and the Services that have that selector.
type group struct {
	keySet   *keySet
	values   uint64
	pods     map[uint64]*podview.Object
	services []*service
}

// groupOf returns the group that a label set falls in, or nil if it lacks a key.
func (s *keySet) groupOf(labels podview.Labels) *group {
	var values uint64
	found := 0
	for key, value := range labels.All() {
		if key == s.keys[found] {
			values = mix(values, hash(value))
			found++
			if found == len(s.keys) {
				break
			}
		}
	}
	if found < len(s.keys) {
		return nil
	}
	g := s.groups[values]
	if g == nil {
		g = &group{keySet: s, values: values, pods: map[uint64]*podview.Object{}}
		s.groups[values] = g
	}
	return g
}

func (g *group) dropIfEmpty() {
	if len(g.pods) == 0 && len(g.services) == 0 {
		delete(g.keySet.groups, g.values)
	}
}

// appendGroups adds the groups that a pod falls in.
func (x *selectorIndex) appendGroups(groups []*group, pod *podview.Object) []*group {
	if pod == nil || x.keySetCount == 0 {
		return groups
	}
	for key := range pod.Value.Labels.All() {
		for _, s := range x.keySets[key] {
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
	at := slices.IndexFunc(x.keySets[keys[0]], func(s *keySet) bool { return slices.Equal(s.keys, keys) })
	if at < 0 {
		s := &keySet{keys: keys, groups: map[uint64]*group{}}
		for key, pod := range x.pods {
			if g := s.groupOf(pod.Value.Labels); g != nil {
				g.pods[key] = pod
			}
		}
		at = len(x.keySets[keys[0]])
		x.keySets[keys[0]] = append(x.keySets[keys[0]], s)
		x.keySetCount++
	}
	g := x.keySets[keys[0]][at].groupOf(selector)
	g.services = append(g.services, svc)
	g.keySet.services++
	return g
}

func (x *selectorIndex) leave(svc *service, g *group) {
	at := slices.Index(g.services, svc)
	g.services = slices.Delete(g.services, at, at+1)
	g.dropIfEmpty()
	g.keySet.services--
	if g.keySet.services > 0 || x.keySetCount <= maxIdleKeySets {
		return
	}
	first := g.keySet.keys[0]
	x.keySets[first] = slices.DeleteFunc(x.keySets[first], func(s *keySet) bool { return s == g.keySet })
	if len(x.keySets[first]) == 0 {
		delete(x.keySets, first)
	}
	x.keySetCount--
}
