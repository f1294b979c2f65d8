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
	// initOnly marks an init container that is not a sidecar. Only its restarts count.
	initOnly bool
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
			initOnly: slices.ContainsFunc(object.Spec.InitContainers, func(c corev1.Container) bool {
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
	// ranBeforeStart is set while the run that was going at the start has not been read. Its CPU time so far does not count.
	ranBeforeStart bool
	// runs counts the runs since the start, and runsRead those with a reading.
	runs, runsRead int
	last           reading
	// lastReadingAt is when the last new reading arrived, or else when the run began.
	lastReadingAt time.Time
	// takenAfter is a time that the last reading is known to be newer than.
	takenAfter time.Time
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

// containerUsage adds up pod events and readings. It keeps nothing of a pod that has gone.
type containerUsage struct {
	connect func(*framework.Env, Config) (func(context.Context, string) nodeScrape, error)
	read    func(context.Context, string) nodeScrape
	sources *fold.Sources
	watch   *fold.Source
	config  Config
	pods    map[types.UID][]*container
	nodes   map[string]*node

	// gatherBegan is when the latest gather began. awaited are the containers that have had no reading since.
	gatherBegan time.Time
	awaited     map[*container]bool

	selected, readings, restarts int
	cpuSeconds, peak             float64
	peakOf                       containerID
	memory                       reports.Timeline
	// missed counts the readings that were missed for good, and firstMissed describes the first.
	missed      int
	firstMissed string
	// simulatedNode is set once a selected container has been on one. No reading can then change the verdict.
	simulatedNode string
}

func newContainerUsage() *containerUsage { return &containerUsage{connect: kubelets} }

func (u *containerUsage) Attach(sources *fold.Sources, config Config) error {
	read, err := u.connect(sources.Env(), config)
	if err != nil {
		return err
	}
	config.Period = cmp.Or(config.Period, defaultPeriod)
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	*u = containerUsage{
		connect: u.connect, read: read, sources: sources, config: config,
		pods: map[types.UID][]*container{}, nodes: map[string]*node{}, awaited: map[*container]bool{},
	}
	u.watch = fold.Watch(sources, podView, config.query(), u.onPod)
	return nil
}

func (u *containerUsage) onPod(change fold.Change[pod]) {
	p := change.Object()
	if change.New == nil {
		for _, c := range u.pods[p.UID] {
			u.forget(c)
		}
		delete(u.pods, p.UID)
		return
	}
	for _, status := range p.Value.containers {
		if u.config.Container != "" && status.name != u.config.Container {
			continue
		}
		c := u.containerOf(p, status.name)
		if change.Initial {
			c.containerStatus, c.ranBeforeStart = status, status.running
		}
		u.update(c, status)
	}
}

func (u *containerUsage) containerOf(p *framework.Object[pod], name string) *container {
	if at := slices.IndexFunc(u.pods[p.UID], func(c *container) bool { return c.id.Container == name }); at >= 0 {
		return u.pods[p.UID][at]
	}
	n := cmp.Or(u.nodes[p.Value.node], &node{name: p.Value.node, containers: map[containerID]*container{}})
	c := &container{id: containerID{p.Namespace, p.Name, name}, node: n}
	u.nodes[n.name] = n
	n.containers[c.id] = c
	u.pods[p.UID] = append(u.pods[p.UID], c)
	return c
}

// update takes a container's new status.
func (u *containerUsage) update(c *container, status containerStatus) {
	restarts := max(0, int(status.restarts-c.restarts))
	newRuns := restarts
	if c.beginsFirstRun(status) {
		newRuns++
	}
	runEnded := c.runs > 0 && c.running && (!status.running || restarts > 0)
	if runEnded {
		u.checkGap(c)
		c.ranBeforeStart = false
	}
	if newRuns > 0 {
		if c.runs == 0 {
			u.selected++
		}
		c.lastReadingAt = u.sources.Now()
	}
	u.restarts += restarts
	c.runs += newRuns
	status.ran = status.ran || c.ran
	c.containerStatus = status
	u.updateAwaited(c)
	// The node is scraped even if the container has ended already, as the node may turn out to be simulated.
	if newRuns > 0 || c.running {
		u.startScraping(c.node)
	}
}

// beginsFirstRun is true when a container first starts, and when one that was running at the start is first seen.
func (c *container) beginsFirstRun(status containerStatus) bool {
	return status.ran && !c.ran || c.ranBeforeStart && c.runs == 0
}

func (u *containerUsage) startScraping(n *node) {
	if n.poll != nil || u.simulatedNode != "" {
		return
	}
	read, name := u.read, n.name
	probe := fold.Probe[nodeScrape]{Read: func(ctx context.Context) (nodeScrape, error) { return read(ctx, name), nil }}
	n.poll = fold.Poll(u.sources, probe, func(r fold.Reading[nodeScrape]) { u.onScrape(n, r) }).Optional(usualGap)
}

func (u *containerUsage) forget(c *container) {
	if c.running {
		u.checkGap(c)
	}
	if c.unread() {
		u.noteMissed(c.explain("went unread"))
	}
	delete(u.awaited, c)
	if c.node.containers[c.id] == c {
		delete(c.node.containers, c.id)
	}
}

func (c *container) unread() bool { return !c.initOnly && c.runsRead < c.runs }

func (u *containerUsage) checkGap(c *container) {
	if gap := u.sources.Now().Sub(c.lastReadingAt); !c.initOnly && gap > usualGap+2*u.config.Period {
		u.noteMissed(c.explain("had no reading for " + gap.Round(time.Second).String()))
	}
}

func (u *containerUsage) noteMissed(what string) {
	u.missed++
	if u.missed == 1 {
		u.firstMissed = what
	}
}

func (c *container) explain(what string) string {
	if trouble := c.node.last.Trouble; trouble != "" {
		return fmt.Sprintf("%s %s (node %s: %s)", c.id, what, c.node.name, trouble)
	}
	return fmt.Sprintf("%s %s", c.id, what)
}

func (u *containerUsage) onScrape(n *node, scrape fold.Reading[nodeScrape]) {
	for _, r := range scrape.Value.Readings {
		if c := n.containers[r.ID]; c != nil && c.runs > 0 && !c.initOnly && r.Stamp > c.last.Stamp {
			u.record(c, r)
		}
	}
	n.last = scrape.Value
	n.last.Readings = nil
	if n.last.Simulated {
		u.simulatedNode = cmp.Or(u.simulatedNode, n.name)
	} else if n.last.Trouble == "" {
		n.answered = scrape.Began
	}
	u.planNextScrape(n, scrape.At)
}

// planNextScrape scrapes more often while a gather waits for the node, and stops once nothing runs on the node.
func (u *containerUsage) planNextScrape(n *node, now time.Time) {
	period := u.config.Period
	gatherWaits := now.Sub(u.gatherBegan) < u.config.Timeout
	anyRunning := false
	for _, c := range n.containers {
		u.updateAwaited(c)
		anyRunning = anyRunning || c.running
		if gatherWaits && u.awaited[c] {
			period = min(period, gatherPeriod)
		}
	}
	n.poll.Every(period)
	if !anyRunning || u.simulatedNode != "" {
		n.poll.Stop()
		n.poll = nil
	}
}

// record takes a container's new reading.
func (u *containerUsage) record(c *container, r reading) {
	if c.running {
		u.checkGap(c)
	}
	sameRun := c.runsRead > 0 && r.Started == c.last.Started && r.CPUSeconds >= c.last.CPUSeconds
	if sameRun {
		u.cpuSeconds += r.CPUSeconds - c.last.CPUSeconds
	} else {
		c.runsRead++
		if !c.ranBeforeStart {
			u.cpuSeconds += r.CPUSeconds
		}
	}
	if r.Memory > u.peak {
		u.peak, u.peakOf = r.Memory, c.id
		u.memory.Set(u.sources.Now(), u.peak)
	}
	u.readings++
	c.last = r
	c.lastReadingAt = u.sources.Now()
	c.takenAfter = c.node.answered
	c.ranBeforeStart = false
}

// needsNewReading reports whether a running container's last reading may be older than the latest gather.
func (u *containerUsage) needsNewReading(c *container) bool {
	return c.running && !c.initOnly && c.takenAfter.Before(u.gatherBegan)
}

// updateAwaited decides whether the gather waits for a container.
func (u *containerUsage) updateAwaited(c *container) {
	if u.needsNewReading(c) && !c.node.last.Refused {
		u.awaited[c] = true
	} else {
		delete(u.awaited, c)
	}
}

func (u *containerUsage) Wait(Config) fold.Wait {
	u.gatherBegan = u.sources.Now()
	for _, name := range slices.Sorted(maps.Keys(u.nodes)) {
		if n := u.nodes[name]; n.poll != nil {
			for _, c := range n.containers {
				u.updateAwaited(c)
			}
			n.poll.Again()
		}
	}
	return fold.Wait{Timeout: u.config.Timeout, Done: func() bool { return len(u.awaited) == 0 || u.simulatedNode != "" }}
}

func (u *containerUsage) Write(sheet *fold.Sheet, config Config) {
	if u.simulatedNode != "" {
		sheet.Doubt("selected pods ran on simulated nodes, such as " + u.simulatedNode +
			", which have no usage to read: use real nodes")
		return
	}
	if u.selected == 0 {
		what := "container"
		if config.Container != "" {
			what = fmt.Sprintf("container %q", config.Container)
		}
		sheet.Doubt(fmt.Sprintf("no %s of a %s was seen to run", what, selection.Describe("pod", config.query())))
		return
	}
	lacking := u.lackingReadings()
	missed := u.missed + len(lacking)
	lacking = append(lacking, u.firstMissed)
	if u.readings > 0 {
		memory, cpu := memoryMetric.Of(u.peak, u.readings), cpuMetric.Of(u.cpuSeconds, u.readings)
		if missed > 0 {
			memory, cpu = orMore(memory), orMore(cpu)
		}
		sheet.Max(memory)
		sheet.Count(cpu)
		sheet.Series(memoryMetric, &u.memory)
		sheet.Notef("the largest container was %s", u.peakOf)
	}
	sheet.From(u.watch).Count(restartsMetric.Of(float64(u.restarts), u.selected))
	sheet.Require(fold.Exactly(restartsMetric.Name, 0), "")
	switch {
	case missed == 1:
		sheet.Doubt(lacking[0])
	case missed > 1:
		sheet.Doubt(fmt.Sprintf("%s, and readings are lacking in %d more cases", lacking[0], missed-1))
	case u.readings == 0:
		sheet.Doubt("only init containers ran, and those are not read")
	}
}

// lackingReadings describes each existing container that has a run with no reading, or no new reading.
func (u *containerUsage) lackingReadings() (lacking []string) {
	for _, containers := range u.pods {
		for _, c := range containers {
			if c.unread() {
				lacking = append(lacking, c.explain("went unread"))
			} else if u.needsNewReading(c) {
				lacking = append(lacking, c.explain("has no new reading"))
			}
		}
	}
	slices.Sort(lacking)
	return lacking
}

func orMore(m reports.Metric) reports.Metric { return m.Between(m.Value, math.Inf(1)) }
