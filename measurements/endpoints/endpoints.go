// Package endpoints checks that endpoints follow what they stand for.
//
// Within a cluster it compares pods with EndpointSlices and legacy Endpoints. Across clusters
// it compares tenants' Endpoints with their copies on a host. Either way a difference is
// ordinary lag until it outlasts a grace period, and a violation from then on, even if it heals.
//
// The code uses these terms for both modes:
//
//   - The source is the pods, or a tenant's Endpoints. The copy is what must follow the source:
//     the slices and Endpoints, or the host's Endpoints.
//   - A comparison holds one source against one copy. There is one within a cluster, and one for each tenant.
//   - A difference is open while one object's copy disagrees with its source.
//   - An episode is a difference that may have outlasted the grace. A gather counts it as a violation
//     if the watches were healthy for long enough to prove that.
package endpoints

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

const actionJoin, actionLeave = "join", "leave"

var errNoTenants = errors.New("only a comparison against a host cluster has tenants")

// Measurement is EndpointsConsistency. A difference that is there at Start counts from then. Gather lets pending differences
// heal or outlast the grace. Across clusters, the host and the tenants are peers of the environment: see [framework.EnvOptions].
type Measurement struct {
	*host
	fold *consistency
}

type host = fold.Measurement[Config]

// New returns a measurement that has yet to be started.
func New(config Config) *Measurement {
	c := &consistency{}
	return &Measurement{fold.New(methodName, config, c), c}
}

// AddTenant starts comparing another cluster with the host. If that cluster cannot be read, it is unknown until it can.
func (m *Measurement) AddTenant(ctx context.Context, tenant *framework.Env) error {
	return fold.Act(ctx, m, func() (fold.Wait, error) {
		if m.fold.crossCluster == nil {
			return fold.Wait{}, errNoTenants
		}
		return caughtUp(), m.fold.crossCluster.join(tenant)
	})
}

// RemoveTenant lets a tenant's pending differences settle, as Gather does, and stops comparing it. Its violations still count.
func (m *Measurement) RemoveTenant(ctx context.Context, name string) error {
	return fold.Act(ctx, m, func() (fold.Wait, error) { return m.fold.Act(actionLeave, Config{Tenants: []string{name}}) })
}

// caughtUp is the wait for a catch-up, and no more.
func caughtUp() fold.Wait { return fold.Wait{Done: func() bool { return true }} }

// consistency is the fold.
type consistency struct {
	config  Config
	sources *fold.Sources
	// comparisons include those of tenants that have left.
	comparisons []*comparison
	lags        lags
	// Exactly one of these is set.
	inCluster    *inCluster
	crossCluster *crossCluster
}

func (m *consistency) Attach(sources *fold.Sources, config Config) error {
	config.Grace = cmp.Or(config.Grace, defaultGrace)
	*m = consistency{config: config, sources: sources}
	if config.Against != "" {
		return m.attachCrossCluster()
	}
	m.attachInCluster()
	return nil
}

func (m *consistency) Wait(Config) fold.Wait { return m.settle(m.comparisons) }

// settle catches up, and lets the differences that are then open heal or outlast the grace.
// It does not wait for later ones, so that it ends under steady churn too.
func (m *consistency) settle(comparisons []*comparison) fold.Wait {
	return fold.Wait{Then: func() fold.Wait { return awaitOpenDifferences(comparisons, m.sources.Now()) }}
}

func awaitOpenDifferences(comparisons []*comparison, now time.Time) fold.Wait {
	var pending []*difference
	var timeout time.Duration
	for _, c := range comparisons {
		coverage := c.coverage()
		for _, d := range c.open {
			graceEnds := d.since.At.Add(c.grace)
			if coverage.Stale() == nil && !graceEnds.Before(coverage.Proven()) {
				pending = append(pending, d)
				timeout = max(timeout, max(graceEnds.Sub(now), 0)+time.Millisecond)
			}
		}
	}
	// A difference whose start has moved on is a new one, which this wait is not for.
	isOver := func(d *difference) bool { return d.kind == consistent || d.since.At.After(now) }
	return fold.Wait{Timeout: timeout, Done: func() bool {
		for len(pending) > 0 && isOver(pending[0]) {
			pending = pending[1:]
		}
		return len(pending) == 0
	}}
}

func (m *consistency) Act(action string, config Config) (fold.Wait, error) {
	switch {
	case m.crossCluster == nil:
		return fold.Wait{}, errNoTenants
	case len(config.Tenants) == 0:
		return fold.Wait{}, fmt.Errorf("%s needs the param tenants", action)
	case action == actionJoin:
		return caughtUp(), m.crossCluster.joinPeers(config.Tenants)
	case action == actionLeave:
		return m.crossCluster.leaveOnceSettled(config.Tenants)
	default:
		return fold.Wait{}, fmt.Errorf("%s has no action %q", methodName, action)
	}
}
