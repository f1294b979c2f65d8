package cl2

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	systemPodsName = "SystemPodMetrics"
	systemPodsOff  = "systemPodMetricsEnabled is not set, so restarts in kube-system are not counted"
)

var containerRestartsMetric = framework.MetricInfo{Name: "container_restarts", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "The most restarts since the start of any one container in kube-system, by the label container."}

type containerState struct {
	name, lastReason string
	restarts         int32
}

var containersView = framework.NewView(func(pod *corev1.Pod) (containers []containerState) {
	for _, status := range pod.Status.ContainerStatuses {
		last := ptr.Deref(status.LastTerminationState.Terminated, corev1.ContainerStateTerminated{})
		containers = append(containers, containerState{status.Name, last.Reason, status.RestartCount})
	}
	return containers
}, "status.containerStatuses.name", "status.containerStatuses.restartCount", "status.containerStatuses.lastState")

type systemPodsConfig struct {
	SystemPodMetricsEnabled        bool   `json:"systemPodMetricsEnabled"        doc:"Count container restarts in kube-system."`
	EnableRestartCountCheck        bool   `json:"enableRestartCountCheck"        doc:"Check the restarts against their limits."`
	SystemPodsFailureEnabled       *bool  `json:"systemPodsFailureEnabled"       doc:"Whether a broken limit fails. Default: true."`
	RestartCountThresholdOverrides string `json:"restartCountThresholdOverrides" doc:"YAML text that maps a container's name, or default, to its limit. Default: 0 for all."`
}

func (c systemPodsConfig) limits() (limits map[string]int, err error) {
	if strings.TrimSpace(c.RestartCountThresholdOverrides) != "" {
		err = userfile.Decode("restartCountThresholdOverrides", []byte(c.RestartCountThresholdOverrides), &limits)
	}
	return limits, err
}

func (c systemPodsConfig) Validate() error {
	_, err := c.limits()
	return err
}

func (c systemPodsConfig) Skips() []string {
	if !c.SystemPodMetricsEnabled {
		return []string{systemPodsOff}
	}
	return nil
}

func systemPodsMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: systemPodsName, Summary: "Counts container restarts in kube-system. It is skipped where that has no containers.",
		PassRule: "With enableRestartCountCheck, no container restarted more often than its limit.",
		Metrics:  []framework.MetricInfo{containerRestartsMetric}, Actions: []string{"pause", "unpause"}, NeedsStart: true,
	}, func(config systemPodsConfig) *systemPods { return &systemPods{config: config} })
}

type containerKey struct{ pod, container string }

type systemPods struct {
	config systemPodsConfig
	loop   *framework.Loop
	names  map[string]bool
	// restarts has only the containers that did restart, those of deleted pods included.
	restarts map[containerKey]containerState
}

func (m *systemPods) Start(ctx context.Context, env *framework.Env) (err error) {
	if !m.config.SystemPodMetricsEnabled {
		return nil
	}
	m.names, m.restarts = map[string]bool{}, map[containerKey]containerState{}
	m.loop, err = follow(ctx, env, func(loop *framework.Loop) {
		framework.Watch(loop, containersView, framework.Query{Namespace: metav1.NamespaceSystem}, m.onPod)
	})
	return err
}

func (m *systemPods) onPod(e framework.Event[[]containerState]) {
	if e.New == nil {
		return
	}
	for _, c := range e.New.Value {
		m.names[c.name] = true
		if e.Old != nil {
			if at := slices.IndexFunc(e.Old.Value, func(old containerState) bool { return old.name == c.name }); at >= 0 {
				c.restarts -= e.Old.Value[at].restarts
			}
		}
		if key := (containerKey{e.New.Name, c.name}); c.restarts > 0 && !e.Initial {
			c.restarts += m.restarts[key].restarts
			m.restarts[key] = c
		}
	}
}

// Act forgets, at unpause, the restarts so far.
func (m *systemPods) Act(ctx context.Context, action string, _ systemPodsConfig) error {
	if m.loop == nil || action != "unpause" {
		return nil
	}
	err := m.loop.CatchUp(ctx, framework.State)
	m.loop.Do(func() { clear(m.restarts) })
	return err
}

func (m *systemPods) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

func (m *systemPods) GatherWith(ctx context.Context, config systemPodsConfig) (reports.Result, error) {
	if m.loop == nil {
		return skipped(systemPodsName, systemPodsOff), nil
	}
	r := reports.Result{Method: systemPodsName}
	limits, err := config.limits()
	if err != nil {
		return r, err
	}
	if err := m.loop.CatchUp(ctx, framework.State); err != nil {
		r.Doubt(err.Error())
	}
	m.loop.Do(func() {
		if len(m.names) == 0 {
			r.Decide("", reports.Skipped, "kube-system has no containers whose restarts could be counted")
			return
		}
		most := map[string]int32{}
		var over []string
		for key, c := range m.restarts {
			most[c.name] = max(most[c.name], c.restarts)
			limit, own := limits[c.name]
			if !own {
				limit = limits["default"]
			}
			if int(c.restarts) > limit {
				over = append(over, strings.TrimSuffix(fmt.Sprintf("%s/%s restarted %d times with %d allowed: %s", key.pod, c.name, c.restarts, limit, c.lastReason), ": "))
			}
		}
		for _, name := range slices.Sorted(maps.Keys(m.names)) {
			metric := containerRestartsMetric.Of(float64(most[name]), 1)
			metric.Labels = map[string]string{"container": name}
			r.Add(metric)
		}
		failOrNote(&r, containerRestartsMetric.Name, firstFew(over), config.EnableRestartCountCheck && ptr.Deref(config.SystemPodsFailureEnabled, true))
	})
	return r, nil
}

// failOrNote is the rule of a Method whose failures can be switched off. An empty breach passes.
func failOrNote(r *reports.Result, metric, breach string, enabled bool) {
	if breach != "" && enabled {
		r.Decide(metric, reports.Fail, breach)
		return
	}
	if r.Decide(metric, reports.Pass, ""); breach != "" {
		r.Notes = append(r.Notes, "not counted as a failure: "+breach)
	}
}
