package census

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	desiredPodsMetric = framework.MetricInfo{
		Name: "expected", Unit: reports.Count, Better: reports.Neutral,
		Doc: "desiredPodCount.",
	}
	readyPodsMetric = framework.MetricInfo{
		Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true,
		Doc: "Running, Ready, non-terminating pods when the wait ended.",
	}
)

// PodMetrics are those of [Pods].
func PodMetrics() []framework.MetricInfo {
	return []framework.MetricInfo{desiredPodsMetric, readyPodsMetric}
}

// Pods is the fold that waits for exactly the goal's Least pods to be ready, with no others but finished ones.
type Pods[C interface {
	Goal() Goal
	Query() framework.Query
}] struct {
	pods    podview.Tally
	unready map[types.UID]*podview.Object
}

func (m *Pods[C]) Attach(sources *fold.Sources, config C) error {
	*m = Pods[C]{unready: map[types.UID]*podview.Object{}}
	fold.Watch(sources, podview.View, config.Query(), m.onPod)
	return nil
}

func (m *Pods[C]) onPod(c podview.Change) {
	if c.Old != nil {
		m.pods.Count(&c.Old.Value, -1)
		delete(m.unready, c.Old.UID)
	}
	if c.New == nil {
		return
	}
	pod := &c.New.Value
	m.pods.Count(pod, 1)
	if !pod.Available() && pod.Phase != podview.Succeeded {
		m.unready[c.New.UID] = c.New
	}
}

func (m *Pods[C]) met(want int) bool {
	return m.pods.Ready == want && m.pods.Active+m.pods.Terminating == want
}

func (m *Pods[C]) Wait(config C) fold.Wait {
	goal := config.Goal()
	return fold.Wait{Timeout: goal.Timeout, Done: func() bool { return m.met(goal.Least) }}
}

func (m *Pods[C]) Write(sheet *fold.Sheet, config C) {
	goal := config.Goal()
	sheet.Given(desiredPodsMetric.Of(float64(goal.Least), 1))
	sheet.Current(readyPodsMetric.Of(float64(m.pods.Ready), m.pods.Total()))
	if m.met(goal.Least) {
		sheet.Decide(readyPodsMetric.Name, reports.Pass, "")
		return
	}
	headline := fmt.Sprintf("expected %s, found %d of %d after %v",
		goal.What, m.pods.Ready, m.pods.Active+m.pods.Terminating, sheet.Waited(goal.Timeout))
	unready := slices.Collect(maps.Values(m.unready))
	podview.Blame(sheet, unready)
	if m.pods.Active < goal.Least {
		sheet.BlameMissingPods(config.Query())
	}
	lines := append([]string{headline}, podview.Explain(unready)...)
	sheet.Unmet(fold.Exactly(readyPodsMetric.Name, goal.Least), strings.Join(lines, "; "))
}
