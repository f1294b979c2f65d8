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
	"sync"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

const actionJoin, actionLeave = "join", "leave"

var errNotStarted = errors.New(methodName + " has not been started")

// Measurement is EndpointsConsistency.
type Measurement struct {
	config Config
	env    *framework.Env
	loop   *framework.Loop
	lags   *lags
	// One of these is set.
	within *within
	across *across
}

// New returns a measurement that has yet to be started.
func New(config Config) *Measurement {
	config.Grace = cmp.Or(config.Grace, defaultGrace)
	return &Measurement{config: config, lags: &lags{}}
}

// Start returns once the initial state has been seen. A difference that is already there counts from then.
// Across clusters, the host and the tenants are peers of env: see [framework.EnvOptions].
func (m *Measurement) Start(ctx context.Context, env *framework.Env) (err error) {
	if m.loop != nil {
		return nil
	}
	if err := m.config.Validate(); err != nil {
		return err
	}
	loop := env.NewLoop()
	if m.config.Against == "" {
		m.within, err = startWithin(ctx, env, loop, m.config, m.lags)
	} else {
		m.across, err = startAcross(ctx, env, loop, m.config, m.lags)
	}
	if err != nil {
		loop.Close()
		return err
	}
	m.env, m.loop = env, loop
	return nil
}

// Gather lets pending differences heal or outlast the grace, and reports on everything since Start.
func (m *Measurement) Gather(ctx context.Context) (result reports.Result, err error) {
	if m.loop == nil {
		return result, errNotStarted
	}
	m.each(func(c *comparison) { c.settle(ctx, m.env, m.loop) })
	m.loop.Do(func() { result = m.result() })
	return result, nil
}

// Close ends the watches and remedies before the environment does.
func (m *Measurement) Close() {
	if m.loop != nil {
		m.loop.Close()
	}
}

// AddTenant starts comparing another cluster with the host. If that cluster cannot be read, it is unknown until it can.
func (m *Measurement) AddTenant(ctx context.Context, tenant *framework.Env) error {
	if err := m.needTenants(); err != nil {
		return err
	}
	return m.across.join(ctx, []*framework.Env{tenant})
}

// RemoveTenant lets a tenant's pending differences settle, as Gather does, and stops comparing it. Its violations still count.
func (m *Measurement) RemoveTenant(ctx context.Context, name string) error {
	if err := m.needTenants(); err != nil {
		return err
	}
	var t *tenant
	if m.loop.Do(func() { t = m.across.member(name) }); t == nil {
		return fmt.Errorf("no tenant is named %q", name)
	}
	t.settle(ctx, m.env, m.loop)
	m.loop.Do(func() { m.across.leave(t) })
	return nil
}

// Act serves the actions join and leave of a scenario, for the clusters in config.Tenants.
func (m *Measurement) Act(ctx context.Context, action string, config Config) error {
	if err := m.needTenants(); err != nil {
		return err
	}
	if len(config.Tenants) == 0 {
		return fmt.Errorf("%s needs the param tenants", action)
	}
	switch action {
	case actionJoin:
		peers, err := peersNamed(m.env, config.Tenants)
		if err != nil {
			return err
		}
		return m.across.join(ctx, peers)
	case actionLeave:
		var failures []error
		for _, name := range config.Tenants {
			failures = append(failures, m.RemoveTenant(ctx, name))
		}
		return errors.Join(failures...)
	default:
		return fmt.Errorf("%s has no action %q", methodName, action)
	}
}

func (m *Measurement) needTenants() error {
	switch {
	case m.loop == nil:
		return errNotStarted
	case m.across == nil:
		return errors.New("only a comparison against a host cluster has tenants")
	default:
		return nil
	}
}

// comparisons must be called on the loop.
func (m *Measurement) comparisons() []*comparison {
	if m.across == nil {
		return []*comparison{m.within.comparison}
	}
	all := make([]*comparison, len(m.across.tenants))
	for i, t := range m.across.tenants {
		all[i] = t.comparison
	}
	return all
}

// each works on all comparisons at once, so that an unreadable tenant delays no other.
func (m *Measurement) each(work func(*comparison)) {
	var comparisons []*comparison
	m.loop.Do(func() { comparisons = m.comparisons() })
	var all sync.WaitGroup
	for _, c := range comparisons {
		all.Go(func() { work(c) })
	}
	all.Wait()
}
