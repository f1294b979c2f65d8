package hub

import (
	"iter"
	"maps"
	"slices"
)

type objectName struct{ namespace, name string }

// entry is an object's current version. Its UID and resourceVersion are kept as fingerprints.
type entry struct {
	uid, print uint64
	value      any
}

// holdings are a stream's objects, by namespace and name. A large run spends much of its memory here.
type holdings map[string]map[string]entry

func (h holdings) get(name objectName) (entry, bool) {
	e, ok := h[name.namespace][name.name]
	return e, ok
}

func (h holdings) set(name objectName, e entry) {
	names := h[name.namespace]
	if names == nil {
		names = map[string]entry{}
		h[name.namespace] = names
	}
	names[name.name] = e
}

func (h holdings) remove(name objectName) {
	names := h[name.namespace]
	if delete(names, name.name); len(names) == 0 {
		delete(h, name.namespace)
	}
}

// sorted keeps the order of a map out of the journal. The object at hand may be removed.
func (h holdings) sorted() iter.Seq2[objectName, entry] {
	return func(yield func(objectName, entry) bool) {
		for _, namespace := range slices.Sorted(maps.Keys(h)) {
			names := h[namespace]
			for _, name := range slices.Sorted(maps.Keys(names)) {
				if !yield(objectName{namespace, name}, names[name]) {
					return
				}
			}
		}
	}
}
