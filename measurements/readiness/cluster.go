package readiness

import (
	"context"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
)

// cluster is one that is being probed, or was. All of it belongs to the loop.
type cluster struct {
	*record
	topology   topology
	fromSecret bool
	// session is nil once the cluster has left.
	session *session
}

// session is the probing of a cluster with one address and one set of credentials.
type session struct {
	nodes *framework.Subscription
	// wake makes the next probe start now.
	wake      chan struct{}
	end       chan struct{}
	stopTimer func()
	// begun numbers the probes. settled is the last one after which no streak was open.
	begun, settled int
}

// join starts probing a cluster. Its nodes are watched on env, or on an environment of its own if that is nil.
func (m *Measurement) join(name string, config *rest.Config, env *framework.Env) error {
	p, err := newProber(config, m.config)
	if err != nil {
		return err
	}
	private := env == nil
	if private {
		if env, err = framework.NewEnv(config, framework.EnvOptions{Name: name}); err != nil {
			return err
		}
	}
	m.connect(name, p, env, private)
	return nil
}

// connect replaces the cluster's session, and keeps its history.
func (m *Measurement) connect(name string, p *prober, env *framework.Env, private bool) {
	c := m.clusters[name]
	if c == nil {
		c = &cluster{record: newRecord(name)}
		m.clusters[name] = c
	}
	c.disconnect()
	s := &session{wake: make(chan struct{}, 1), end: make(chan struct{}), stopTimer: func() {}}
	c.session, c.fromSecret = s, false
	c.topology.restart()
	if env != nil {
		s.nodes = framework.Watch(m.loop, nodeView, framework.Query{On: env}, c.topology.apply)
		s.nodes.OnSight(func(sight framework.Sight) { c.topology.read = c.topology.read || sight.Synced })
	}
	m.recheck()
	m.env.Go(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		m.env.Go(func(context.Context) {
			select {
			case <-s.end:
				cancel()
			case <-ctx.Done():
			}
		})
		m.probeUntilEnd(ctx, c, s, p)
		p.closeConnections()
		if private {
			env.Close()
		}
	})
}

func (m *Measurement) leave(c *cluster) {
	c.disconnect()
	c.leave()
	m.recheck()
}

func (c *cluster) disconnect() {
	s := c.session
	if s == nil {
		return
	}
	c.session = nil
	s.stopTimer()
	close(s.end)
	if s.nodes != nil {
		s.nodes.Stop()
	}
}

func (s *session) probeNow() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (m *Measurement) probeUntilEnd(ctx context.Context, c *cluster, s *session, prober *prober) {
	for {
		m.loop.Do(func() {
			s.stopTimer()
			s.begun++
			select {
			case <-s.wake: // this probe answers it
			default:
			}
		})
		began := m.env.Now()
		p := prober.probe(ctx)
		p.began, p.ended = began, m.env.Now()
		if ctx.Err() != nil {
			return
		}
		var status *Status
		m.loop.Do(func() {
			if c.session != s {
				return
			}
			c.add(p, m.config)
			if c.streak == 0 {
				s.settled = s.begun
			}
			m.recheck()
			status = new(c.status())
			s.stopTimer = m.loop.After(m.pauseAfter(p), s.probeNow)
		})
		if status != nil && m.config.OnStatus != nil {
			m.config.OnStatus(*status)
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
	}
}

func (m *Measurement) pauseAfter(p probe) time.Duration {
	return max(m.config.Period-m.env.Now().Sub(p.began), 0)
}

func (c *cluster) status() Status {
	p := c.last
	return Status{
		Cluster: c.name, State: c.state, Probed: p.state, Message: p.message, FailedChecks: slices.Clone(p.failedChecks),
		Latency: p.ended.Sub(p.began), ProbeTime: p.ended, TransitionTime: c.transitionTime,
		Zones: c.topology.zones.list(), Regions: c.topology.regions.list(), Nodes: c.topology.nodes, ReadyNodes: c.topology.ready,
	}
}
