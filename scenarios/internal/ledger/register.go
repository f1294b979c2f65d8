package ledger

import (
	"hash/maphash"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

type claimKey struct{ cluster, object string }

// register is the ledger's record of the objects on one cluster.
type register struct {
	*Ledger
	cluster string
	// lasting is false for a cluster that ends with the run, whose objects no other process has to find.
	lasting bool
}

// Register returns the record of the objects on a cluster, or nil if the ledger is from a release that kept none.
func (l *Ledger) Register(cluster string, lasting bool) objects.Register {
	if !l.run.Registers {
		return nil
	}
	return register{l, cluster, lasting}
}

func (r register) Claim(kind *objects.Resource, namespace, name string) error {
	if err := r.Creating(r.cluster, kind, namespace); err != nil {
		return err
	}
	return r.note(entry{On: r.cluster, Claim: namespace + "/" + name})
}

func (r register) Settle(namespace, name string, uid types.UID) {
	_ = r.note(entry{On: r.cluster, Settled: namespace + "/" + name, UID: uid}) // the claim stands for it, and the next one fails
}

func (r register) note(e entry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lasting {
		return r.record(e)
	}
	r.apply(e)
	return nil
}

func (r register) Lookup(object *objects.Meta) (created, claimed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, created = r.created[maphash.Comparable(r.seed, object.UID)]
	return created, r.claims[claimKey{r.cluster, object.Namespace + "/" + object.Name}] > 0
}

func (r register) Sharing(kind *objects.Resource) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record(entry{On: r.cluster, Scope: &sweep.Scope{Resource: *kind, Shared: true}})
}

func (l *Ledger) settle(e entry) {
	key := claimKey{e.On, e.Settled}
	if l.claims[key]--; l.claims[key] <= 0 {
		delete(l.claims, key)
	}
	if e.UID != "" {
		l.created[maphash.Comparable(l.seed, e.UID)] = struct{}{}
	}
}
