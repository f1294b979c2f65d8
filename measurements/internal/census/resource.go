package census

import (
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/status"
	"github.com/plimsoll/plimsoll/reports"
)

var failedMetric = framework.MetricInfo{
	Name: "failed", Unit: reports.Count, Better: reports.Lower, Exact: true,
	Doc: "Objects with one of the failedConditions.",
}

// ResourceMetrics are those of [Resource].
func ResourceMetrics() []framework.MetricInfo { return append(Metrics(), failedMetric) }

// ResourceGoal asks for at least Least objects with a good or a bad condition. At most MostFailed may have a bad one.
type ResourceGoal struct {
	Resource      schema.GroupVersionResource
	LabelSelector string
	InNamespace   func(namespace, runPrefix string) bool
	// With no condition at all, every object is good.
	Good, Bad         []status.Condition
	Least, MostFailed int
	Timeout           time.Duration
}

// Resource is the fold that waits for conditions on a resource, which need not be served yet.
type Resource[C interface{ Goal() ResourceGoal }] struct {
	goal   ResourceGoal
	found  discovered
	census Census
}

func (m *Resource[C]) Attach(sources *fold.Sources, config C) error {
	*m = Resource[C]{goal: config.Goal()}
	probe, err := discover(sources.Env().Config(), m.goal.Resource)
	if err != nil {
		return err
	}
	prefix := sources.Env().Options().NamespacePrefix
	var discovery *fold.Source
	discovery = fold.Poll(sources, probe, func(r fold.Reading[discovered]) {
		m.found = r.Value
		if m.found.Kind != "" {
			discovery.Stop()
			Watch(&m.census, sources, status.View, m.query(), func(object *framework.Object[status.Status]) (Standing, string) {
				return m.standingOf(object, prefix)
			})
		}
	})
	return nil
}

func (m *Resource[C]) query() framework.Query {
	return framework.Query{APIVersion: m.goal.Resource.GroupVersion().String(), Kind: m.found.Kind, LabelSelector: m.goal.LabelSelector}
}

func (m *Resource[C]) standingOf(object *framework.Object[status.Status], runPrefix string) (Standing, string) {
	if !m.goal.InNamespace(object.Namespace, runPrefix) {
		return Uncounted, ""
	}
	if len(m.goal.Good)+len(m.goal.Bad) == 0 {
		return Wanted, ""
	}
	switch outcome, decisive := object.Value.Judge(m.goal.Good, m.goal.Bad); outcome {
	case status.Ready:
		return Wanted, ""
	case status.Failed:
		return Broken, decisive.String()
	case status.Unclear:
		return Unclear, object.Value.Explain(m.goal.Good, m.goal.Bad)
	default:
		return Pending, object.Value.Explain(m.goal.Good, m.goal.Bad)
	}
}

func (m *Resource[C]) finished() int { return m.census.Counts[Wanted] + m.census.Counts[Broken] }

func (m *Resource[C]) Wait(C) fold.Wait {
	return fold.Wait{Timeout: m.goal.Timeout, Done: func() bool { return m.found.Kind != "" && m.finished() >= m.goal.Least }}
}

func (m *Resource[C]) Write(sheet *fold.Sheet, _ C) {
	c, goal := &m.census, m.goal
	if m.found.NoAnswer != "" {
		sheet.Doubt("discovery gave no answer: " + m.found.NoAnswer)
		return
	}
	if m.found.Kind == "" {
		reason := fmt.Sprintf("%s has no resource %q after %v", goal.Resource.GroupVersion(), goal.Resource.Resource, goal.Timeout)
		sheet.Decide("", reports.Fail, reason)
		return
	}
	c.write(sheet)
	short := goal.Least - m.finished()
	hangsOnUnclear := 0 < short && short <= c.Counts[Unclear]
	if hangsOnUnclear {
		sheet.Doubt("the status cannot be read with certainty: " + c.Others())
	} else {
		what := fmt.Sprintf("%d finished %s", goal.Least, selection.Describe(goal.Resource.Resource, m.query()))
		c.decide(sheet, Goal{What: what, Least: goal.Least, Most: math.MaxInt, Timeout: goal.Timeout}, short <= 0)
	}
	// A limit on failures holds for a misspelt selector too.
	if goal.Least == 0 && len(goal.Bad) > 0 && c.Total() == 0 {
		sheet.NothingToAwait("no " + selection.Describe(goal.Resource.Resource, m.query()) + " were selected")
	}
	if len(goal.Bad) == 0 {
		sheet.Current(failedMetric.Of(0, c.Total()))
	} else {
		sheet.Current(c.atLeast(failedMetric, c.Counts[Broken]))
	}
	sheet.Require(fold.AtMost(failedMetric.Name, goal.MostFailed), c.Others())
}
