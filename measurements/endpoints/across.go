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

// across compares tenants' Endpoints with their copies on a host.
type across struct {
	*consistency
	host *framework.Env
	// hostStreams are by namespace scope. Their scopes never overlap.
	hostStreams map[string]*fold.Source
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
	stream  *fold.Source
	// scope is the one host namespace that is compared, or empty.
	scope string
	// unread is set until there is an initial state.
	unread   bool
	remedies remedies
}

func (m *consistency) attachAcross() error {
	env := m.sources.Env()
	host, err := env.Peer(m.config.Against)
	if err != nil {
		return fmt.Errorf("against: %w", err)
	}
	m.across = &across{
		consistency: m, host: host, tenantLag: map[string]*fold.Durations{},
		hostStreams: map[string]*fold.Source{}, pairs: map[types.NamespacedName]*pair{},
	}
	switch {
	case len(m.config.Tenants) > 0:
		return m.across.joinPeers(m.config.Tenants)
	case env.Name() != host.Name():
		return m.across.join(env)
	default:
		return m.across.join(slices.DeleteFunc(env.Peers(), func(peer *framework.Env) bool { return peer == host })...)
	}
}

func (a *across) joinPeers(names []string) (err error) {
	peers := make([]*framework.Env, len(names))
	for i, name := range names {
		if peers[i], err = a.sources.Env().Peer(name); err != nil {
			return fmt.Errorf("tenants: %w", err)
		}
	}
	return a.join(peers...)
}

// join adds all of the tenants, or none.
func (a *across) join(envs ...*framework.Env) error {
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

func (a *across) member(name string) *tenant {
	for _, t := range a.tenants {
		if !t.left && t.tenant == name {
			return t
		}
	}
	return nil
}

func (a *across) watchTenant(env *framework.Env) {
	t := &tenant{comparison: a.newComparison(env.Name()), env: env, unread: true}
	t.tenantLag = cmp.Or(a.tenantLag[t.tenant], &fold.Durations{})
	t.mapping, _ = newMapping(a.config.NamespaceMapping, t.tenant) // validated at Start
	if a.config.Namespace != "" {
		t.scope = t.mapping.toHost(a.config.Namespace)
	}
	a.tenants, a.tenantLag[t.tenant] = append(a.tenants, t), t.tenantLag
	for _, p := range a.pairs {
		p.claims = slices.DeleteFunc(p.claims, func(c *claim) bool { return c.tenant.tenant == t.tenant }) // of an earlier stay
	}

	if a.hostStreams[t.scope] == nil {
		query := framework.Query{On: a.host, Namespace: t.scope, LabelSelector: cmp.Or(a.config.HostSelector, a.config.LabelSelector)}
		a.hostStreams[t.scope] = fold.Watch(a.sources, legacyView, query, a.onHost).Observe(a.onStream)
	}
	query := framework.Query{On: env, Namespace: a.config.Namespace, LabelSelector: a.config.LabelSelector}
	t.stream = fold.Watch(a.sources, legacyView, query, func(e fold.Change[legacyEndpoints]) { a.onTenant(t, e) })
	t.streams = []*fold.Source{a.hostStreams[t.scope], t.stream.Optional(tenantPatience).Observe(a.onStream)}
}

// onStream begins to compare the tenants whose initial state, and the host's, is now complete.
func (a *across) onStream() {
	began := false
	for _, t := range a.tenants {
		if t.unread && !t.left && a.hostStreams[t.scope].Whole() && t.stream.Whole() {
			t.unread, began = false, true
			t.mark(a.sources.Now())
		}
	}
	if began {
		a.judgeAll()
	}
}

func (a *across) leaveOnceSettled(names []string) (fold.Wait, error) {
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
func (a *across) leave(t *tenant) {
	for len(t.open) > 0 {
		t.end(t.open[0], changeAt(a.sources.Now()), false)
	}
	last := t.coverage()
	t.left, t.compared, t.coverage = true, 0, func() fold.Coverage { return last }
	t.stream.Stop()
	t.mark(a.sources.Now())
	a.judgeAll()
}

func (a *across) judgeAll() {
	for _, p := range slices.SortedFunc(maps.Values(a.pairs), func(p, q *pair) int {
		return cmp.Or(cmp.Compare(p.name.Namespace, q.name.Namespace), cmp.Compare(p.name.Name, q.name.Name))
	}) {
		a.judge(p, nil, changeAt(a.sources.Now()))
	}
}
