// Package systempods counts the restarts of containers in kube-system.
package systempods

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/measurements/internal/census"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

// The actions. Unpause forgets the restarts so far, so Pause has nothing to do.
const Pause, Unpause = "pause", "unpause"

const off = "systemPodMetricsEnabled is not set, so restarts in kube-system are not counted"

var restartsMetric = framework.MetricInfo{
	Name: "container_restarts", Unit: reports.Count, Better: reports.Lower, Exact: true,
	Doc: "The most restarts since the start of any one container in kube-system, by the label container.",
}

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

// Config bounds the restarts.
type Config struct {
	SystemPodMetricsEnabled        *bool  `json:"systemPodMetricsEnabled" limit:"switch" enforces:"restartCountThresholdOverrides" doc:"Count container restarts in kube-system."`
	EnableRestartCountCheck        bool   `json:"enableRestartCountCheck" limit:"switch" enforces:"restartCountThresholdOverrides" doc:"Check the restarts against their limits."`
	SystemPodsFailureEnabled       *bool  `json:"systemPodsFailureEnabled"       doc:"Whether a broken limit fails. Default: true."`
	RestartCountThresholdOverrides string `json:"restartCountThresholdOverrides" limit:"true" doc:"YAML text that maps a container's name, or default, to its limit. Default: 0 for all."`
}

func (c Config) limits() (limits map[string]int, err error) {
	if strings.TrimSpace(c.RestartCountThresholdOverrides) != "" {
		err = userfile.Decode("restartCountThresholdOverrides", []byte(c.RestartCountThresholdOverrides), &limits)
	}
	return limits, err
}

func (c Config) Validate() error {
	_, err := c.limits()
	return err
}

func (c Config) enabled() bool { return ptr.Deref(c.SystemPodMetricsEnabled, false) }

// enforced reports whether a broken limit fails the run, if restarts are counted at all.
func (c Config) enforced() bool {
	return c.EnableRestartCountCheck && ptr.Deref(c.SystemPodsFailureEnabled, true)
}

// Needs reports a skip if the count is off. If the config asks for the check, and only
// leaves out the switch for the count, then that skip loses a limit.
func (c Config) Needs() framework.Needs {
	if c.enabled() {
		return framework.Needs{HasLimit: c.enforced(), LimitsOff: !c.enforced(), VacuousMetrics: []string{restartsMetric.Name}}
	}
	lost := c.enforced() && c.SystemPodMetricsEnabled == nil
	return framework.Needs{Skips: []framework.Skip{{Reason: off, HasLimit: lost}}, LimitsOff: !lost}
}

// Metrics are those of [Restarts].
func Metrics() []framework.MetricInfo { return []framework.MetricInfo{restartsMetric} }

type containerKey struct{ pod, container string }

// Restarts is the fold.
type Restarts struct {
	params.Adjuster[Config]
	sources *fold.Sources
	pods    *fold.Source
	names   map[string]bool
	// restarts has only the containers that did restart, those of deleted pods included.
	restarts map[containerKey]containerState
}

func (m *Restarts) Attach(sources *fold.Sources, config Config) error {
	*m = Restarts{sources: sources, names: map[string]bool{}, restarts: map[containerKey]containerState{}}
	if config.enabled() {
		m.watch()
	}
	return nil
}

func (m *Restarts) watch() {
	m.pods = fold.Watch(m.sources, containersView, framework.Query{Namespace: metav1.NamespaceSystem}, m.onPod)
}

func (m *Restarts) onPod(e fold.Change[[]containerState]) {
	if e.New == nil {
		return
	}
	for _, container := range e.New.Value {
		m.names[container.name] = true
		added := container.restarts - restartsOf(e.Old, container.name)
		if e.Initial || added <= 0 {
			continue
		}
		key := containerKey{e.New.Name, container.name}
		container.restarts = m.restarts[key].restarts + added
		m.restarts[key] = container
	}
}

// restartsOf is 0 for a nil pod, and for a container that has no status yet.
func restartsOf(pod *framework.Object[[]containerState], name string) int32 {
	if pod == nil {
		return 0
	}
	for _, container := range pod.Value {
		if container.name == name {
			return container.restarts
		}
	}
	return 0
}

// Act catches up at an unpause, and then forgets the restarts so far.
func (m *Restarts) Act(action string, _ Config) (fold.Wait, error) {
	before := m.pods
	if before == nil || action != Unpause {
		return fold.Wait{}, nil
	}
	m.watch() // a new source, so that the gaps so far are forgotten too
	before.Stop()
	return fold.Wait{Done: func() bool { return true }, Write: func(*fold.Sheet) { clear(m.restarts) }}, nil
}

// Skipped is why there is nothing to count, if so.
func (m *Restarts) Skipped() string {
	if m.pods == nil {
		return off
	}
	if len(m.names) == 0 {
		return "kube-system has no containers whose restarts could be counted"
	}
	return ""
}

func (m *Restarts) Write(sheet *fold.Sheet, config Config) {
	limits, _ := config.limits() // the config was validated
	enforced := config.enabled() && config.enforced()
	m.Judge(sheet, enforced, func(_, container string) int {
		if limit, own := limits[container]; own {
			return limit
		}
		return limits["default"]
	})
	if !enforced || m.Skipped() != "" {
		return
	}
	// If a name is misspelt, the default applies in its place. That loses a limit only if the default is higher.
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		if !m.names[name] && limits[name] < limits["default"] {
			sheet.Doubt("the limit on " + name + " was not judged, as kube-system has no such container")
		}
	}
}

// Judge is Write with the caller's own limits. If they are not enforced, a breach is only noted.
func (m *Restarts) Judge(sheet *fold.Sheet, enforced bool, limitOf func(pod, container string) int) {
	if why := m.Skipped(); why != "" {
		census.Skip(sheet, restartsMetric.Name, why, enforced)
		return
	}
	most := map[string]int32{}
	var over []string
	for key, c := range m.restarts {
		most[c.name] = max(most[c.name], c.restarts)
		if limit := limitOf(key.pod, c.name); int(c.restarts) > limit {
			text := fmt.Sprintf("%s/%s restarted %d times with %d allowed", key.pod, c.name, c.restarts, limit)
			if c.lastReason != "" {
				text += ": " + c.lastReason
			}
			over = append(over, text)
		}
	}
	sheet = sheet.From(m.pods)
	for _, name := range slices.Sorted(maps.Keys(m.names)) {
		sheet.With("container", name).Max(restartsMetric.Of(float64(most[name]), 1))
	}
	census.Forbid(sheet, restartsMetric.Name, selection.FirstFew(over), enforced)
}
