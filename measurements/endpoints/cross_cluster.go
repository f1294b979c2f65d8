package endpoints

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// tenantPatience is how long an unreadable tenant may hold up a start or a catch-up. It is still compared once it can be read.
const tenantPatience = 15 * time.Second

// crossCluster compares tenants' Endpoints with their copies on a host.
type crossCluster struct {
	*consistency
	host *framework.Env
	// hostWatches are by namespace scope. Their scopes never overlap.
	hostWatches map[string]*fold.Source
	// tenants includes those that have left.
	tenants []*tenant
	pairs   map[types.NamespacedName]*pair
	// collision names the first host object that two tenants map to.
	collision string
	tenantLag map[string]*fold.Durations
}

type tenant struct {
	*comparison
	env     *framework.Env
	mapping mapping
	watch   *fold.Source
	// scope is the one host namespace that is compared, or empty.
	scope string
	// unread is set until the initial states of both the tenant and the host are in.
	unread   bool
	remedies remedies
}

func (m *consistency) attachCrossCluster() error {
	env := m.sources.Env()
	host, err := env.Peer(m.config.Against)
	if err != nil {
		return fmt.Errorf("against: %w", err)
	}
	m.crossCluster = &crossCluster{
		consistency: m, host: host, tenantLag: map[string]*fold.Durations{},
		hostWatches: map[string]*fold.Source{}, pairs: map[types.NamespacedName]*pair{},
	}
	switch {
	case len(m.config.Tenants) > 0:
		return m.crossCluster.joinPeers(m.config.Tenants)
	case env.Name() != host.Name():
		return m.crossCluster.join(env)
	default:
		return m.crossCluster.join(slices.DeleteFunc(env.Peers(), func(peer *framework.Env) bool { return peer == host })...)
	}
}

func (a *crossCluster) joinPeers(names []string) error {
	var peers []*framework.Env
	for _, name := range names {
		peer, err := a.sources.Env().Peer(name)
		if err != nil {
			return fmt.Errorf("tenants: %w", err)
		}
		peers = append(peers, peer)
	}
	return a.join(peers...)
}

// join adds all of the tenants, or none.
func (a *crossCluster) join(envs ...*framework.Env) error {
	for _, env := range envs {
		if env == a.host || a.member(env.Name()) != nil {
			return fmt.Errorf("cluster %q is already the host or a tenant", env.Name())
		}
	}
	for _, env := range envs {
		a.watchTenant(env)
	}
	return nil
}

func (a *crossCluster) member(name string) *tenant {
	for _, t := range a.tenants {
		if !t.left && t.tenant == name {
			return t
		}
	}
	return nil
}

func (a *crossCluster) watchTenant(env *framework.Env) {
	t := &tenant{comparison: a.newComparison(env.Name()), env: env, unread: true}
	t.tenantLag = cmp.Or(a.tenantLag[t.tenant], &fold.Durations{})
	t.mapping, _ = newMapping(a.config.NamespaceMapping, t.tenant) // validated at Start
	if a.config.Namespace != "" {
		t.scope = t.mapping.toHost(a.config.Namespace)
	}
	a.tenants = append(a.tenants, t)
	a.tenantLag[t.tenant] = t.tenantLag
	// A tenant that left and now comes back starts afresh.
	for _, p := range a.pairs {
		p.sides = slices.DeleteFunc(p.sides, func(c *tenantSide) bool { return c.tenant.tenant == t.tenant })
	}

	if a.hostWatches[t.scope] == nil {
		query := framework.Query{On: a.host, Namespace: t.scope, LabelSelector: cmp.Or(a.config.HostSelector, a.config.LabelSelector)}
		a.hostWatches[t.scope] = fold.Watch(a.sources, legacyView, query, a.onHost).Observe(a.onWatchState)
	}
	query := framework.Query{On: env, Namespace: a.config.Namespace, LabelSelector: a.config.LabelSelector}
	t.watch = fold.Watch(a.sources, legacyView, query, func(e fold.Change[legacyEndpoints]) { a.onTenant(t, e) })
	t.watch.Optional(tenantPatience).Observe(a.onWatchState)
	t.watches = []*fold.Source{a.hostWatches[t.scope], t.watch}
}

// onWatchState begins to compare the tenants whose initial state, and the host's, is now complete.
func (a *crossCluster) onWatchState() {
	began := false
	for _, t := range a.tenants {
		if t.unread && !t.left && a.hostWatches[t.scope].Synced() && t.watch.Synced() {
			t.unread = false
			began = true
			t.recordOpen(a.sources.Now())
		}
	}
	if began {
		a.recompareAll()
	}
}

func (a *crossCluster) leaveOnceSettled(names []string) (fold.Wait, error) {
	var leaving []*comparison
	for _, name := range names {
		t := a.member(name)
		if t == nil {
			return fold.Wait{}, fmt.Errorf("no tenant is named %q", name)
		}
		leaving = append(leaving, t.comparison)
	}
	wait := a.settle(leaving)
	wait.Prove = true
	wait.Write = func(*fold.Sheet) {
		for _, name := range names {
			if t := a.member(name); t != nil {
				a.leave(t)
			}
		}
	}
	return wait, nil
}

// leave stops comparing a tenant. What was found so far stands, on the evidence that there is now.
func (a *crossCluster) leave(t *tenant) {
	for len(t.open) > 0 {
		t.end(t.open[0], changeAt(a.sources.Now()), false)
	}
	last := t.coverage()
	t.coverage = func() fold.Coverage { return last }
	t.left = true
	t.compared = 0
	t.watch.Stop()
	t.recordOpen(a.sources.Now())
	a.recompareAll()
}

func (a *crossCluster) recompareAll() {
	byName := func(p, q *pair) int {
		return cmp.Or(cmp.Compare(p.name.Namespace, q.name.Namespace), cmp.Compare(p.name.Name, q.name.Name))
	}
	for _, p := range slices.SortedFunc(maps.Values(a.pairs), byName) {
		a.recompare(p, nil, changeAt(a.sources.Now()))
	}
}
