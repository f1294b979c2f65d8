package checks

import (
	"cmp"
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/reports"
)

const countName = "ObjectCount"

var (
	countMetric = framework.MetricInfo{
		Name: "count", Unit: reports.Count, Better: reports.Neutral, Exact: true,
		Doc: "Objects that count at the gather.",
	}
	leastMetric = framework.MetricInfo{
		Name: "count.min", Unit: reports.Count, Better: reports.Neutral,
		Doc: "The fewest that counted at one time.",
	}
	mostMetric = framework.MetricInfo{
		Name: "count.max", Unit: reports.Count, Better: reports.Neutral,
		Doc: "The most that counted at one time.",
	}
	createdMetric = framework.MetricInfo{
		Name: "created", Unit: reports.Count, Better: reports.Neutral,
		Doc: "Objects that were created after the start, and have counted at some time.",
	}
	deletedMetric = framework.MetricInfo{
		Name: "deleted", Unit: reports.Count, Better: reports.Neutral,
		Doc: "Objects that were deleted while they counted.",
	}
	updatesMetric = framework.MetricInfo{
		Name: "updates", Unit: reports.Count, Better: reports.Lower,
		Doc: "Updates that left an object counting.",
	}
	busiestMetric = framework.MetricInfo{
		Name: "updates.max", Unit: reports.Count, Better: reports.Lower,
		Doc: "The most updates to any one object. Absent if no object was selected.",
	}
	largestGroupMetric = framework.MetricInfo{
		Name: "group.max", Unit: reports.Count, Better: reports.Neutral,
		Doc: "With groupBy, the largest size that any group reached. Absent if no group had a member.",
	}
	smallestGroupMetric = framework.MetricInfo{
		Name: "group.min", Unit: reports.Count, Better: reports.Neutral,
		Doc: "With groupBy, the smallest size of any group while that group had members.",
	}
	sumMetric = framework.MetricInfo{
		Name: "sum", Unit: reports.Count, Better: reports.Neutral,
		Doc: "With sum, the total over the objects that count at the gather.",
	}
	leastSumMetric = framework.MetricInfo{
		Name: "sum.min", Unit: reports.Count, Better: reports.Neutral,
		Doc: "The least that the total was at one time.",
	}
	mostSumMetric = framework.MetricInfo{
		Name: "sum.max", Unit: reports.Count, Better: reports.Neutral,
		Doc: "The most that the total was at one time.",
	}
	meanSumMetric = framework.MetricInfo{
		Name: "sum.mean", Unit: reports.Count, Better: reports.Neutral,
		Doc: "The mean of the total from the start to the gather, weighted by time.",
	}
)

// CountConfig selects objects, and says which of them count.
type CountConfig struct {
	APIVersion    string `json:"apiVersion"    doc:"Such as v1 or example.com/v1. Required." gather:"fixed"`
	Kind          string `json:"kind"          doc:"Any kind. Required." gather:"fixed"`
	Namespace     string `json:"namespace"     doc:"Default: all namespaces." gather:"fixed"`
	LabelSelector string `json:"labelSelector" doc:"Selects objects by label." gather:"fixed"`

	Where   string `json:"where"   doc:"A CEL expression that is true of the objects that count. Default: all do." syntax:"cel" gather:"fixed"`
	GroupBy string `json:"groupBy" doc:"A CEL expression. Objects for which it gives the same value form a group." syntax:"cel" gather:"fixed"`
	Sum     string `json:"sum"     doc:"A CEL expression that gives a number or a quantity, which is added up over the objects that count." syntax:"cel" gather:"fixed"`
	Orphans bool   `json:"orphans" doc:"Count only objects whose controller is gone." gather:"fixed"`

	Count   *int          `json:"count"   doc:"Exactly how many objects a gather waits for. Default: it does not wait." min:"0" limit:"true"`
	Timeout time.Duration `json:"timeout" default:"5m" doc:"How long a gather waits for count." min:"0" limit:"timeout"`
}

// Validate reports all that is wrong with the config, and compiles the expressions to do so.
func (c CountConfig) Validate() error {
	set, _ := c.compile()
	return errors.Join(validateQuery(c.query()), params.Validate(c), set.Err())
}

// countExpressions are a config's, compiled. Each is nil if the config lacks it.
type countExpressions struct{ where, groupBy, sum *expr.Expr }

func (c CountConfig) compile() (*expr.Set, countExpressions) {
	set := expr.NewSet(c.APIVersion, c.Kind)
	return set, countExpressions{set.Predicate(c.Where, "where"), set.Key(c.GroupBy, "groupBy"), set.Number(c.Sum, "sum")}
}

func (c CountConfig) query() framework.Query {
	return framework.Query{APIVersion: c.APIVersion, Kind: c.Kind, Namespace: c.Namespace, LabelSelector: c.LabelSelector}
}

func (c CountConfig) timeout() time.Duration { return cmp.Or(c.Timeout, 5*time.Minute) }

// ObjectCount counts objects from Start on. The kind need not be served by then.
type ObjectCount struct{ countMeasurement }

type countMeasurement = *fold.Measurement[CountConfig]

// NewObjectCount returns a measurement that is not yet started.
func NewObjectCount(config CountConfig) *ObjectCount {
	return &ObjectCount{fold.New(countName, config, &counter{})}
}
