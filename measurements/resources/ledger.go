package resources

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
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

// container is one that has run since the start.
type container struct {
	containerStatus
	id   containerID
	node string
	// inherited is set while the run that was going at the start has not been read. Its CPU time so far does not count.
	inherited bool
	// runs counts the runs since the start, and runsRead those with a reading.
	runs, runsRead int
	last           reading
	// heard is when the last new reading came, or the run began.
	heard time.Time
}

// ledger adds up pod events and readings. It keeps nothing of a pod that has gone.
type ledger struct {
	only       string
	longestGap time.Duration
	pods       map[types.UID]map[string]*container
	onNode     map[string]map[*container]bool
	// trouble is why a node's last scrape failed.
	trouble map[string]error

	selected, readings, restarts int
	cpuSeconds, peak             float64
	peakOf                       containerID
	memory                       reports.Timeline
	// holes counts what went unread for good, and firstHole describes one.
	holes     int
	firstHole string
	// simulatedNode is set once a selected container has been on one.
	simulatedNode string
}

func newLedger(config Config) *ledger {
	return &ledger{
		only: config.Container, longestGap: usualGap + 2*config.Period,
		pods: map[types.UID]map[string]*container{}, onNode: map[string]map[*container]bool{}, trouble: map[string]error{},
	}
}

func (l *ledger) onPod(e framework.Event[pod]) {
	if e.New == nil {
		for _, c := range l.pods[e.Old.UID] {
			l.forget(c, e.At)
		}
		delete(l.pods, e.Old.UID)
		return
	}
	for _, status := range e.New.Value.containers {
		if l.only != "" && status.name != l.only {
			continue
		}
		c := l.pods[e.New.UID][status.name]
		if c == nil {
			c = l.add(e.New, status.name)
		}
		if e.Initial {
			c.containerStatus, c.inherited = status, status.running
		}
		l.update(c, status, e.At)
	}
}

func (l *ledger) add(p *framework.Object[pod], name string) *container {
	c := &container{id: containerID{p.Namespace, p.Name, name}, node: p.Value.node}
	if l.pods[p.UID] == nil {
		l.pods[p.UID] = map[string]*container{}
	}
	if l.onNode[c.node] == nil {
		l.onNode[c.node] = map[*container]bool{}
	}
	l.pods[p.UID][name], l.onNode[c.node][c] = c, true
	return c
}

func (l *ledger) update(c *container, status containerStatus, at time.Time) {
	restarts := max(0, int(status.restarts-c.restarts))
	begun := restarts
	if status.ran && !c.ran || c.inherited && c.runs == 0 {
		begun++
	}
	if c.runs > 0 && c.running && (!status.running || restarts > 0) {
		l.checkGap(c, at)
		c.inherited = false
	}
	if begun > 0 {
		if c.runs == 0 {
			l.selected++
		}
		c.heard = at
	}
	l.restarts += restarts
	c.runs += begun
	status.ran = status.ran || c.ran
	c.containerStatus = status
}

func (l *ledger) forget(c *container, at time.Time) {
	if c.running {
		l.checkGap(c, at)
	}
	if c.unread() {
		l.hole(l.explain(c, "went unread"))
	}
	if delete(l.onNode[c.node], c); len(l.onNode[c.node]) == 0 {
		delete(l.onNode, c.node)
		delete(l.trouble, c.node)
	}
}

func (c *container) unread() bool { return !c.brief && c.runsRead < c.runs }

func (l *ledger) checkGap(c *container, now time.Time) {
	if gap := now.Sub(c.heard); !c.brief && gap > l.longestGap {
		l.hole(l.explain(c, "had no reading for "+gap.Round(time.Second).String()))
	}
}

func (l *ledger) hole(what string) {
	if l.holes++; l.holes == 1 {
		l.firstHole = what
	}
}

func (l *ledger) explain(c *container, what string) string {
	if err := l.trouble[c.node]; err != nil {
		return fmt.Sprintf("%s %s (node %s: %v)", c.id, what, c.node, err)
	}
	return fmt.Sprintf("%s %s", c.id, what)
}

// nodesToScrape also names a node whose containers ended unread, until it is known not to be simulated.
func (l *ledger) nodesToScrape() []string {
	var nodes []string
	for node, containers := range l.onNode {
		trouble, asked := l.trouble[node]
		if errors.Is(trouble, errSimulated) {
			continue
		}
		for c := range containers {
			if c.running || !asked && c.runs > 0 {
				nodes = append(nodes, node)
				break
			}
		}
	}
	return nodes
}

func (l *ledger) onScrape(node string, readings map[containerID]reading, err error, now time.Time) {
	if errors.Is(err, errSimulated) {
		l.simulatedNode = node
	}
	if l.onNode[node] == nil {
		return
	}
	l.trouble[node] = err
	for c := range l.onNode[node] {
		if r, ok := readings[c.id]; ok && c.runs > 0 && !c.brief && r.stamp > c.last.stamp {
			l.record(c, r, now)
		}
	}
}

func (l *ledger) record(c *container, r reading, now time.Time) {
	if c.running {
		l.checkGap(c, now)
	}
	if c.runsRead > 0 && r.started == c.last.started && r.cpuSeconds >= c.last.cpuSeconds {
		l.cpuSeconds += r.cpuSeconds - c.last.cpuSeconds
	} else if c.runsRead++; !c.inherited {
		l.cpuSeconds += r.cpuSeconds
	}
	if r.memory > l.peak {
		l.peak, l.peakOf = r.memory, c.id
		l.memory.Set(now, l.peak)
	}
	l.readings++
	c.last, c.heard, c.inherited = r, now, false
}

// awaits reports whether a running container is still to be read anew. held keeps the stamps that the gather first found.
func (l *ledger) awaits(held map[*container]int64) bool {
	if l.simulatedNode != "" {
		return false // no reading would change the verdict
	}
	waiting := false
	for node, containers := range l.onNode {
		for c := range containers {
			if _, known := held[c]; !known && l.trouble[node] == nil {
				held[c] = c.last.stamp
			}
			waiting = waiting || c.behind(held) && !refused(l.trouble[node])
		}
	}
	return waiting
}

func (c *container) behind(held map[*container]int64) bool {
	stamp, known := held[c]
	return c.running && !c.brief && (!known || c.last.stamp <= stamp)
}

func (l *ledger) report(result *reports.Result, held map[*container]int64, spells []reports.BlindSpell, now time.Time) {
	if l.simulatedNode != "" {
		result.Doubt(fmt.Sprintf("selected pods ran on simulated nodes, such as %s, which have no usage to read: use real nodes", l.simulatedNode))
		return
	}
	if l.selected == 0 {
		return
	}
	var lacking []string
	for _, containers := range l.pods {
		for _, c := range containers {
			if c.unread() {
				lacking = append(lacking, l.explain(c, "went unread"))
			} else if c.behind(held) {
				lacking = append(lacking, l.explain(c, "has no new reading"))
			}
		}
	}
	slices.Sort(lacking)
	holes := l.holes + len(lacking)
	if l.holes > 0 {
		lacking = append(lacking, l.firstHole)
	}
	restarts := restartsMetric.Of(float64(l.restarts), l.selected)
	if slices.ContainsFunc(spells, func(s reports.BlindSpell) bool { return s.Lossy }) {
		restarts = orMore(restarts)
		lacking, holes = append(lacking, "pods may have come and gone while the watch was blind"), holes+1
	}
	if l.readings > 0 {
		memory, cpu := memoryMetric.Of(l.peak, l.readings), cpuMetric.Of(l.cpuSeconds, l.readings)
		if holes > 0 {
			memory, cpu = orMore(memory), orMore(cpu)
		}
		result.Add(memory, cpu)
		result.AddTimeline(memory, &l.memory, now)
		result.Notes = append(result.Notes, "the largest container was "+l.peakOf.String())
	}
	result.Add(restarts)
	result.Require("restarts == 0", "")
	switch {
	case holes == 1:
		result.Doubt(lacking[0])
	case holes > 1:
		result.Doubt(fmt.Sprintf("%s, and readings are lacking in %d more cases", lacking[0], holes-1))
	case l.readings == 0:
		result.Doubt("only init containers ran, and those are not read")
	}
}

func orMore(m reports.Metric) reports.Metric { return m.Between(m.Value, math.Inf(1)) }
