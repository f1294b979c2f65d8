package nodes

import (
	"errors"
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/census"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

var unhealthyMetric = framework.MetricInfo{
	Name: "unhealthy.max", Unit: reports.Count, Better: reports.Lower, Exact: true,
	Doc: "The most nodes that were not Ready at one time.",
}

// HealthMetrics are those of [Health].
func HealthMetrics() []framework.MetricInfo { return []framework.MetricInfo{unhealthyMetric} }

// HealthConfig bounds the unhealthy nodes.
type HealthConfig struct {
	Threshold *int     `json:"threshold" default:"4" min:"0" limit:"true" doc:"How many nodes may be unhealthy at once."`
	Ratio     *float64 `json:"ratio"     default:"0.01" min:"0" limit:"true" doc:"The share of the nodes that may be, if that is more."`
	Namespace string   `json:"namespace" doc:"No effect, as in ClusterLoader2."`
	selection.Selectors
}

func (c HealthConfig) Validate() error {
	return errors.Join(selection.Validate(c.Query()), params.Validate(c))
}

// Health is the fold that follows how many nodes are not Ready.
type Health struct {
	nodes     census.Census
	unhealthy *fold.Gauge
	seen      int
	breach    string
}

func (m *Health) Attach(sources *fold.Sources, config HealthConfig) error {
	*m = Health{unhealthy: sources.NewGauge()}
	census.Watch(&m.nodes, sources, nodeView, config.Query(), health)
	sources.OnSynced(func(fold.Moment) { m.check(config) })
	return nil
}

// check records the present count, and keeps the first breach of the limit.
func (m *Health) check(config HealthConfig) {
	total := m.nodes.Total()
	unhealthy := m.nodes.Counts[census.Pending]
	m.seen = max(m.seen, total)
	m.unhealthy.Value = unhealthy
	allowed := max(float64(ptr.Deref(config.Threshold, 4)), ptr.Deref(config.Ratio, 0.01)*float64(total))
	if float64(unhealthy) > allowed && m.breach == "" {
		m.breach = fmt.Sprintf("%d of %d nodes were unhealthy, with %d allowed: %s", unhealthy, total, int(allowed), m.nodes.Others())
	}
}

// Act takes stop, which leaves nothing to do here: the run closes the measurement.
func (*Health) Act(string, HealthConfig) (fold.Wait, error) { return fold.Wait{}, nil }

func (m *Health) Write(sheet *fold.Sheet, _ HealthConfig) {
	if m.seen == 0 {
		sheet.Doubt("no node was seen")
		return
	}
	sheet.Max(unhealthyMetric.Of(float64(m.unhealthy.Max), m.seen))
	sheet.Series(framework.MetricInfo{Name: "unhealthy", Unit: reports.Count}, &m.unhealthy.Timeline)
	census.Forbid(sheet, unhealthyMetric.Name, m.breach, true)
}
