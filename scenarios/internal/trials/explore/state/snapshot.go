package state

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// Observation is what a run has done to its cluster, up to some moment.
type Observation struct {
	// Changes are in order. They leave out housekeeping.
	Changes []clusters.Change
	// Objects has each changed object that exists now, and Initial each that existed before the run, as it was then.
	Objects, Initial map[clusters.ObjectRef]json.RawMessage
	// Written has the objects that the process has written.
	Written map[types.UID]bool
	// Nodes has the names of the cluster's nodes.
	Nodes map[string]bool
}

// Compact puts a digest in place of the schemas of a definition. Those may fill a megabyte, which every snapshot would read again.
func Compact(ref clusters.ObjectRef, data json.RawMessage) json.RawMessage {
	var object struct {
		Metadata json.RawMessage            `json:"metadata"`
		Spec     map[string]json.RawMessage `json:"spec"`
		Status   json.RawMessage            `json:"status"`
	}
	if ref.Kind != "CustomResourceDefinition" || json.Unmarshal(data, &object) != nil || object.Spec == nil {
		return data
	}
	object.Spec["versions"] = fmt.Appendf(nil, `"(digest %x)"`, crc32.ChecksumIEEE(object.Spec["versions"]))
	compact, _ := json.Marshal(object) // all its parts were valid
	return compact
}

// isDerived reports whether Kubernetes keeps the object in step with another one.
// Which of those come and go depends on timing alone, and their owner's status says how they ended up.
func isDerived(change clusters.Change) bool {
	switch change.Group + "/" + change.Kind {
	case "/Endpoints", "discovery.k8s.io/EndpointSlice", "networking.k8s.io/IPAddress", "/Node", "/PersistentVolume":
		return true
	case "/ConfigMap":
		return change.Name == "kube-root-ca.crt"
	case "/ServiceAccount":
		return change.Name == "default"
	}
	owner := metav1.GetControllerOfNoCopy(&change.Meta)
	return owner != nil && (owner.APIVersion == "apps/v1" || owner.APIVersion == "batch/v1" || owner.Kind == "Pod")
}

// key names the same objects in every run. Objects with random names share one, if they have the same owner.
type key struct{ group, kind, namespace, name, owner string }

func (k key) compare(other key) int {
	return cmp.Or(cmp.Compare(k.kind, other.kind), cmp.Compare(k.group, other.group), cmp.Compare(k.namespace, other.namespace),
		cmp.Compare(k.name, other.name), cmp.Compare(k.owner, other.owner))
}

func (k key) withoutOwner() key {
	k.owner = ""
	return k
}

// objects are those that share a key.
type objects struct {
	count  int
	fields fields
}

// history counts how often objects were created and deleted.
type history struct{ created, deleted int }

// Snapshot is an [Observation] in terms that are the same in every run.
type Snapshot struct {
	// current and initial have the objects that the run changed: as they are now, and as they were before the run.
	current, initial map[key]objects
	// The keys of these have no owner.
	histories        map[key]history
	derived, written map[key]bool
	// names has the real name of one object of each key.
	names map[key]string
}

// Snapshot reads an observation.
func (n Names) Snapshot(o Observation) *Snapshot {
	s := &Snapshot{
		current: map[key]objects{}, initial: map[key]objects{}, histories: map[key]history{},
		derived: map[key]bool{}, written: map[key]bool{}, names: map[key]string{},
	}
	last := map[clusters.ObjectRef]clusters.Change{}
	garbage := bornGarbage(o.Changes)
	for _, change := range o.Changes {
		last[change.ObjectRef] = change
		if garbage[change.Meta.UID] {
			change.Type = clusters.Updated // which no history counts
		}
		s.count(n.keyOf(change).withoutOwner(), change, o.Written)
	}
	masks := n.newMasks(o)
	for ref, change := range last {
		k := n.keyOf(change)
		if data, exists := o.Objects[ref]; exists {
			s.current[k] = s.current[k].with(masks, ref, data)
			s.names[k] = max(s.names[k], ref.Name)
		}
		if data, existed := o.Initial[ref]; existed {
			s.initial[k] = s.initial[k].with(masks, ref, data)
		}
	}
	return s
}

// bornGarbage returns the objects whose owners were all gone when they were created. Any controller with a cache may make some,
// and leaves them to the garbage collector. One that stays is still a difference in the state.
func bornGarbage(changes []clusters.Change) map[types.UID]bool {
	gone, garbage := map[types.UID]bool{}, map[types.UID]bool{}
	isAlive := func(owner metav1.OwnerReference) bool { return !gone[owner.UID] }
	for _, change := range changes {
		owners := change.Meta.OwnerReferences
		switch {
		case change.Type == clusters.Deleted:
			gone[change.Meta.UID] = true
		case change.Type == clusters.Created && len(owners) > 0 && !slices.ContainsFunc(owners, isAlive):
			garbage[change.Meta.UID] = true
		}
	}
	return garbage
}

func (s *Snapshot) count(k key, change clusters.Change, written map[types.UID]bool) {
	h := s.histories[k]
	switch change.Type {
	case clusters.Created:
		h.created++
	case clusters.Deleted:
		h.deleted++
	}
	s.histories[k] = h
	s.written[k] = s.written[k] || written[change.Meta.UID]
	s.derived[k] = s.derived[k] || isDerived(change)
	if change.Type == clusters.Created || s.names[k] == "" {
		s.names[k] = change.Name
	}
}

func (n Names) keyOf(change clusters.Change) key {
	k := key{
		group: change.Group, kind: change.Kind,
		namespace: n.Pattern(change.Namespace, ""), name: n.Pattern(change.Name, change.Meta.GenerateName),
	}
	owners := change.Meta.OwnerReferences
	if strings.Contains(k.name, wildcard) && len(owners) > 0 {
		owner := cmp.Or(metav1.GetControllerOfNoCopy(&change.Meta), &owners[0])
		k.owner = owner.Kind + " " + n.Pattern(owner.Name, "")
	}
	return k
}

// with adds an object.
func (o objects) with(m masks, ref clusters.ObjectRef, data json.RawMessage) objects {
	if o.fields == nil {
		o.fields = fields{}
	}
	o.count++
	o.fields.addObject(m, ref, data)
	return o
}

// objectsOf returns the objects of a key. If the run never changed them, they are as they were before any run.
func (s *Snapshot) objectsOf(k key, initial map[key]objects) objects {
	if _, changed := s.histories[k.withoutOwner()]; changed {
		return s.current[k]
	}
	return initial[k]
}
