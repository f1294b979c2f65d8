package readiness

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// quickestPeriod is the time between the first probes when an outage is suspected.
const quickestPeriod = 100 * time.Millisecond

// cluster is one that is being probed, or was.
type cluster struct {
	probeHistory
	// nodes are as of the last probe.
	nodes topology
	// member is set while the cluster is being probed.
	member     bool
	fromSecret bool
	session    *session
}

// session is the probing of a cluster with one address and one set of credentials.
type session struct {
	prober        *prober
	probes, nodes *fold.Source
	topology      func() topology
	probed        bool
	// suspectedAt is when a fault or a broken connection gave reason to expect an outage.
	// It is zero once a probe has shown that there is none.
	suspectedAt time.Time
}

func (f *fleet) joinPeer(peer *framework.Env) error {
	p, err := newProber(f.sources.Env(), peer.Config(), f.config)
	if err != nil {
		return err
	}
	name, nodes := peer.Name(), &nodeCounter{}
	s := f.join(name, p).session
	s.nodes = nodes.watch(f.sources, peer, func() { f.suspectOutage(name) })
	s.topology = nodes.topology
	fold.FaultApplied.Listen(f.sources, peer, func(string) { f.suspectOutage(name) })
	return nil
}

func (f *fleet) add(name string, config *rest.Config) error {
	if name == "" || config == nil {
		return errors.New("a cluster needs a name and a client configuration")
	}
	p, err := newProber(f.sources.Env(), config, f.config)
	if err != nil {
		return fmt.Errorf("cluster %s: %w", name, err)
	}
	f.joinExternal(name, p, config)
	return nil
}

// joinExternal joins a cluster that is none of the run's. All that the fold learns of it comes in
// readings, from the same two polls whether or not it can be reached, so a replay needs no kubeconfig.
func (f *fleet) joinExternal(name string, p *prober, config *rest.Config) *cluster {
	f.sources.Env().Redactor().AddConfig(config)
	p.nodes = newRemoteNodes(f.sources.Env(), name, config)
	c := f.join(name, p)
	c.session.topology = func() topology { return c.nodes }
	readNodes := fold.Probe[topology]{Read: p.nodes.read, Cumulative: true, Close: p.nodes.close}
	c.session.nodes = fold.Poll(f.sources, readNodes, func(r fold.Reading[topology]) {
		c.nodes = r.Value.keepingZonesOf(c.nodes)
	}).Optional(0)
	return c
}

// join replaces a cluster's session, and keeps its history.
func (f *fleet) join(name string, p *prober) *cluster {
	at, found := f.find(name)
	if !found {
		f.clusters = slices.Insert(f.clusters, at, &cluster{probeHistory: newProbeHistory(name)})
	}
	c := f.clusters[at]
	if c.member {
		c.session.stop()
	}
	c.member = true
	c.fromSecret = false
	c.session = &session{prober: p}
	c.nodes = topology{}.keepingZonesOf(c.nodes)
	c.session.probes = p.poll(f.sources, func(p probe) { f.onProbe(c, p) })
	f.recheck()
	return c
}

func (f *fleet) leave(name string) {
	if c := f.member(name); c != nil {
		c.member = false
		c.session.stop()
		c.leave()
		f.recheck()
	}
}

func (s *session) stop() {
	s.probes.Stop()
	s.nodes.Stop()
}

// suspectOutage has a cluster probed now, and in quick succession while it fails, as an outage may be shorter than the period.
func (f *fleet) suspectOutage(name string) {
	c := f.member(name)
	if c == nil {
		return
	}
	if c.session.suspectedAt.IsZero() {
		c.session.suspectedAt = f.sources.Now()
	}
	c.session.probes.Again()
}

func (f *fleet) onProbe(c *cluster, p probe) {
	s := c.session
	s.probed = true
	c.add(p, f.config)
	if p.Nodes != nil {
		c.nodes = p.Nodes.keepingZonesOf(c.nodes)
	}
	c.nodes = c.latestNodes()
	f.recheck()

	if p.ok() && c.streak == 0 && !p.Began.Before(s.suspectedAt) {
		s.suspectedAt = time.Time{}
	}
	s.probes.Every(s.nextPeriod(f.config.Period, p.Ended))

	// A gather waits for the nodes only of a cluster that answers.
	var nodePatience time.Duration
	if p.ok() {
		nodePatience = f.config.nodePatience()
	}
	s.nodes.Optional(nodePatience)

	if onStatus := f.config.OnStatus; onStatus != nil {
		status := c.status()
		s.prober.beforeNext(func() { onStatus(status) })
	}
}

// nextPeriod is shorter than usual while an outage is suspected. It grows with the
// outage, so that an outage of any length is timed to a tenth of that length.
func (s *session) nextPeriod(usual time.Duration, now time.Time) time.Duration {
	if s.suspectedAt.IsZero() {
		return usual
	}
	return min(usual, max(quickestPeriod, now.Sub(s.suspectedAt)/10))
}

func (c *cluster) latestNodes() topology { return c.session.topology().keepingZonesOf(c.nodes) }

func (c *cluster) whyUnready() string {
	switch {
	case c.state == "":
		return "cluster " + c.name + " has had no probe"
	case !c.last.ok():
		return "cluster " + c.name + " is " + c.last.describe()
	case c.state != Ready || !c.session.probed:
		return "cluster " + c.name + " has passed too few probes"
	}
	return ""
}

func (c *cluster) status() Status {
	p, nodes := c.last, c.latestNodes()
	return Status{
		Cluster: c.name, State: c.state, Probed: p.State, Message: p.Message, FailedChecks: slices.Clone(p.FailedChecks),
		Latency: p.Ended.Sub(p.Began), ProbeTime: p.Ended, TransitionTime: c.transitionTime,
		Zones: slices.Clone(nodes.Zones), Regions: slices.Clone(nodes.Regions), Nodes: nodes.Nodes, ReadyNodes: nodes.Ready,
	}
}
