package hub

import (
	"iter"
	"maps"
	"slices"
)

type objectName struct{ namespace, name string }

// storedObject is the current state of an object. To save memory, its UID and resourceVersion are kept as fingerprints.
type storedObject struct {
	uid, version uint64
	value        any
}

// store holds a stream's objects, by namespace and name. A large run spends much of its memory here.
type store map[string]map[string]storedObject

func (s store) get(name objectName) (storedObject, bool) {
	object, ok := s[name.namespace][name.name]
	return object, ok
}

func (s store) set(name objectName, object storedObject) {
	names := s[name.namespace]
	if names == nil {
		names = map[string]storedObject{}
		s[name.namespace] = names
	}
	names[name.name] = object
}

func (s store) remove(name objectName) {
	names := s[name.namespace]
	delete(names, name.name)
	if len(names) == 0 {
		delete(s, name.namespace)
	}
}

// sorted yields the objects in a fixed order, so that the journal does not depend on the order of a map.
// The caller may remove the object that it has just been given.
func (s store) sorted() iter.Seq2[objectName, storedObject] {
	return func(yield func(objectName, storedObject) bool) {
		for _, namespace := range slices.Sorted(maps.Keys(s)) {
			names := s[namespace]
			for _, name := range slices.Sorted(maps.Keys(names)) {
				if !yield(objectName{namespace, name}, names[name]) {
					return
				}
			}
		}
	}
}
