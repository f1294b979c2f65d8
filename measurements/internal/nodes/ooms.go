package nodes

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/census"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const oomsOff = "clusterOOMsTrackerEnabled is not set, so OOM kills are not counted"

var (
	oomsMetric = framework.MetricInfo{
		Name: "ooms", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "OOM kills since the start, of processes that are not ignored.",
	}
	ignoredOOMsMetric = framework.MetricInfo{
		Name: "ooms_ignored", Unit: reports.Count,
		Doc: "OOM kills of ignored processes.",
	}
	pastOOMsMetric = framework.MetricInfo{
		Name: "ooms_past", Unit: reports.Count,
		Doc: "OOM kills from before the start.",
	}

	killedProcess = regexp.MustCompile(`Kill(?:ed)? process \d+ \((.+?)\)`)
)

type oomKill struct {
	node, process string
	// count is 0 for any other event.
	count int
}

var oomView = framework.NewView(func(e *corev1.Event) oomKill {
	if e.Reason != "OOMKilling" {
		return oomKill{}
	}
	kill := oomKill{node: e.InvolvedObject.Name, process: "a process", count: max(int(e.Count), 1)}
	if match := killedProcess.FindStringSubmatch(e.Message); match != nil {
		kill.process = match[1]
	}
	return kill
}, "reason", "message", "count", "involvedObject.name")

// OOMsConfig says which kills count.
type OOMsConfig struct {
	ClusterOOMsTrackerEnabled   bool   `json:"clusterOOMsTrackerEnabled"   doc:"Count node-problem-detector's OOMKilling events."`
	ClusterOOMsIgnoredProcesses string `json:"clusterOOMsIgnoredProcesses" doc:"Names of processes, with commas between them."`
	ClusterOOMsFailureEnabled   *bool  `json:"clusterOOMsFailureEnabled"   doc:"Whether a kill fails. Default: true."`
}

// enforced reports whether a kill fails the run.
func (c OOMsConfig) enforced() bool {
	return c.ClusterOOMsTrackerEnabled && ptr.Deref(c.ClusterOOMsFailureEnabled, true)
}

// Needs reports a skip if the tracker is off.
func (c OOMsConfig) Needs() framework.Needs {
	if !c.ClusterOOMsTrackerEnabled {
		return framework.Needs{Skips: []framework.Skip{{Reason: oomsOff}}}
	}
	return framework.Needs{HasLimit: c.enforced(), VacuousMetrics: []string{oomsMetric.Name}}
}

// OOMsMetrics are those of [OOMs].
func OOMsMetrics() []framework.MetricInfo {
	return []framework.MetricInfo{oomsMetric, ignoredOOMsMetric, pastOOMsMetric}
}

// OOMs is the fold that counts node-problem-detector's reports of OOM kills.
type OOMs struct {
	params.Adjuster[OOMsConfig]
	events *fold.Source
	// kills are counted by node and process.
	kills map[oomKill]int
	past  int
	// detector is set once node-problem-detector is known to run somewhere.
	detector bool
}

func (m *OOMs) Attach(sources *fold.Sources, config OOMsConfig) error {
	*m = OOMs{kills: map[oomKill]int{}}
	if !config.ClusterOOMsTrackerEnabled {
		return nil
	}
	m.events = fold.Watch(sources, oomView, framework.Query{FieldSelector: "reason=OOMKilling"}, m.onEvent)
	fold.Watch(sources, nodeView, framework.Query{}, func(c fold.Change[node]) {
		m.detector = m.detector || c.Object().Value.detectsOOMs
	})
	return nil
}

func (m *OOMs) onEvent(e fold.Change[oomKill]) {
	if e.New == nil || e.New.Value.count == 0 {
		return
	}
	kill := e.New.Value
	if e.Old != nil {
		kill.count -= e.Old.Value.count
	}
	m.detector = true
	if e.Initial {
		m.past += kill.count
	} else if kill.count > 0 {
		m.kills[oomKill{node: kill.node, process: kill.process}] += kill.count
	}
}

// Skipped is why there is nothing to count, if so.
func (m *OOMs) Skipped() string {
	if m.events == nil {
		return oomsOff
	}
	if !m.detector {
		return "no node runs node-problem-detector, so OOM kills would go unreported"
	}
	return ""
}

func (m *OOMs) Write(sheet *fold.Sheet, config OOMsConfig) {
	if why := m.Skipped(); why != "" {
		census.Skip(sheet, oomsMetric.Name, why, config.enforced())
		return
	}
	ignore := strings.FieldsFunc(config.ClusterOOMsIgnoredProcesses, func(c rune) bool { return c == ',' || c == '\n' })
	var counted, ignored int
	var names []string
	for kill, times := range m.kills {
		if slices.ContainsFunc(ignore, func(name string) bool { return strings.TrimSpace(name) == kill.process }) {
			ignored += times
			continue
		}
		counted += times
		names = append(names, fmt.Sprintf("%s was killed on %s", kill.process, kill.node))
	}
	// Events are kept for much longer than a gap in a watch lasts, so the present state has them all.
	sheet.From(m.events).Current(
		oomsMetric.Of(float64(counted), 1),
		ignoredOOMsMetric.Of(float64(ignored), 1),
		pastOOMsMetric.Of(float64(m.past), 1),
	)
	census.Forbid(sheet, oomsMetric.Name, selection.FirstFew(names), config.enforced())
}
