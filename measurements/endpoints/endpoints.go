// Package endpoints checks that endpoints follow what they stand for.
//
// Within a cluster it compares pods with EndpointSlices and legacy Endpoints. Across clusters
// it compares tenants' Endpoints with their copies on a host. Either way a difference is
// ordinary lag until it outlasts a grace period, and a violation from then on, even if it heals.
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
		if m.fold.across == nil {
			return fold.Wait{}, errNoTenants
		}
		return caughtUp(), m.fold.across.join(tenant)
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
	// One of these is set.
	within *within
	across *across
}

func (m *consistency) Attach(sources *fold.Sources, config Config) error {
	config.Grace = cmp.Or(config.Grace, defaultGrace)
	if *m = (consistency{config: config, sources: sources}); config.Against != "" {
		return m.attachAcross()
	}
	m.attachWithin()
	return nil
}

func (m *consistency) Wait(Config) fold.Wait { return m.settle(m.comparisons) }

// settle catches up, and lets the differences that are then pending heal or outlast the grace.
// It does not wait for later ones, so that it ends under steady churn too.
func (m *consistency) settle(comparisons []*comparison) fold.Wait {
	return fold.Wait{Then: func() (wait fold.Wait) {
		var pending []*difference
		cutoff := m.sources.Now()
		for _, c := range comparisons {
			seen := c.coverage()
			for _, d := range c.open {
				if due := d.since.At.Add(c.grace); seen.Stale() == nil && !due.Before(seen.Proven()) {
					pending, wait.Timeout = append(pending, d), max(wait.Timeout, max(due.Sub(cutoff), 0)+time.Millisecond)
				}
			}
		}
		wait.Done = func() bool {
			for len(pending) > 0 && (pending[0].kind == consistent || pending[0].since.At.After(cutoff)) {
				pending = pending[1:]
			}
			return len(pending) == 0
		}
		return wait
	}}
}

func (m *consistency) Act(action string, config Config) (fold.Wait, error) {
	switch {
	case m.across == nil:
		return fold.Wait{}, errNoTenants
	case len(config.Tenants) == 0:
		return fold.Wait{}, fmt.Errorf("%s needs the param tenants", action)
	case action == actionJoin:
		return caughtUp(), m.across.joinPeers(config.Tenants)
	case action == actionLeave:
		return m.across.leaveOnceSettled(config.Tenants)
	default:
		return fold.Wait{}, fmt.Errorf("%s has no action %q", methodName, action)
	}
}
