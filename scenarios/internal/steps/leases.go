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
	fleet, err := stateOf[leaseFleets](r).fleetFor(r)
	if err != nil {
		return err
	}
	return fleet.Apply(ctx, l.Spec)
}

// leaseFleets holds a fleet for each cluster on which a leases step has run.
type leaseFleets struct{ byCluster map[string]*leasefleet.Fleet }

// fleetFor returns the fleet of the step's cluster. A new fleet renews its leases until the run ends.
func (f *leaseFleets) fleetFor(r *Run) (*leasefleet.Fleet, error) {
	if fleet := f.byCluster[r.Name]; fleet != nil {
		return fleet, nil
	}
	leases := &objects.Resource{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease", Plural: "leases", Namespaced: true}
	register := r.Ledger.Register(r.Name, !r.Disposable)
	fleet, err := leasefleet.New(r.Cluster.Config(), leasefleet.Options{
		Labels:   map[string]string{objects.RunLabel: r.ID},
		Creating: func(namespace, name string) error { return register.BeginCreate(leases, namespace, name) },
		Refused:  func(namespace, name string) { register.EndCreate(namespace, name, "") },
		Created: func(lease *coordinationv1.Lease) {
			register.EndCreate(lease.Namespace, lease.Name, lease.UID)
			r.Wrote(leases, &lease.ObjectMeta)
		},
	})
	if err != nil {
		return nil, err
	}
	if f.byCluster == nil {
		f.byCluster = map[string]*leasefleet.Fleet{}
	}
	f.byCluster[r.Name] = fleet
	r.after(UntilEnd, fleet.Close)
	return fleet, nil
}
