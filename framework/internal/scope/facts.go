package scope

import (
	"sync"
	"sync/atomic"
)

// Facts is what a run has learnt about one cluster, for all of its measurements. It is safe for concurrent use.
type Facts struct {
	// The keys of both maps are strings, and the values mean nothing.
	namespaces, writtenKinds sync.Map
	allNamespacesExist       atomic.Bool
}

// AddNamespace notes that a namespace exists. It still counts after it has been deleted.
func (f *Facts) AddNamespace(name string) { add(&f.namespaces, name) }

// AssumeNamespaces is for a fake cluster, whose objects need no Namespace.
func (f *Facts) AssumeNamespaces() { f.allNamespacesExist.Store(true) }

// HadNamespace reports whether a namespace is known to have existed at some time in the run.
func (f *Facts) HadNamespace(name string) bool {
	_, known := f.namespaces.Load(name)
	return known || f.allNamespacesExist.Load()
}

// AddWrittenKind notes that the run has created or changed an object of a kind.
func (f *Facts) AddWrittenKind(kind string) { add(&f.writtenKinds, kind) }

// WroteKind reports whether the run has created or changed an object of a kind.
func (f *Facts) WroteKind(kind string) bool {
	_, wrote := f.writtenKinds.Load(kind)
	return wrote
}

// add is called for each of the run's writes, and allocates only for a new key.
func add(set *sync.Map, key string) {
	if _, known := set.Load(key); !known {
		set.Store(key, nil)
	}
}
