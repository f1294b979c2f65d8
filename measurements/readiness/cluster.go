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

// quickestPeriod is that of the first probes after an alarm.
const quickestPeriod = 100 * time.Millisecond

// cluster is one that is being probed, or was.
type cluster struct {
	record
	// nodes are as of the last probe.
	nodes              topology
	member, fromSecret bool
	session            *session
}

// session is the probing of a cluster with one address and one set of credentials.
type session struct {
	prober        *prober
	probes, nodes *fold.Source
	topology      func() topology
	probed        bool
	// alarm is when there came a reason to expect an outage. It is zero once a probe has shown that there is none.
	alarm time.Time
}

func (f *fleet) joinPeer(peer *framework.Env) error {
	p, err := newProber(f.sources.Env(), peer.Config(), f.config)
	if err != nil {
		return err
	}
	name, nodes := peer.Name(), &census{}
	s := f.join(name, p).session
	s.nodes, s.topology = nodes.watch(f.sources, peer, func() { f.alarm(name) }), nodes.topology
	fold.FaultApplied.Listen(f.sources, peer, func(string) { f.alarm(name) })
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
	f.joinOutsider(name, p, config)
	return nil
}

// joinOutsider joins a cluster that is none of the run's. All that the fold learns of it comes in
// readings, from the same two polls whether or not it can be reached, so a replay needs no kubeconfig.
func (f *fleet) joinOutsider(name string, p *prober, config *rest.Config) *cluster {
	p.nodes = newRemoteCensus(f.sources.Env(), name, config)
	c := f.join(name, p)
	c.session.topology = func() topology { return c.nodes }
	c.session.nodes = fold.Poll(f.sources, fold.Probe[topology]{Read: p.nodes.read, Cumulative: true, Close: p.nodes.close}, func(r fold.Reading[topology]) {
		c.nodes = r.Value.after(c.nodes)
	}).Optional(0)
	return c
}

// join replaces a cluster's session, and keeps its history.
func (f *fleet) join(name string, p *prober) *cluster {
	at, found := f.find(name)
	if !found {
		f.clusters = slices.Insert(f.clusters, at, &cluster{record: newRecord(name)})
	}
	c := f.clusters[at]
	if c.member {
		c.session.stop()
	}
	c.member, c.fromSecret, c.session, c.nodes = true, false, &session{prober: p}, topology{}.after(c.nodes)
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

// alarm has a cluster probed now, and in quick succession while it fails, as an outage may be over before the period is.
func (f *fleet) alarm(name string) {
	if c := f.member(name); c != nil {
		if c.session.alarm.IsZero() {
			c.session.alarm = f.sources.Now()
		}
		c.session.probes.Again()
	}
}

func (f *fleet) onProbe(c *cluster, p probe) {
	s := c.session
	if c.add(p, f.config); p.Nodes != nil {
		c.nodes = p.Nodes.after(c.nodes)
	}
	s.probed, c.nodes = true, c.latestNodes()
	f.recheck()

	period, nodePatience := f.config.Period, time.Duration(0)
	if p.ok() {
		nodePatience = f.config.nodePatience()
	}
	if p.ok() && c.streak == 0 && !p.Began.Before(s.alarm) {
		s.alarm = time.Time{}
	} else if !s.alarm.IsZero() {
		// The pace slackens, so that an outage of any length is timed to a tenth.
		period = min(period, max(quickestPeriod, p.Ended.Sub(s.alarm)/10))
	}
	s.probes.Every(period)
	s.nodes.Optional(nodePatience)
	if tell := f.config.OnStatus; tell != nil {
		status := c.status()
		s.prober.beforeNext(func() { tell(status) })
	}
}

func (c *cluster) latestNodes() topology { return c.session.topology().after(c.nodes) }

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
