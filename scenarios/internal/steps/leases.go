package steps

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
	"github.com/plimsoll/plimsoll/scenarios/internal/leasefleet"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// Leases is the `leases` step.
type Leases struct {
	leasefleet.Spec
	// A claim is nil if the step does not hold, or does not abandon.
	holdClaim, abandonClaim *claims.Claim
}

// Check implements [Kind].
func (l *Leases) Check(c *Check) (string, Action) {
	l.Namespace = c.namespace(l.Namespace)
	c.Fail(c.At, l.Validate())
	if l.Count > 0 {
		l.holdClaim = c.Claim(reports.LoadClaim, fmt.Sprintf("renew %d leases", l.Count))
	}
	if l.Abandon > 0 {
		l.abandonClaim = c.Claim(reports.FaultClaim, fmt.Sprintf("abandon %d leases", l.Abandon))
	}
	return l.String(), l
}

// Do implements [Action].
func (l *Leases) Do(ctx context.Context, r *Run) error {
	fleet, err := stateOf[leaseFleets](r).fleetFor(r)
	if err != nil {
		return err
	}
	progress, err := fleet.Apply(ctx, l.Spec)
	if err != nil {
		return err
	}
	r.after(UntilTeardown, func() { l.settleAbandonClaim(r, progress) })
	r.after(UntilEnd, func() {
		fleet.Close()
		l.settleHoldClaim(r, progress)
	})
	return nil
}

// settleAbandonClaim is called when the measurements have been gathered. A later abandon would have tested nothing.
func (l *Leases) settleAbandonClaim(r *Run, progress *leasefleet.Progress) {
	if progress.Abandoned() == 0 {
		r.Evidence.Miss(l.abandonClaim, "the abandon never happened: the measurements ended before its time, or the leases had been deleted")
		return
	}
	r.Evidence.Meet(l.abandonClaim)
}

func (l *Leases) settleHoldClaim(r *Run, progress *leasefleet.Progress) {
	if err := progress.Shortfall(apiServerOutages(r)); err != nil {
		r.Evidence.Miss(l.holdClaim, err.Error())
		return
	}
	r.Evidence.Meet(l.holdClaim)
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
