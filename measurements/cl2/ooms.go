package cl2

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	oomsName = "ClusterOOMsTracker"
	oomsOff  = "clusterOOMsTrackerEnabled is not set, so OOM kills are not counted"
)

var (
	oomsMetric        = framework.MetricInfo{Name: "ooms", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "OOM kills since the start, of processes that are not ignored."}
	ignoredOOMsMetric = framework.MetricInfo{Name: "ooms_ignored", Unit: reports.Count, Doc: "Those of ignored processes."}
	pastOOMsMetric    = framework.MetricInfo{Name: "ooms_past", Unit: reports.Count, Doc: "Those from before the start."}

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

type oomsConfig struct {
	ClusterOOMsTrackerEnabled   bool   `json:"clusterOOMsTrackerEnabled"   doc:"Count node-problem-detector's OOMKilling events."`
	ClusterOOMsIgnoredProcesses string `json:"clusterOOMsIgnoredProcesses" doc:"Names of processes, with commas between them."`
	ClusterOOMsFailureEnabled   *bool  `json:"clusterOOMsFailureEnabled"   doc:"Whether a kill fails. Default: true."`
}

func (c oomsConfig) Skips() []string {
	if !c.ClusterOOMsTrackerEnabled {
		return []string{oomsOff}
	}
	return nil
}

func oomsMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: oomsName, Summary: "Counts OOM kills on nodes. It is skipped where no node-problem-detector would report them.",
		PassRule: "No process was killed, but for ignored ones.",
		Metrics:  []framework.MetricInfo{oomsMetric, ignoredOOMsMetric, pastOOMsMetric}, NeedsStart: true,
	}, func(config oomsConfig) *ooms { return &ooms{config: config} })
}

type ooms struct {
	config oomsConfig
	loop   *framework.Loop
	// kills are counted by node and process.
	kills    map[oomKill]int
	past     int
	detector bool
}

func (m *ooms) Start(ctx context.Context, env *framework.Env) (err error) {
	if !m.config.ClusterOOMsTrackerEnabled {
		return nil
	}
	m.kills = map[oomKill]int{}
	m.loop, err = follow(ctx, env, func(loop *framework.Loop) {
		framework.Watch(loop, oomView, framework.Query{FieldSelector: "reason=OOMKilling"}, m.onEvent)
		framework.Watch(loop, nodeView, framework.Query{}, func(e framework.Event[node]) {
			m.detector = m.detector || e.New != nil && e.New.Value.detectsOOMs
		})
	})
	return err
}

func (m *ooms) onEvent(e framework.Event[oomKill]) {
	if e.New == nil || e.New.Value.count == 0 {
		return
	}
	kill := e.New.Value
	if e.Old != nil {
		kill.count -= e.Old.Value.count
	}
	if m.detector = true; e.Initial {
		m.past += kill.count
	} else if kill.count > 0 {
		m.kills[oomKill{node: kill.node, process: kill.process}] += kill.count
	}
}

func (m *ooms) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

func (m *ooms) GatherWith(ctx context.Context, config oomsConfig) (reports.Result, error) {
	if m.loop == nil {
		return skipped(oomsName, oomsOff), nil
	}
	r := reports.Result{Method: oomsName}
	// Events outlive any blind spell by far, so the present state has them all.
	if err := m.loop.CatchUp(ctx, framework.State); err != nil {
		r.Doubt(err.Error())
	}
	ignore := strings.FieldsFunc(config.ClusterOOMsIgnoredProcesses, func(c rune) bool { return c == ',' || c == '\n' })
	m.loop.Do(func() {
		if !m.detector {
			r.Decide("", reports.Skipped, "no node runs node-problem-detector, so OOM kills would go unreported")
			return
		}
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
		r.Add(oomsMetric.Of(float64(counted), 1), ignoredOOMsMetric.Of(float64(ignored), 1), pastOOMsMetric.Of(float64(m.past), 1))
		failOrNote(&r, oomsMetric.Name, firstFew(names), ptr.Deref(config.ClusterOOMsFailureEnabled, true))
	})
	return r, nil
}
