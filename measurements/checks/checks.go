// Package checks judges objects of any kind by CEL expressions, at every event.
package checks

import (
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
)

// Methods describes Invariant and ObjectCount to scenario files.
func Methods() []framework.Method {
	return []framework.Method{
		fold.Define(framework.Method{
			Name:     invariantName,
			Summary:  "Checks a CEL rule on each selected object, at every change.",
			PassRule: "An object was checked, none broke the rule for longer than grace, and the rule could always be evaluated.",
			Metrics:  []framework.MetricInfo{violationsMetric, longestMetric, checkedMetric},
		}, func() *invariant { return &invariant{} }),
		fold.Define(framework.Method{
			Name:    countName,
			Summary: "Counts objects of any kind and their changes, by CEL expressions.",
			PassRule: "The kind is served, the expressions could always be evaluated, " +
				"and if count is given, it is reached within the timeout.",
			Metrics: []framework.MetricInfo{
				countMetric, leastMetric, mostMetric, createdMetric, deletedMetric, updatesMetric, busiestMetric,
				largestGroupMetric, smallestGroupMetric, sumMetric, leastSumMetric, mostSumMetric, meanSumMetric,
			},
		}, func() *counter { return &counter{} }),
	}
}

func validateQuery(q framework.Query) error {
	if q.APIVersion == "" || q.Kind == "" {
		return errors.Join(errors.New("apiVersion and kind are required"), selection.Validate(q))
	}
	return selection.Validate(q)
}

func clock(t time.Time) string { return t.UTC().Format("15:04:05.000 MST") }
