package endpoints

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

// joinTimeout is how long an unreadable tenant may hold up Start. It is still compared once it can be read.
const joinTimeout = 15 * time.Second

// across compares tenants' Endpoints with their copies on a host.
type across struct {
	config    Config
	env, host *framework.Env
	loop      *framework.Loop
	// hostStreams are by namespace scope. Their scopes never overlap.
	hostStreams map[string]*framework.Subscription
	// tenants includes those that have left.
	tenants []*tenant
	pairs   map[types.NamespacedName]*pair
	// collision names the first host object that two tenants map to.
	collision string
	lags      *lags
	tenantLag map[string]*reports.Samples
}

type tenant struct {
	*comparison
	env     *framework.Env
	mapping mapping
	stream  *framework.Subscription
	// scope is the one host namespace that is compared, or empty.
	scope    string
	left     bool
	remedies remedies
}

func startAcross(ctx context.Context, env *framework.Env, loop *framework.Loop, config Config, lags *lags) (*across, error) {
	host, err := env.Peer(config.Against)
	if err != nil {
		return nil, fmt.Errorf("against: %w", err)
	}
	var tenants []*framework.Env
	switch {
	case len(config.Tenants) > 0:
		if tenants, err = peersNamed(env, config.Tenants); err != nil {
			return nil, err
		}
	case env != host:
		tenants = []*framework.Env{env}
	default:
		tenants = slices.DeleteFunc(env.Peers(), func(peer *framework.Env) bool { return peer == host })
	}
	a := &across{
		config: config, env: env, host: host, loop: loop, lags: lags, tenantLag: map[string]*reports.Samples{},
		hostStreams: map[string]*framework.Subscription{}, pairs: map[types.NamespacedName]*pair{},
	}
	return a, a.join(ctx, tenants)
}

func peersNamed(env *framework.Env, names []string) ([]*framework.Env, error) {
	peers := make([]*framework.Env, len(names))
	for i, name := range names {
		var err error
		if peers[i], err = env.Peer(name); err != nil {
			return nil, fmt.Errorf("tenants: %w", err)
		}
	}
	return peers, nil
}

// join adds tenants, and waits for their initial state. An unreadable host is an error, and an unreadable tenant is not.
func (a *across) join(ctx context.Context, envs []*framework.Env) (err error) {
	var joined []*tenant
	a.loop.Do(func() {
		for _, env := range envs {
			if env == a.host || a.member(env.Name()) != nil {
				err = fmt.Errorf("cluster %q is already the host or a tenant", env.Name())
				return
			}
		}
		for _, env := range envs {
			joined = append(joined, a.watchTenant(env))
		}
	})
	if err != nil {
		return err
	}
	for _, t := range joined {
		if err := t.streams[0].Sync(ctx); err != nil {
			return fmt.Errorf("host %s: %w", a.host.Name(), err)
		}
	}
	limited, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	for _, t := range joined {
		_ = t.stream.Sync(limited) // Gather says why a tenant is unknown
	}
	a.loop.Do(func() {
		for _, t := range joined {
			if t.unread {
				t.unreadSince = a.env.Now()
			}
		}
	})
	return ctx.Err()
}

func (a *across) member(name string) *tenant {
	for _, t := range a.tenants {
		if !t.left && t.tenant == name {
			return t
		}
	}
	return nil
}

func (a *across) watchTenant(env *framework.Env) *tenant {
	t := &tenant{comparison: newComparison(a.config.Grace, a.lags), env: env}
	t.tenant, t.unread = env.Name(), true
	if a.tenantLag[t.tenant] == nil {
		a.tenantLag[t.tenant] = &reports.Samples{}
	}
	t.tenantLag = a.tenantLag[t.tenant]
	t.mapping, _ = newMapping(a.config.NamespaceMapping, t.tenant) // validated at Start
	if a.config.Namespace != "" {
		t.scope = t.mapping.toHost(a.config.Namespace)
	}
	a.tenants = append(a.tenants, t)
	for _, p := range a.pairs {
		p.claims = slices.DeleteFunc(p.claims, func(c *claim) bool { return c.tenant.tenant == t.tenant }) // of an earlier stay
	}

	if a.hostStreams[t.scope] == nil {
		query := framework.Query{On: a.host, Namespace: t.scope, LabelSelector: cmp.Or(a.config.HostSelector, a.config.LabelSelector)}
		a.hostStreams[t.scope] = framework.Watch(a.loop, legacyView, query, a.onHost)
		a.hostStreams[t.scope].OnSight(a.onSight)
	}
	query := framework.Query{On: env, Namespace: a.config.Namespace, LabelSelector: a.config.LabelSelector}
	t.stream = framework.Watch(a.loop, legacyView, query, func(e framework.Event[legacyEndpoints]) { a.onTenant(t, e) })
	t.streams = []*framework.Subscription{a.hostStreams[t.scope], t.stream}
	t.stream.OnSight(a.onSight)
	return t
}

// onSight begins to compare the tenants whose initial state, and the host's, is now complete.
func (a *across) onSight(framework.Sight) {
	now, began := a.env.Now(), false
	for _, t := range a.tenants {
		if t.unread && !t.left && t.streams[0].Sight().Synced && t.stream.Sight().Synced {
			t.unread, began = false, true
			if !t.unreadSince.IsZero() {
				t.unseen = []reports.BlindSpell{{Started: t.unreadSince, Seconds: now.Sub(t.unreadSince).Seconds(), Lossy: true}}
			}
			t.mark(now)
		}
	}
	if began {
		a.judgeAll(now)
	}
}

// leave stops comparing a tenant. What was found so far stands.
func (a *across) leave(t *tenant) {
	now := a.env.Now()
	for len(t.open) > 0 {
		t.end(t.open[0], change{moment: moment{now, now}}, false)
	}
	t.unseen, t.compared = t.spells(), 0
	t.stream.Stop()
	t.left, t.streams = true, nil
	t.mark(now)
	a.judgeAll(now)
}

func (a *across) judgeAll(now time.Time) {
	for _, p := range a.pairs {
		a.judge(p, nil, change{moment: moment{now, now}})
	}
}
