package steps

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/plimsoll/plimsoll/scenarios/internal/leasefleet"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// Leases is the `leases` step.
type Leases struct{ leasefleet.Spec }

// Check implements [Kind].
func (l *Leases) Check(c *Check) (string, Action) {
	l.Namespace = c.namespace(l.Namespace)
	c.Fail(c.At, l.Validate())
	return l.String(), l
}

// Do implements [Action].
func (l *Leases) Do(ctx context.Context, r *Run) error {
	leases := &objects.Resource{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease", Plural: "leases", Namespaced: true}
	fleets := stateOf[map[*Connection]*leasefleet.Fleet](r)
	if *fleets == nil {
		*fleets = map[*Connection]*leasefleet.Fleet{}
	}
	if (*fleets)[r.Site] == nil {
		register := r.Ledger.Register(r.Name, !r.Disposable)
		fleet, err := leasefleet.New(r.Cluster.Config(), leasefleet.Options{
			Labels:   map[string]string{objects.RunLabel: r.ID},
			Creating: func(namespace, name string) error { return register.Claim(leases, namespace, name) },
			Created: func(lease *coordinationv1.Lease) {
				register.Settle(lease.Namespace, lease.Name, lease.UID)
				r.Wrote(leases, &lease.ObjectMeta)
			},
		})
		if err != nil {
			return err
		}
		(*fleets)[r.Site] = fleet
		r.after(UntilEnd, fleet.Close)
	}
	return (*fleets)[r.Site].Apply(ctx, l.Spec)
}
