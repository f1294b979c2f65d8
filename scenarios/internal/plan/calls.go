package plan

import (
	"cmp"
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// mention is a call while it is being planned.
type mention struct {
	*Call
	// written are the params that this mention gives, without its action.
	written *userfile.Node
	// lines are the expectations that this mention gives.
	lines    []expectLine
	topLevel bool
}

type expectLine struct {
	at   Position
	rule reports.Expectation
}

// resolveCalls makes a call of each measurement or instance in a list.
func (l *loader) resolveCalls(written []*WrittenMeasurement, cluster string, topLevel bool) []*Call {
	var calls []*Call
	seen := map[Key]bool{}
	for _, w := range written {
		method, ok := l.method(w)
		if !ok {
			continue
		}
		for _, instance := range l.instances(w) {
			if l.Full() {
				return calls
			}
			m, ok := l.readMention(w, instance, method, cluster)
			if !ok {
				continue
			}
			m.topLevel = topLevel
			if seen[m.Key()] && (topLevel || l.Strict) {
				l.Failf(m.At, "%s is here twice: give each its own identifier", m.Call)
			}
			seen[m.Key()] = true
			if l.lifecycles.plan(m) {
				l.checkExpectations(m)
				calls = append(calls, m.Call)
			}
		}
	}
	return calls
}

func (l *loader) instances(w *WrittenMeasurement) []*WrittenInstance {
	if len(w.Instances) == 0 {
		return []*WrittenInstance{{At: w.At, Identifier: cmp.Or(w.Identifier, w.Method)}}
	}
	if w.Identifier != "" {
		l.Failf(w.At, "the measurement has both identifier and instances")
	}
	return w.Instances
}

// readMention reads what one instance says, with no regard to the mentions before it.
func (l *loader) readMention(w *WrittenMeasurement, instance *WrittenInstance, method framework.Method, cluster string) (mention, bool) {
	call := &Call{At: instance.At, Method: method, Identifier: instance.Identifier}
	call.Cluster = l.cluster(w.Source.Of("cluster"), cmp.Or(w.Cluster, cluster)).Name
	if l.Fail(w.At, cmp.Or(checkParamsAreMap(w.Params), checkParamsAreMap(instance.Params))) {
		return mention{}, false
	}
	if call.Identifier == "" {
		l.Failf(call.At, "the instance has no identifier")
	}
	params := mergeParams(w.At, w.Params, instance.Params)
	call.Action = cmp.Or(params.GetFold("action").String(), w.Action)
	if w.Action != "" && w.Action != call.Action {
		l.Failf(w.Source.Of("action"), "action is %s here, but %s in params: give it once", w.Action, call.Action)
	}
	params.Remove("action")
	m := mention{Call: call, written: params, lines: l.expectations(w.Expect)}
	for _, line := range m.lines {
		call.Expect = append(call.Expect, line.rule)
	}
	l.checkLimitValues(m)
	return m, true
}

// findMethod searches from the end, so that a user's own method takes the place of a built-in one.
func (l *loader) findMethod(name string) (framework.Method, bool) {
	for _, method := range slices.Backward(l.options.Methods) {
		if method.Name == name {
			return method, true
		}
	}
	return framework.Method{}, false
}

// method is findMethod, with an error for a method that is missing or unknown.
func (l *loader) method(w *WrittenMeasurement) (framework.Method, bool) {
	method, found := l.findMethod(w.Method)
	switch {
	case found:
	case w.Method == "":
		l.Failf(w.At, "the measurement has no method")
	default:
		var names []string
		for _, known := range slices.Backward(l.options.Methods) {
			names = append(names, known.Name)
		}
		l.Failf(w.Source.Of("method"), "unknown method %q%s", w.Method, userfile.Hint(w.Method, names))
	}
	return method, found
}

func (l *loader) expectations(lines Expectations) []expectLine {
	var all []expectLine
	for _, line := range lines {
		if line.Kind != userfile.Scalar {
			l.Failf(line.At, "an expectation is one line of text, not %s: put it in quotes", line.Kind)
			continue
		}
		expectation, err := reports.ParseExpectation(line.Text)
		if l.Fail(line.At, err) {
			continue
		}
		all = append(all, expectLine{line.At, expectation})
	}
	return all
}

// checkExpectations refuses those that no result could be held against. The mention's params must have been bound.
func (l *loader) checkExpectations(m mention) {
	if m.Method.Skip != "" {
		return
	}
	for _, line := range m.lines {
		l.Fail(line.at, m.Method.CheckExpectation(m.Params, line.rule))
	}
}
