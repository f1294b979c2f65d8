package ledger

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

// register implements [objects.Register] for one cluster.
type register struct {
	ledger  *Ledger
	cluster string
	// durable is false for a cluster that ends with the run. No other process has to find the objects of such a cluster.
	durable bool
}

// Register returns the record of the objects on a cluster, or nil if the ledger is from a release that kept none.
// Unless durable is set, single objects are recorded in memory only.
func (l *Ledger) Register(cluster string, durable bool) objects.Register {
	if !l.run.ListsObjects {
		return nil
	}
	return register{l, cluster, durable}
}

func (r register) BeginCreate(kind *objects.Resource, namespace, name string) error {
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	firstInScope := r.inventory().scopesByKey[keyOf(kind, namespace)] == nil
	if firstInScope {
		scope := &sweep.Scope{Resource: *kind, Namespace: namespace}
		if err := r.ledger.recordLocked(entry{On: r.cluster, Scope: scope}); err != nil {
			return err
		}
	}
	return r.recordCreate(entry{On: r.cluster, CreateBegun: namespace + "/" + name})
}

func (r register) EndCreate(namespace, name string, uid types.UID) {
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	// If this fails, the create stays pending, so that clean-up still finds the object. The next create reports the failure.
	_ = r.recordCreate(entry{On: r.cluster, CreateEnded: namespace + "/" + name, UID: uid})
}

func (r register) Lookup(object *objects.Meta) (created, pending bool) {
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	inventory := r.inventory()
	return inventory.hasCreated(object.UID), inventory.pending[object.Namespace+"/"+object.Name] > 0
}

func (r register) MadeByProcess(uid types.UID) bool {
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	return r.inventory().isByProcess(uid)
}

func (r register) RecordSharing(kind *objects.Resource) error {
	return r.ledger.record(entry{On: r.cluster, Scope: &sweep.Scope{Resource: *kind, Shared: true}})
}

func (r register) Activity() objects.Activity {
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	return r.inventory().activity()
}

// inventory needs the ledger's mutex to be held.
func (r register) inventory() *inventory { return r.ledger.inventoryOf(r.cluster) }

// recordCreate needs the ledger's mutex to be held.
func (r register) recordCreate(e entry) error {
	if r.durable {
		return r.ledger.recordLocked(e)
	}
	r.ledger.apply(e)
	return nil
}
