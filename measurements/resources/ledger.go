package resources

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

// usualGap is the longest that a healthy kubelet goes without a new reading, with room to spare.
const usualGap = time.Minute

type pod struct {
	node       string
	containers []containerStatus
}

type containerStatus struct {
	name     string
	restarts int32
	// ran is set once the container has started.
	ran, running bool
	// brief marks an init container that is no sidecar. Only its restarts count.
	brief bool
}

var podView = framework.NewView(slim, "spec.nodeName", "spec.initContainers.name", "spec.initContainers.restartPolicy",
	"status.containerStatuses", "status.initContainerStatuses")

func slim(object *corev1.Pod) pod {
	p := pod{node: object.Spec.NodeName}
	for _, status := range slices.Concat(object.Status.InitContainerStatuses, object.Status.ContainerStatuses) {
		running := status.State.Running != nil
		p.containers = append(p.containers, containerStatus{
			name: status.Name, restarts: status.RestartCount, running: running,
			ran: running || status.State.Terminated != nil || status.LastTerminationState.Terminated != nil,
			brief: slices.ContainsFunc(object.Spec.InitContainers, func(c corev1.Container) bool {
				return c.Name == status.Name && c.RestartPolicy == nil
			}),
		})
	}
	return p
}

// container is a selected one, of a pod that exists.
type container struct {
	containerStatus
	id   containerID
	node *node
	// inherited is set while the run that was going at the start has not been read. Its CPU time so far does not count.
	inherited bool
	// runs counts the runs since the start, and runsRead those with a reading.
	runs, runsRead int
	last           reading
	// heard is when the last new reading came, or the run began. The kubelet took that reading after takenAfter.
	heard, takenAfter time.Time
}

// node is one with selected containers. It has a poll while any of them runs.
type node struct {
	name       string
	containers map[containerID]*container
	poll       *fold.Source
	last       nodeScrape
	// answered is when the last good scrape began.
	answered time.Time
}

// ledger adds up pod events and readings. It keeps nothing of a pod that has gone.
type ledger struct {
	connect func(*framework.Env, Config) (func(context.Context, string) nodeScrape, error)
	read    func(context.Context, string) nodeScrape
	sources *fold.Sources
	watch   *fold.Source
	config  Config
	pods    map[types.UID][]*container
	nodes   map[string]*node

	// The latest gather began at asked, and awaited are the containers that it is still to have a reading of.
	asked   time.Time
	awaited map[*container]bool

	selected, readings, restarts int
	cpuSeconds, peak             float64
	peakOf                       containerID
	memory                       reports.Timeline
	// holes counts what went unread for good, and firstHole describes one.
	holes     int
	firstHole string
	// simulatedNode is set once a selected container has been on one. No reading can then change the verdict.
	simulatedNode string
}

func newLedger() *ledger { return &ledger{connect: kubelets} }

func (l *ledger) Attach(sources *fold.Sources, config Config) (err error) {
	config.Period, config.Timeout = cmp.Or(config.Period, defaultPeriod), cmp.Or(config.Timeout, defaultTimeout)
	*l = ledger{
		connect: l.connect, sources: sources, config: config,
		pods: map[types.UID][]*container{}, nodes: map[string]*node{}, awaited: map[*container]bool{},
	}
	if l.read, err = l.connect(sources.Env(), config); err == nil {
		l.watch = fold.Watch(sources, podView, config.query(), l.onPod)
	}
	return err
}

func (l *ledger) onPod(change fold.Change[pod]) {
	p := change.Object()
	if change.New == nil {
		for _, c := range l.pods[p.UID] {
			l.forget(c)
		}
		delete(l.pods, p.UID)
		return
	}
	for _, status := range p.Value.containers {
		if l.config.Container != "" && status.name != l.config.Container {
			continue
		}
		c := l.containerOf(p, status.name)
		if change.Initial {
			c.containerStatus, c.inherited = status, status.running
		}
		l.update(c, status)
	}
}

func (l *ledger) containerOf(p *framework.Object[pod], name string) *container {
	if at := slices.IndexFunc(l.pods[p.UID], func(c *container) bool { return c.id.Container == name }); at >= 0 {
		return l.pods[p.UID][at]
	}
	n := cmp.Or(l.nodes[p.Value.node], &node{name: p.Value.node, containers: map[containerID]*container{}})
	c := &container{id: containerID{p.Namespace, p.Name, name}, node: n}
	l.nodes[n.name], n.containers[c.id], l.pods[p.UID] = n, c, append(l.pods[p.UID], c)
	return c
}

func (l *ledger) update(c *container, status containerStatus) {
	restarts := max(0, int(status.restarts-c.restarts))
	begun := restarts
	if status.ran && !c.ran || c.inherited && c.runs == 0 {
		begun++
	}
	if c.runs > 0 && c.running && (!status.running || restarts > 0) {
		l.checkGap(c)
		c.inherited = false
	}
	if begun > 0 {
		if c.runs == 0 {
			l.selected++
		}
		c.heard = l.sources.Now()
	}
	l.restarts += restarts
	c.runs += begun
	status.ran = status.ran || c.ran
	c.containerStatus = status
	l.review(c)
	// A node whose containers have ended is asked too, as it may be simulated.
	if n := c.node; (begun > 0 || c.running) && n.poll == nil && l.simulatedNode == "" {
		read, name := l.read, n.name
		n.poll = fold.Poll(l.sources, fold.Probe[nodeScrape]{
			Read: func(ctx context.Context) (nodeScrape, error) { return read(ctx, name), nil },
		}, func(r fold.Reading[nodeScrape]) { l.onScrape(n, r) }).Optional(usualGap)
	}
}

func (l *ledger) forget(c *container) {
	if c.running {
		l.checkGap(c)
	}
	if c.unread() {
		l.hole(c.explain("went unread"))
	}
	delete(l.awaited, c)
	if c.node.containers[c.id] == c {
		delete(c.node.containers, c.id)
	}
}

func (c *container) unread() bool { return !c.brief && c.runsRead < c.runs }

func (l *ledger) checkGap(c *container) {
	if gap := l.sources.Now().Sub(c.heard); !c.brief && gap > usualGap+2*l.config.Period {
		l.hole(c.explain("had no reading for " + gap.Round(time.Second).String()))
	}
}

func (l *ledger) hole(what string) {
	if l.holes++; l.holes == 1 {
		l.firstHole = what
	}
}

func (c *container) explain(what string) string {
	if trouble := c.node.last.Trouble; trouble != "" {
		return fmt.Sprintf("%s %s (node %s: %s)", c.id, what, c.node.name, trouble)
	}
	return fmt.Sprintf("%s %s", c.id, what)
}

func (l *ledger) onScrape(n *node, scrape fold.Reading[nodeScrape]) {
	for _, r := range scrape.Value.Readings {
		if c := n.containers[r.ID]; c != nil && c.runs > 0 && !c.brief && r.Stamp > c.last.Stamp {
			l.record(c, r)
		}
	}
	if n.last = scrape.Value; n.last.Simulated {
		l.simulatedNode = cmp.Or(l.simulatedNode, n.name)
	} else if n.last.Trouble == "" {
		n.answered = scrape.Began
	}
	n.last.Readings = nil
	period, running := l.config.Period, false
	for _, c := range n.containers {
		l.review(c)
		if running = running || c.running; l.awaited[c] && scrape.At.Sub(l.asked) < l.config.Timeout {
			period = min(period, gatherPeriod)
		}
	}
	if n.poll.Every(period); !running || l.simulatedNode != "" {
		n.poll.Stop()
		n.poll = nil
	}
}

func (l *ledger) record(c *container, r reading) {
	if c.running {
		l.checkGap(c)
	}
	if c.runsRead > 0 && r.Started == c.last.Started && r.CPUSeconds >= c.last.CPUSeconds {
		l.cpuSeconds += r.CPUSeconds - c.last.CPUSeconds
	} else if c.runsRead++; !c.inherited {
		l.cpuSeconds += r.CPUSeconds
	}
	if r.Memory > l.peak {
		l.peak, l.peakOf = r.Memory, c.id
		l.memory.Set(l.sources.Now(), l.peak)
	}
	l.readings++
	c.last, c.heard, c.takenAfter, c.inherited = r, l.sources.Now(), c.node.answered, false
}

func (l *ledger) behind(c *container) bool {
	return c.running && !c.brief && c.takenAfter.Before(l.asked)
}

func (l *ledger) review(c *container) {
	if delete(l.awaited, c); l.behind(c) && !c.node.last.Refused {
		l.awaited[c] = true
	}
}

func (l *ledger) Wait(Config) fold.Wait {
	l.asked = l.sources.Now()
	for _, name := range slices.Sorted(maps.Keys(l.nodes)) {
		if n := l.nodes[name]; n.poll != nil {
			for _, c := range n.containers {
				l.review(c)
			}
			n.poll.Again()
		}
	}
	return fold.Wait{Timeout: l.config.Timeout, Done: func() bool { return len(l.awaited) == 0 || l.simulatedNode != "" }}
}

func (l *ledger) Write(sheet *fold.Sheet, config Config) {
	if l.simulatedNode != "" {
		sheet.Doubt(fmt.Sprintf("selected pods ran on simulated nodes, such as %s, which have no usage to read: use real nodes", l.simulatedNode))
		return
	}
	if l.selected == 0 {
		what := "container"
		if config.Container != "" {
			what = fmt.Sprintf("container %q", config.Container)
		}
		sheet.Doubt(fmt.Sprintf("no %s of a %s was seen to run", what, selection.Describe("pod", config.query())))
		return
	}
	var lacking []string
	for _, containers := range l.pods {
		for _, c := range containers {
			if c.unread() {
				lacking = append(lacking, c.explain("went unread"))
			} else if l.behind(c) {
				lacking = append(lacking, c.explain("has no new reading"))
			}
		}
	}
	slices.Sort(lacking)
	holes := l.holes + len(lacking)
	lacking = append(lacking, l.firstHole)
	if l.readings > 0 {
		memory, cpu := memoryMetric.Of(l.peak, l.readings), cpuMetric.Of(l.cpuSeconds, l.readings)
		if holes > 0 {
			memory, cpu = orMore(memory), orMore(cpu)
		}
		sheet.Max(memory)
		sheet.Count(cpu)
		sheet.Series(memoryMetric, &l.memory)
		sheet.Notef("the largest container was %s", l.peakOf)
	}
	sheet.From(l.watch).Count(restartsMetric.Of(float64(l.restarts), l.selected))
	sheet.Require(fold.Exactly(restartsMetric.Name, 0), "")
	switch {
	case holes == 1:
		sheet.Doubt(lacking[0])
	case holes > 1:
		sheet.Doubt(fmt.Sprintf("%s, and readings are lacking in %d more cases", lacking[0], holes-1))
	case l.readings == 0:
		sheet.Doubt("only init containers ran, and those are not read")
	}
}

func orMore(m reports.Metric) reports.Metric { return m.Between(m.Value, math.Inf(1)) }
