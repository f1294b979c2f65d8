// Package conditions times objects of any kind from their creation, or a new generation, to a status condition or a
// CEL expression.
package conditions

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/status"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	methodName     = "ConditionLatency"
	defaultTimeout = 5 * time.Minute
)

var (
	latencyMetric = framework.MetricInfo{
		Name: "latency", Unit: reports.Seconds, Better: reports.Lower, Distribution: true, Labels: []framework.Label{{Name: groupLabel}},
		Doc: "From an object's creation, a new generation or from, to the condition. With groupBy, also by the label group.",
	}
	meanMetric = framework.MetricInfo{
		Name: "latency.mean", Unit: reports.Seconds, Better: reports.Lower, Labels: latencyMetric.Labels,
		Doc: "The mean of the same times.",
	}
	milestoneMetric = framework.MetricInfo{
		Name: "milestone", Unit: reports.Seconds, Better: reports.Lower, Distribution: true,
		Doc: "From the same start to each of the milestones, by the label name.",
	}
	milestoneMeanMetric = framework.MetricInfo{
		Name: "milestone.mean", Unit: reports.Seconds, Better: reports.Lower,
		Doc: "The mean of the times to each of the milestones.",
	}
	readyMetric = framework.MetricInfo{
		Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true,
		Doc: "Objects that have the condition at the gather.",
	}
	failedMetric = framework.MetricInfo{
		Name: "failed", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Objects that have the failed condition at the gather, or were deleted with it.",
	}
	unfinishedMetric = framework.MetricInfo{
		Name: "unfinished", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Objects that have neither condition at the gather.",
	}
	abandonedMetric = framework.MetricInfo{
		Name: "abandoned", Unit: reports.Count, Better: reports.Lower,
		Doc: "Objects that were deleted while they were being timed.",
	}
)

// Config selects objects, and names the condition to wait for.
type Config struct {
	APIVersion    string `json:"apiVersion" gather:"fixed" doc:"Such as example.com/v1. Required."`
	Kind          string `json:"kind" gather:"fixed" doc:"Any kind. Required."`
	Namespace     string `json:"namespace" gather:"fixed" doc:"Default: all namespaces."`
	Name          string `json:"name" gather:"fixed" doc:"One object. Default: all that labelSelector matches."`
	LabelSelector string `json:"labelSelector" gather:"fixed" doc:"Selects objects by label."`

	Condition       string        `json:"condition"       doc:"Type=Status. Default: Ready=True."`
	FailedCondition string        `json:"failedCondition" limit:"true" doc:"Type=Status of an object that has failed."`
	Count           *int          `json:"count" min:"0" limit:"true" doc:"How many objects a gather waits for. Default: all that exist, and at least one."`
	Timeout         time.Duration `json:"timeout"         default:"5m" min:"0" limit:"timeout" doc:"How long a gather waits."`

	From       string      `json:"from" gather:"fixed" doc:"A CEL expression that starts an object's clock each time that it turns true. Default: creation or a new generation." syntax:"cel"`
	Until      string      `json:"until" gather:"fixed" doc:"A CEL expression to wait for, in place of condition." syntax:"cel"`
	FailedWhen string      `json:"failedWhen" gather:"fixed" limit:"true" doc:"A CEL expression that is true of an object that has failed, in place of failedCondition." syntax:"cel"`
	Milestones *Milestones `json:"milestones" gather:"fixed" doc:"CEL expressions by name. The time until each is first true is measured too." syntax:"cel"`
	GroupBy    string      `json:"groupBy" gather:"fixed" doc:"A CEL expression. The times are also given for each of its values, under the label group." syntax:"cel"`
}

// Milestones are CEL expressions by name, for states that an object passes on its way.
type Milestones map[string]string

func (c Config) canFail() bool { return c.FailedCondition != "" || c.FailedWhen != "" }

// Validate reports all that is wrong with the config.
func (c Config) Validate() error {
	_, _, err := c.conditions()
	if c.APIVersion == "" || c.Kind == "" {
		err = errors.Join(err, errors.New("apiVersion and kind are required"))
	}
	return errors.Join(err, c.compile().err, selection.Validate(c.query()), params.Validate(c))
}

// conditions returns the condition to wait for, and the one that means failure. Each list has one at most.
func (c Config) conditions() (good, bad []status.Condition, err error) {
	wanted, err := parseCondition("condition", cmp.Or(c.Condition, "Ready"))
	if c.Until == "" {
		good = []status.Condition{wanted}
	}
	if c.FailedCondition == "" {
		return good, nil, err
	}
	failed, failedErr := parseCondition("failedCondition", c.FailedCondition)
	if c.Until == "" && strings.EqualFold(failed.String(), wanted.String()) {
		return nil, nil, fmt.Errorf("condition and failedCondition are both %s", wanted)
	}
	return good, []status.Condition{failed}, errors.Join(err, failedErr)
}

// parseCondition reads Type=Status. A bare type stands for Type=True.
func parseCondition(param, text string) (status.Condition, error) {
	name, value, hasValue := strings.Cut(text, "=")
	if !hasValue {
		value = "True"
	}
	condition := status.NewCondition(name, value)
	if condition.Type == "" || !condition.Conventional() {
		return condition, fmt.Errorf("%s %q is not of the form Type=Status, with a status of True, False or Unknown", param, text)
	}
	return condition, nil
}

func (c Config) query() framework.Query {
	return framework.Query{
		APIVersion: c.APIVersion, Kind: c.Kind, Namespace: c.Namespace, Name: c.Name, LabelSelector: c.LabelSelector,
	}
}

func (c Config) timeout() time.Duration { return cmp.Or(c.Timeout, defaultTimeout) }

// Methods describes ConditionLatency to scenario files.
func Methods() []framework.Method {
	return []framework.Method{fold.Define(framework.Method{
		Name:    methodName,
		Summary: "Times objects of any kind from creation, or a new generation, to a condition or a CEL expression.",
		PassRule: "Within the timeout, the objects have the condition and none has failed. The param count says how many " +
			"objects: by default all, and at least one.",
		Metrics: []framework.MetricInfo{
			latencyMetric, meanMetric, milestoneMetric, milestoneMeanMetric, readyMetric, failedMetric, unfinishedMetric, abandonedMetric,
		},
	}, func() *latency { return &latency{} })}
}

// New returns ConditionLatency, not yet started. The kind need not be served at Start.
// Gather waits until enough objects have the condition or have failed.
func New(config Config) *fold.Measurement[Config] {
	return fold.New(methodName, config, &latency{})
}
