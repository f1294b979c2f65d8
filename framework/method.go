package framework

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/reports"
)

// Measurement observes a cluster from Start on.
type Measurement interface {
	// Start returns once the initial state has been seen. Its context bounds only that
	// first sync: watches and timers live until the Env is closed.
	Start(ctx context.Context, env *Env) error
	// Gather reports on everything since Start, and may be called again. A broken rule or
	// an unreadable cluster is a verdict; an error means that there is no result at all.
	// When ctx ends, Gather stops waiting and reports what it has.
	Gather(ctx context.Context) (reports.Result, error)
}

// Method describes a measurement to scenario files. Fill it in and pass it to [Define].
type Method struct {
	Name     string
	Summary  string
	PassRule string
	Metrics  []MetricInfo
	// SingleCall methods ignore `action`: every mention starts and gathers a new measurement.
	SingleCall bool
	// NeedsStart makes a gather with no earlier start an error in the scenario.
	// Other methods are started at their first gather.
	NeedsStart bool
	// StartsAnew makes a start that follows a gather begin a new measurement. Any other second start does nothing.
	StartsAnew bool
	// Actions are the values of `action` that [Method.Act] takes, beside start and gather.
	// If they include start, Act gets every start, and no stop ends the measurement.
	Actions []string
	// Skip, if set, is why the method is known but never measured. It then takes any params.
	Skip string
	// DefaultLimit marks a skipped method that has a limit even when its params set none.
	DefaultLimit bool
	// Offline marks a method that looks at no cluster, such as a timer. Its pass is no evidence of one.
	Offline bool
	// Fault is set for a skipped method that a fault can stand in for. decode fills a struct from the method's params.
	Fault func(decode func(config any) error) (faults.Spec, error)

	binding binding
}

// MetricInfo declares a metric.
type MetricInfo struct {
	// Name may end in "*" for metrics that the params name.
	Name   string
	Unit   reports.Unit
	Better reports.Direction
	Doc    string
	// Exact marks a correctness count, which a comparison allows no tolerance.
	Exact bool
	// Distribution declares NAME.p50, .p90, .p99 and .max.
	Distribution bool
}

// Of returns the declared metric with a value that rests on that many samples.
func (i MetricInfo) Of(value float64, samples int) reports.Metric {
	m := i.Like()
	m.Value, m.Samples = value, samples
	return m
}

// Like returns the declared metric with no value, for AddSamples and AddTimeline.
func (i MetricInfo) Like() reports.Metric {
	return reports.Metric{Name: i.Name, Unit: i.Unit, Better: i.Better, Exact: i.Exact}
}

// Names lists the metric names that the declaration stands for.
func (i MetricInfo) Names() []string {
	if i.Distribution {
		return []string{i.Name + ".p50", i.Name + ".p90", i.Name + ".p99", i.Name + ".max"}
	}
	return []string{i.Name}
}

type binding struct {
	config     reflect.Type
	build      func(config any) Measurement
	gatherWith func(ctx context.Context, m Measurement, config any) (reports.Result, error)
	act        func(ctx context.Context, m Measurement, action string, config any) error
}

// Define binds a method's description to its constructor. The config struct C is the method's
// `params`: a field's `json` tag is its key and its `doc` tag its help, and durations are time.Duration.
//
// These methods are used where they exist:
//
//	func (C) Validate() error                               // checked before the run
//	func (C) Skips() []string                               // parts that this config leaves unmeasured
//	func (C) Warnings([]Expectation) []string               // expectations that this config cannot do justice to
//	func (M) GatherWith(context.Context, C) (Result, error) // params given at gather
//	func (M) Act(context.Context, string, C) error          // the method's Actions
func Define[C any, M Measurement](method Method, build func(C) M) Method {
	type gatherer interface {
		GatherWith(context.Context, C) (reports.Result, error)
	}
	type actor interface {
		Act(context.Context, string, C) error
	}
	b := binding{config: reflect.TypeFor[C]()}
	b.build = func(config any) Measurement { return build(*config.(*C)) }
	if reflect.TypeFor[M]().Implements(reflect.TypeFor[gatherer]()) {
		b.gatherWith = func(ctx context.Context, m Measurement, config any) (reports.Result, error) {
			return m.(gatherer).GatherWith(ctx, *config.(*C))
		}
	}
	if reflect.TypeFor[M]().Implements(reflect.TypeFor[actor]()) {
		b.act = func(ctx context.Context, m Measurement, action string, config any) error {
			return m.(actor).Act(ctx, action, *config.(*C))
		}
	}
	method.binding = b
	return method
}

// NewConfig returns a pointer to a zero config struct, or nil for a method that was not
// made by [Define]. New, Gather and Act take such a pointer.
func (m Method) NewConfig() any {
	if m.binding.config == nil {
		return nil
	}
	return reflect.New(m.binding.config).Interface()
}

// New builds the measurement.
func (m Method) New(config any) Measurement { return m.binding.build(config) }

// TakesGatherParams reports whether params given at gather can override the start's.
func (m Method) TakesGatherParams() bool { return m.binding.gatherWith != nil }

// Gather gathers with config, the start's params overridden by the gather's.
func (m Method) Gather(ctx context.Context, measurement Measurement, config any) (reports.Result, error) {
	if m.binding.gatherWith == nil {
		return measurement.Gather(ctx)
	}
	return m.binding.gatherWith(ctx, measurement, config)
}

// Act performs one of the method's Actions on a started measurement.
func (m Method) Act(ctx context.Context, measurement Measurement, action string, config any) error {
	if m.binding.act == nil || !slices.Contains(m.Actions, action) {
		return fmt.Errorf("%s has no action %q", m.Name, action)
	}
	return m.binding.act(ctx, measurement, action, config)
}

// Metric returns the declaration that covers a metric name.
func (m Method) Metric(name string) (MetricInfo, bool) {
	for _, info := range m.Metrics {
		prefix, open := strings.CutSuffix(info.Name, "*")
		if slices.Contains(info.Names(), name) || open && strings.HasPrefix(name, prefix) {
			return info, true
		}
	}
	return MetricInfo{}, false
}
