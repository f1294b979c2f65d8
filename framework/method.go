package framework

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/framework/internal/binding"
	"github.com/plimsoll/plimsoll/framework/internal/hidden"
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
	// Actions are the values of `action` that the measurement's Act takes, beside start and gather.
	// If they include start, Act gets every start, and no stop ends the measurement.
	Actions []string
	// Skip, if set, is why the method is known but never measured. It then takes any params.
	Skip string
	// Offline marks a method that looks at no cluster, such as a timer. Its pass is no evidence of one.
	Offline bool
	// OnlyWithPrometheus marks a method that ClusterLoader2 itself skips in a run with no Prometheus.
	OnlyWithPrometheus bool
	// MeasuresLoad marks a method whose metrics describe the run's own load. An expectation on one is a limit on that load.
	MeasuresLoad bool
	// MeasuresCost marks a method whose metrics say how fast or costly things are, and nothing of what became of objects.
	// A fault is bound to change those, so an exploration judges it only with no fault.
	MeasuresCost bool
	// Fault is set for a skipped method that a fault can stand in for. decode fills a struct from the method's params.
	Fault func(decode func(config any) error) (faults.Spec, error)

	definition
}

type definition = hidden.Field[*binding.Method]

// ActionHandler is a [Measurement] with the config C that performs the Actions of its method.
type ActionHandler[C any] interface {
	Act(ctx context.Context, action string, config C) error
}

// Define ties a method's description to the constructor of a measurement that has a Start and a Gather of its own.
// A measurement that watches or polls is written as a fold, and named with fold.Define.
//
// The config struct C is the method's `params`. A field's `json` tag is its key, and its `doc` tag is its help.
// Durations are time.Duration. C may be a [Validator], a [Planner] or a [FileReader],
// and M may be an [ActionHandler].
func Define[C any, M Measurement](method Method, build func(C) M) Method {
	code := &binding.Method{
		ConfigType: reflect.TypeFor[C](),
		New:        func(config any) any { return build(*config.(*C)) },
	}
	if reflect.TypeFor[M]().Implements(reflect.TypeFor[ActionHandler[C]]()) {
		code.Act = func(ctx context.Context, measurement any, action string, config any) error {
			return measurement.(ActionHandler[C]).Act(ctx, action, *config.(*C))
		}
	}
	hidden.Set(&method, code)
	return method
}

func (m Method) binding() *binding.Method { return hidden.Get(&m) }

// ConfigType returns the method's config struct, or nil for a method that was not defined.
func (m Method) ConfigType() reflect.Type {
	if m.binding() == nil {
		return nil
	}
	return m.binding().ConfigType
}

// TakesGatherParams reports whether params given at a gather can override those of the start.
func (m Method) TakesGatherParams() bool { return m.binding() != nil && m.binding().Adjust != nil }

// Metric returns the declaration that covers a metric name.
func (m Method) Metric(name string) (MetricInfo, bool) {
	for _, info := range m.Metrics {
		prefix, isPattern := strings.CutSuffix(info.Name, "*")
		matchesPattern := isPattern && strings.HasPrefix(name, prefix)
		if matchesPattern || slices.Contains(info.Names(), name) {
			return info, true
		}
	}
	return MetricInfo{}, false
}
