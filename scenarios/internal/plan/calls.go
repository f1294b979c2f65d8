package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

type callKey struct{ method, identifier, cluster string }

// started is a measurement that the steps so far have left running.
type started struct {
	call   *Call
	params *userfile.Node
	// used is set once it is gathered, and for a top-level measurement.
	used bool
}

// resolveCalls makes a call of each measurement or instance.
func (l *loader) resolveCalls(written []*Measurement, cluster string, topLevel bool) []*Call {
	var calls []*Call
	seen := map[callKey]bool{}
	for _, m := range written {
		method, ok := l.method(m)
		if !ok {
			continue
		}
		instances := m.Instances
		if len(instances) == 0 {
			instances = []*Instance{{At: m.At, Identifier: cmp.Or(m.Identifier, m.Method)}}
		} else if m.Identifier != "" {
			l.Failf(m.At, "the measurement has both identifier and instances")
		}
		for _, instance := range instances {
			if l.Full() {
				return calls
			}
			call := &Call{At: instance.At, Method: method, Identifier: instance.Identifier}
			call.Cluster = l.cluster(m.Source.Of("cluster"), cmp.Or(m.Cluster, cluster)).Name
			params, err := merged(m.At, m.Params, instance.Params)
			switch {
			case l.Fail(m.At, err):
				continue
			case call.Identifier == "":
				l.Failf(call.At, "the instance has no identifier")
			case seen[call.key()] && (topLevel || l.Strict):
				l.Failf(call.At, "%s is here twice: give each its own identifier", call)
			}
			seen[call.key()] = true
			call.Action = cmp.Or(params.GetFold("action").String(), m.Action)
			if m.Action != "" && m.Action != call.Action {
				l.Warnf(m.Source.Of("action"), "action is %s here, but %s in params, which counts", m.Action, call.Action)
			}
			params.Remove("action")
			call.Expect = l.expectations(method, m.Expect)
			if topLevel && call.Action != Once {
				l.Failf(call.At, "a top-level measurement takes no action: it starts before the steps and is gathered after them")
			}
			if !l.Strict && l.running[call.key()] == nil && call.idleUnlessStarted() {
				l.Warn(call.At.Errorf("%s of %s is left out, as no earlier step has started it", call.Action, call))
				continue
			}
			l.resolveCall(call, params, topLevel)
			calls = append(calls, call)
		}
	}
	return calls
}

func (c *Call) key() callKey { return callKey{c.Method.Name, c.Identifier, c.Cluster} }

// ActsOnStart reports whether start and stop are actions of the method's own, as Timer's are.
func (c *Call) ActsOnStart() bool { return slices.Contains(c.Method.Actions, Start) }

// idleUnlessStarted reports whether a ClusterLoader2 config may make the call with no start before it,
// as where only the start is under an {{if}}.
func (c *Call) idleUnlessStarted() bool {
	if c.Method.SingleCall || c.Action == Start || len(c.Expect) > 0 {
		return false
	}
	return slices.Contains(c.Method.Actions, c.Action) || c.Action == Gather && c.ActsOnStart()
}

// String names the measurement.
func (c *Call) String() string {
	if c.Identifier == c.Method.Name {
		return c.Identifier
	}
	return c.Method.Name + " " + c.Identifier
}

func describeCalls(calls []*Call) string {
	if len(calls) == 0 {
		return ""
	}
	name := cmp.Or(calls[0].Action, "measure") + " " + calls[0].String()
	if len(calls) > 1 {
		name += fmt.Sprintf(" and %d more", len(calls)-1)
	}
	return name
}

func (l *loader) method(m *Measurement) (framework.Method, bool) {
	var names []string
	for _, method := range slices.Backward(l.options.Methods) { // so that a user's own takes a built-in's place
		if method.Name == m.Method {
			return method, true
		}
		names = append(names, method.Name)
	}
	if m.Method == "" {
		l.Failf(m.At, "the measurement has no method")
	} else {
		l.Failf(m.Source.Of("method"), "unknown method %q%s", m.Method, userfile.Hint(m.Method, names))
	}
	return framework.Method{}, false
}

// merged returns a copy of params, with the keys of later ones on top.
func merged(at Position, layers ...*userfile.Node) (*userfile.Node, error) {
	all := &userfile.Node{At: at, Kind: userfile.Map}
	for _, layer := range layers {
		if layer.IsNull() {
			continue
		} else if layer.Kind != userfile.Map {
			return nil, layer.At.Errorf("params: expected a map of keys, found %s", layer.Kind)
		}
		own := map[string]bool{}
		for _, param := range layer.Children {
			own[strings.ToLower(param.Key)] = true
		}
		all.Children = slices.DeleteFunc(all.Children, func(param *userfile.Node) bool { return own[strings.ToLower(param.Key)] })
		all.Children = append(all.Children, layer.Copy().Children...)
	}
	return all, nil
}

// resolveCall follows the measurement's life through the steps, and gives the call its config.
func (l *loader) resolveCall(call *Call, params *userfile.Node, topLevel bool) {
	method, start := call.Method, l.running[call.key()]
	if method.SingleCall {
		if l.Strict && call.Action != Once {
			l.Warnf(call.At, "action has no effect, as %s does all its work in one call", method.Name)
		}
		call.Action = Once
	}
	if method.Skip != "" {
		call.limited = len(call.Expect) > 0 || hasLimit(method.Name, params)
		if len(call.Expect) > 0 {
			l.Warnf(call.At, "expect is never checked, as %s is skipped", method.Name)
			call.Expect = nil
		}
		l.skip(call, method.Skip)
		return
	}
	if call.Anew = method.StartsAnew && call.Action == Start && start != nil && start.used && start.call.Action == Start; call.Anew {
		// The window is new, but no limit is lost. Only ClusterLoader2's files give each start all its params.
		if call.Expect = slices.Concat(start.call.Expect, call.Expect); l.Strict {
			params, _ = merged(call.At, start.params, params) // both are maps
		}
		start = nil
	}
	actions := append([]string{Start, Gather}, method.Actions...)
	switch {
	case call.Action == Once && !topLevel:
		start = nil
	case call.Action == Once && start != nil:
		l.Failf(call.At, "%s is started under setup already: give each its own identifier", call)
	case call.Action != Once && !slices.Contains(actions, call.Action):
		l.Failf(call.At, "%s has no action %q%s", method.Name, call.Action, userfile.Hint(call.Action, actions))
		return
	case start == nil && call.Action != Once && call.Action != Start && (method.NeedsStart || call.Action != Gather):
		l.Failf(call.At, "%s of %s, which no earlier step has started%s", call.Action, call, l.hintAtStarted(call))
		return
	}
	switch {
	case start == nil && !topLevel && !method.SingleCall && (call.Action == Gather || call.Action == Once):
		l.noteUnstarted(call, params)
	case start != nil && call.Action == Start:
		call.Expect = slices.Concat(start.call.Expect, call.Expect)
		if start.call.Expect = call.Expect; call.ActsOnStart() {
			break
		}
		for _, param := range changedParams(start, params) {
			l.Warnf(param.At, "%s has no effect, as %s was started at %s", param.Key, call, start.call.At)
		}
		call.Config = start.call.Config
		return
	case start != nil && call.Action != Gather && len(call.Expect) > 0:
		l.Doubtf(call.At, "expect is never checked at %s: put it on the start or on a gather", call.Action)
	}
	if start != nil {
		params = l.afterStart(call, start, params)
	}
	call.Config = method.NewConfig()
	if call.Config == nil {
		l.Failf(call.At, "method %s was not made by framework.Define", method.Name)
		return
	}
	if l.Fail(call.At, l.Decode(params, call.Config)) {
		call.Config = nil
	} else if checked, ok := call.Config.(interface{ Validate() error }); ok {
		l.Fail(call.At, params.Place(prefixed(method.Name, checked.Validate())))
	}
	if wary, ok := call.Config.(interface {
		Warnings([]reports.Expectation) []string
	}); ok {
		for _, warning := range wary.Warnings(call.Expect) {
			l.Warnf(call.At, "%s", warning)
		}
	}
	l.readFiles(call)
	if partial, ok := call.Config.(interface{ Skips() []string }); ok {
		for _, reason := range partial.Skips() {
			l.skip(call, reason)
		}
	}
	switch {
	case call.Action == Stop && !call.ActsOnStart():
		delete(l.running, call.key())
	case start == nil && (call.Action != Once || topLevel):
		l.running[call.key()] = &started{call: call, params: params, used: call.Action != Start}
	}
}

// afterStart returns the start's params under the call's own, and adds the start's expectations to a gather's.
func (l *loader) afterStart(call *Call, start *started, own *userfile.Node) *userfile.Node {
	if call.Action == Gather {
		start.used = true
		// A top-level measurement's expectations are about the end of the run.
		if start.call.Action == Start {
			call.Expect = slices.Concat(start.call.Expect, call.Expect)
		}
		for _, param := range changedParams(start, own) {
			if !call.Method.TakesGatherParams() {
				l.Doubtf(param.At, "%s reads %s only at start", call.Method.Name, param.Key)
			}
		}
	}
	params, _ := merged(call.At, start.params, own) // both are maps
	return params
}

func prefixed(prefix string, err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var all []error
		for _, each := range joined.Unwrap() {
			all = append(all, prefixed(prefix, each))
		}
		return errors.Join(all...)
	} else if err == nil || strings.HasPrefix(err.Error(), prefix) {
		return err
	}
	return fmt.Errorf("%s: %w", prefix, err)
}

func (l *loader) hintAtStarted(call *Call) string {
	var identifiers []string
	for key := range l.running {
		if key.method == call.Method.Name && key.cluster == call.Cluster {
			identifiers = append(identifiers, key.identifier)
		}
	}
	slices.Sort(identifiers)
	return userfile.Hint(call.Identifier, identifiers)
}

func (l *loader) skip(call *Call, reason string) {
	if skip := (Skip{Method: call.Method.Name, Identifier: call.Identifier, Reason: reason, Limit: call.skipsLimit(reason)}); !l.skipped[skip] {
		l.skipped[skip] = true
		skip.At = call.At
		l.scenario.Skips = append(l.scenario.Skips, skip)
	}
}

func (l *loader) expectations(method framework.Method, lines Expectations) []reports.Expectation {
	var all []reports.Expectation
	for _, line := range lines {
		if line.Kind != userfile.Scalar {
			l.Failf(line.At, "an expectation is one line of text, not %s: put it in quotes", line.Kind)
			continue
		}
		expectation, err := reports.ParseExpectation(line.Text)
		if l.Fail(line.At, err) {
			continue
		}
		info, known := method.Metric(expectation.Metric())
		if !known && method.Skip == "" {
			l.Failf(line.At, "%s has no metric %q%s", method.Name, expectation.Metric(), userfile.Hint(expectation.Metric(), metricNames(method)))
		} else if info.Unit != "" {
			l.Fail(line.At, expectation.Fits(info.Unit))
		}
		all = append(all, expectation)
	}
	return all
}

func metricNames(method framework.Method) []string {
	var names []string
	for _, info := range method.Metrics {
		names = append(names, info.Names()...)
	}
	return names
}
