package readiness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

// nodePatience bounds the wait for the nodes of a cluster that is ready.
const nodePatience = 10 * time.Second

var (
	errNotStarted = errors.New("ClusterReadiness has not been started")
	errClosed     = errors.New("the environment is closed")
)

// Measurement is ClusterReadiness. Once Start has returned, its methods may be called from any goroutine.
type Measurement struct {
	config  Config
	env     *framework.Env
	loop    *framework.Loop
	secrets *framework.Subscription

	clusters map[string]*cluster
	// shadowed are Secrets whose name another cluster already has.
	shadowed map[string]bool
	// changed is closed, and replaced, after each probe and each change of membership.
	changed chan struct{}
	closed  chan struct{}
}

// New returns a measurement that has yet to be started.
func New(config Config) *Measurement {
	return &Measurement{
		config: config.withDefaults(), clusters: map[string]*cluster{}, shadowed: map[string]bool{},
		changed: make(chan struct{}), closed: make(chan struct{}),
	}
}

// Start returns once each cluster has had its first probe, whatever that found.
func (m *Measurement) Start(ctx context.Context, env *framework.Env) error {
	if err := m.config.Validate(); err != nil {
		return err
	}
	if m.loop != nil {
		return errors.New("ClusterReadiness was started twice")
	}
	m.env, m.loop = env, env.NewLoop()
	env.Go(func(ctx context.Context) {
		<-ctx.Done()
		close(m.closed)
	})
	err := m.start(ctx)
	if err != nil {
		m.Close()
	}
	return err
}

// Close ends the probes and watches before the environment does.
func (m *Measurement) Close() {
	if m.loop == nil {
		return
	}
	m.loop.Do(func() {
		if m.secrets != nil {
			m.secrets.Stop()
		}
		for _, c := range m.members() {
			m.leave(c)
		}
	})
	m.loop.Close()
}

func (m *Measurement) start(ctx context.Context) error {
	var err error
	m.loop.Do(func() { err = m.joinConfigured() })
	if err != nil {
		return err
	}
	if m.secrets != nil {
		if err := m.secrets.Sync(ctx); err != nil {
			return fmt.Errorf("read the kubeconfig Secrets: %w", err)
		}
	}
	if err := m.waitForAll(ctx, func(c *cluster) bool { return c.state != "" }); err != nil {
		return fmt.Errorf("wait for the first probes: %w", err)
	}
	m.readNodes(ctx, (*framework.Subscription).Sync)
	return nil
}

func (m *Measurement) joinConfigured() error {
	names := m.config.Clusters
	if len(names) == 0 && m.config.Secrets == nil && m.config.Configs == nil {
		names = []string{m.env.Name()}
	}
	for _, name := range names {
		peer, err := m.env.Peer(name)
		if err != nil {
			return err
		}
		if err := m.join(name, peer.Config(), peer); err != nil {
			return fmt.Errorf("cluster %s: %w", name, err)
		}
	}
	for name, config := range m.config.Configs {
		if err := m.add(name, config); err != nil {
			return err
		}
	}
	if s := m.config.Secrets; s != nil {
		m.secrets = framework.Watch(m.loop, secretView, framework.Query{Namespace: s.Namespace, LabelSelector: s.LabelSelector}, m.onSecret)
	}
	return nil
}

// Add starts probing a cluster. For a name that is in use it changes the address and the credentials, and keeps the history.
func (m *Measurement) Add(name string, config *rest.Config) error {
	if m.loop == nil {
		return errNotStarted
	}
	select {
	case <-m.closed:
		return errClosed
	default:
	}
	var err error
	m.loop.Do(func() { err = m.add(name, config) })
	return err
}

func (m *Measurement) add(name string, config *rest.Config) error {
	if name == "" || config == nil {
		return errors.New("a cluster needs a name and a client configuration")
	}
	if err := m.join(name, config, nil); err != nil {
		return fmt.Errorf("cluster %s: %w", name, err)
	}
	return nil
}

// Remove stops probing a cluster. Its history stays in the result, but it no longer has to be ready.
func (m *Measurement) Remove(name string) {
	if m.loop == nil {
		return
	}
	m.loop.Do(func() {
		if c := m.clusters[name]; c != nil {
			m.leave(c)
		}
	})
}

// Statuses returns, by name, the status of each cluster that is being probed and has had a probe.
func (m *Measurement) Statuses() []Status {
	if m.loop == nil {
		return nil
	}
	var statuses []Status
	m.loop.Do(func() {
		for _, name := range slices.Sorted(maps.Keys(m.clusters)) {
			if c := m.clusters[name]; c.state != "" {
				statuses = append(statuses, c.status())
			}
		}
	})
	return statuses
}

// WaitReady returns nil once there is a cluster, and every cluster is ready and passed its last probe.
func (m *Measurement) WaitReady(ctx context.Context) error {
	if m.loop == nil {
		return errNotStarted
	}
	var pending string
	if err := m.wait(ctx, func() bool { pending = m.firstUnready(); return pending == "" }); err != nil {
		return fmt.Errorf("%s: %w", pending, err)
	}
	return nil
}

func (m *Measurement) firstUnready() string {
	members := m.members()
	for _, c := range members {
		switch {
		case c.session.settled == 0 && c.state == "":
			return "cluster " + c.name + " has had no probe"
		case !c.last.ok():
			return "cluster " + c.name + " is " + c.last.describe()
		case c.state != Ready || c.session.settled == 0:
			return "cluster " + c.name + " has passed too few probes"
		}
	}
	if len(members) == 0 {
		return "there is no cluster"
	}
	return ""
}

// Gather probes each cluster once more, lets a run of probes that is under way reach its
// threshold or break off, and reports on everything since Start.
func (m *Measurement) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

// GatherWith is Gather with the Wait of config. Its other params must be empty or as at Start.
func (m *Measurement) GatherWith(ctx context.Context, config Config) (reports.Result, error) {
	if m.loop == nil {
		return reports.Result{}, errNotStarted
	}
	if !config.agreesWith(m.config) {
		return reports.Result{}, errors.New("only wait can change after ClusterReadiness has started")
	}
	var doubts []string
	if m.secrets != nil {
		if err := m.secrets.CatchUp(ctx, framework.State); err != nil {
			doubts = append(doubts, fmt.Sprintf("the list of kubeconfig Secrets is not known to be current: %v", err))
		}
	}
	err := m.probeAll(ctx)
	if err == nil && config.Wait > 0 {
		timedOut := false
		stop := m.loop.After(config.Wait, func() {
			timedOut = true
			m.recheck()
		})
		err = m.wait(ctx, func() bool { return timedOut || m.firstUnready() == "" })
		m.loop.Do(stop)
	}
	if err != nil {
		doubts = append(doubts, fmt.Sprintf("the probes were cut short: %v", err))
	}
	current := m.readNodes(ctx, func(nodes *framework.Subscription, ctx context.Context) error {
		return nodes.CatchUp(ctx, framework.State)
	})

	var result reports.Result
	m.loop.Do(func() { result = m.result(current, err != nil) })
	for _, doubt := range doubts {
		result.Doubt(doubt)
	}
	return result, nil
}

// probeAll waits until each cluster's state rests on a probe that began after the call.
func (m *Measurement) probeAll(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	before := map[*session]int{}
	m.loop.Do(func() {
		for _, c := range m.members() {
			before[c.session] = c.session.begun
			c.session.probeNow()
		}
	})
	return m.waitForAll(ctx, func(c *cluster) bool { return c.session.settled > before[c.session] })
}

// readNodes waits for the node watches of the clusters that are ready, and returns those that answered.
func (m *Measurement) readNodes(ctx context.Context, await func(*framework.Subscription, context.Context) error) map[*session]bool {
	if ctx.Err() != nil {
		return nil
	}
	var sessions []*session
	m.loop.Do(func() {
		for _, c := range m.members() {
			if c.last.ok() && c.session.nodes != nil {
				sessions = append(sessions, c.session)
			}
		}
	})
	// Node counts have no history, so the caller's wish for one is left behind with its context.
	bounded, cancel := context.WithTimeout(context.Background(), max(nodePatience, m.config.Timeout))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	answered := map[*session]bool{}
	var reads sync.WaitGroup
	for _, s := range sessions {
		reads.Go(func() {
			err := await(s.nodes, bounded) //nolint:contextcheck // cancelled with ctx, above
			m.loop.Do(func() { answered[s] = err == nil })
		})
	}
	reads.Wait()
	return answered
}

func (m *Measurement) members() []*cluster {
	var members []*cluster
	for _, c := range m.clusters {
		if c.session != nil {
			members = append(members, c)
		}
	}
	return members
}

func (m *Measurement) recheck() {
	close(m.changed)
	m.changed = make(chan struct{})
}

func (m *Measurement) waitForAll(ctx context.Context, holds func(*cluster) bool) error {
	return m.wait(ctx, func() bool {
		for _, c := range m.clusters {
			if c.session != nil && !holds(c) {
				return false
			}
		}
		return true
	})
}

// wait checks done after probes only. The loop's own Wait would also check it at every node event.
func (m *Measurement) wait(ctx context.Context, done func() bool) error {
	for {
		var (
			holds   bool
			changed chan struct{}
		)
		m.loop.Do(func() { holds, changed = done(), m.changed })
		if holds {
			return nil
		}
		select {
		case <-changed:
		case <-m.closed:
			return errClosed
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
