package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// Observation says what to measure when there is no load to make.
type Observation struct {
	// Scenario, if set, is a file or a bundled name. Only its clusters and top-level measurements are used.
	Scenario string
	// Measure adds measurements, each METHOD or METHOD:key=value,key=value.
	Measure []string
	// Expect adds expectations. Each goes to every measurement that has its metric.
	Expect []string
}

// LoadObservation returns a scenario of top-level measurements only.
func LoadObservation(o Observation, options Options) (*Scenario, error) {
	return load(options, func(l *loader) error { return l.readObservation(o) })
}

func (l *loader) readObservation(o Observation) error {
	l.observing = true
	if o.Scenario != "" {
		if err := l.readScenario(o.Scenario); err != nil {
			return err
		}
	}
	l.Strict = l.Strict || o.Scenario == "" || len(o.Measure) > 0
	f := l.file
	l.leaveOutSteps(slices.Concat(f.Setup, f.Steps, f.Teardown))
	*f = File{
		At: f.At, APIVersion: f.APIVersion, Name: cmp.Or(f.Name, "observe"),
		Clusters: f.Clusters, Requires: f.Requires, Record: f.Record, Measurements: f.Measurements,
	}
	for _, text := range o.Measure {
		f.Measurements = append(f.Measurements, l.readMeasureFlag(text, f.Measurements))
	}
	if len(f.Measurements) == 0 {
		return errors.New("there is nothing to observe: name a method, or a scenario with top-level measurements")
	}
	for _, line := range o.Expect {
		if err := l.addExpectFlag(line); err != nil {
			return err
		}
	}
	return nil
}

// leaveOutSteps refuses each measurement in the steps that has a limit, as that limit would go unjudged.
func (l *loader) leaveOutSteps(steps []*WrittenStep) {
	if len(steps) > 0 {
		l.Warnf(l.file.At, "observe makes no load, so the scenario's steps are left out")
	}
	for _, step := range steps {
		for _, w := range step.Measurements {
			if method, known := l.method(w); known && writesLimit(method, w) {
				l.Failf(w.At, "%s has a limit, but the steps are left out here: move it to the top-level measurements", w.Method)
			}
		}
	}
}

func writesLimit(method framework.Method, w *WrittenMeasurement) bool {
	layers := []*userfile.Node{w.Params}
	for _, instance := range w.Instances {
		layers = append(layers, instance.Params)
	}
	params := mergeParams(w.At, layers...)
	if method.Skip != "" && setsLimit(params) {
		return true
	}
	isLimitParam := func(param *userfile.Node) bool { return isLimit(method, param) }
	return len(w.Expect) > 0 || slices.ContainsFunc(params.Children, isLimitParam)
}

// peekParams binds a measurement's params ahead of the plan. If they are wrong it returns none, and the plan says why.
func peekParams(method framework.Method, w *WrittenMeasurement) framework.Params {
	written := mergeParams(w.At, w.Params).JSON()
	decode := func(config any) error { return userfile.Decode("params", written, config) }
	params, _ := method.Bind(framework.ParamSource{Decode: decode})
	return params
}

// addExpectFlag gives an expectation to every measurement that has its metric.
func (l *loader) addExpectFlag(line string) error {
	expectation, err := reports.ParseExpectation(line)
	if err != nil {
		return err
	}
	var methods []framework.Method
	placed := false
	for _, w := range l.file.Measurements {
		method, _ := l.method(w)
		methods = append(methods, method)
		if method.HasMetric(peekParams(method, w), expectation.Metric()) {
			w.Expect = append(w.Expect, &userfile.Node{Kind: userfile.Scalar, Text: line})
			placed = true
		}
	}
	if placed || l.Count() > 0 { // an unknown method may be the cause
		return nil
	}
	return NoSuchMetric(expectation, methods)
}

// NoSuchMetric is the error for an expectation whose metric none of the methods has.
func NoSuchMetric(e reports.Expectation, methods []framework.Method) error {
	var names []string
	for _, method := range methods {
		names = append(names, method.MetricNames()...)
	}
	return fmt.Errorf("no measurement has the metric %q%s", e.Metric(), userfile.Hint(e.Metric(), names))
}
