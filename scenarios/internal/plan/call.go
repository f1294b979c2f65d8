package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/reports"
)

// The values of `action` that the plan gives a meaning to. Any other is one of the method's own Actions.
const (
	// Once is no action at all. It starts and gathers a measurement that no other call shares.
	Once = ""
	// Start starts the measurement, unless it is running.
	Start = "start"
	// Gather gathers the measurement, and starts it first if it is not running.
	Gather = "gather"
	// Stop, for a method that has this action, also closes the measurement. A later Start begins a new one.
	Stop = "stop"
)

// Key names a measurement. Calls with the same key are about the same measurement, until one of them closes it.
type Key struct{ Method, Identifier, Cluster string }

// Call is one mention of a measurement, with the operations that it stands for.
type Call struct {
	At         Position
	Method     framework.Method
	Identifier string
	Cluster    string
	// Action is as the file wrote it.
	Action string
	// Params are the start's, overridden by this call's. They are zero for a skipped method.
	Params framework.Params
	// Expect includes what the start expected.
	Expect []reports.Expectation
	// Needs is what the params ask of the run.
	Needs framework.Needs
	// Operations are carried out in order, until one fails. A second start may have none.
	Operations []Operation

	// keptRules is for [Operation.KeptRules].
	keptRules []string
}

// Measurement is one measurement, from its start to its close. The operations on it all point to the same value.
type Measurement struct{ engine.Spec }

// Operation is one thing for the runner to do with a measurement.
type Operation struct {
	Kind        OperationKind
	Measurement *Measurement
	// Params are for a gather or an act, Expect for a gather, and Action for an act.
	Params framework.Params
	Expect []reports.Expectation
	Action string
	// Limits are the claims that a gather has to meet.
	Limits []Limit
	// KeptRules names the metrics that the params set a limit on. A gather judges such a limit beside any expectation.
	KeptRules []string
	// JustStarted marks a gather with nothing between it and its start. Its measurement has seen no history.
	JustStarted bool
}

// OperationKind says what an [Operation] does.
type OperationKind string

// The kinds of operation.
const (
	OpStart  OperationKind = "start"
	OpGather OperationKind = "gather"
	// OpAct performs one of the method's own Actions.
	OpAct OperationKind = "act"
	// OpClose ends the measurement's watches and probes.
	OpClose OperationKind = "close"
)

// Key returns the key of the measurement that the call is about.
func (c *Call) Key() Key { return Key{c.Method.Name, c.Identifier, c.Cluster} }

// String names the measurement.
func (c *Call) String() string { return measurementName(c.Method.Name, c.Identifier) }

// Follows reports whether the call has to wait for an earlier one of its step, as both are about the same measurement.
func (c *Call) Follows(earlier *Call) bool {
	return c.Key() == earlier.Key() && c.Action != Once && earlier.Action != Once
}

// Limits lists the claims that the call has to meet, if it gathers.
func (c *Call) Limits() []Limit {
	var limits []Limit
	for _, operation := range c.Operations {
		limits = append(limits, operation.Limits...)
	}
	return limits
}

// startIsAction reports whether start and stop are actions of the method's own, as those of a timer are.
func (c *Call) startIsAction() bool { return slices.Contains(c.Method.Actions, Start) }

// closes reports whether the call ends its measurement.
func (c *Call) closes() bool { return c.Action == Stop && !c.startIsAction() }

func (c *Call) add(operation Operation) { c.Operations = append(c.Operations, operation) }

func measurementName(method, identifier string) string {
	if identifier == method {
		return method
	}
	return method + " " + identifier
}

// describeCalls gives a step of calls its default name.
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
