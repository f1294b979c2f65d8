package plan

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// lifecycles follows each measurement through the steps, and gives every call its operations.
// It is the one place that says when a measurement starts, is gathered and is closed.
type lifecycles struct {
	*loader
	// all has every measurement that outlives its call, in the order of their starts. open has those that are running.
	all  []*lifecycle
	open map[Key]*lifecycle
	// step is the index, among all steps, of the one that is being planned.
	step       int
	inTeardown bool
	// unpaired are the calls that start a measurement afresh while others of its method are running.
	unpaired []unpairedCall
}

// lifecycle is what the steps so far have done with one measurement.
type lifecycle struct {
	*Measurement
	// first is the mention that started the measurement.
	first mention
	// repeated are the expectations that every gather judges. Those of a top-level measurement are about the end alone.
	repeated []reports.Expectation
	// unjudged is set while the measurement has expectations that no gather has judged yet.
	unjudged bool
	// lastGather is the index of the last step before teardown that gathers the measurement, or -1.
	lastGather int

	startedInTeardown, gatheredInTeardown bool
	// outlastsSteps is set if the measurement is still running after the last step.
	outlastsSteps bool
}

func (life *lifecycle) gathered() bool { return life.lastGather >= 0 || life.gatheredInTeardown }

// reported says whether the measurement has a result so far, or is sure to get one.
func (life *lifecycle) reported() bool { return life.gathered() || life.first.topLevel }

// plan gives the call its params and its operations. It returns false for a call that is left out.
func (c *lifecycles) plan(m mention) bool {
	if m.topLevel && m.Action != Once {
		c.Failf(m.At, "a top-level measurement takes no action: it starts before the steps and is gathered after them")
	}
	life := c.open[m.Key()]
	if life == nil && !c.Strict && mayLackStart(m.Call) {
		c.Warnf(m.At, "%s of %s is left out, as no earlier step has started it", m.Action, m.Call)
		return false
	}
	if m.Method.SingleCall {
		if c.Strict && m.Action != Once {
			c.Warnf(m.At, "action has no effect, as %s does all its work in one call", m.Method.Name)
		}
		m.Action = Once
	}
	if m.Method.Skip != "" {
		c.planSkipped(m, life)
	} else if c.checkAction(m, life) {
		c.planMeasured(m, life)
	}
	return true
}

// planMeasured takes a call whose action is valid. life is nil unless its measurement is running.
func (c *lifecycles) planMeasured(m mention, life *lifecycle) {
	switch {
	case m.Action == Once && !m.topLevel:
		c.planOnce(m)
	case life == nil:
		c.planFirst(m)
	case m.Action == Start && m.Method.StartsAnew && life.first.Action == Start && life.gathered():
		c.planRestart(m, life)
	case m.Action == Start:
		c.planSecondStart(m, life)
	case m.Action == Gather:
		c.planGather(m, life)
	default:
		c.planAction(m, life)
	}
}

// mayLackStart reports whether a ClusterLoader2 config may make the call with no start before it.
// That happens where only the start is under an {{if}}.
func mayLackStart(call *Call) bool {
	if call.Method.SingleCall || call.Action == Start || len(call.Expect) > 0 {
		return false
	}
	return slices.Contains(call.Method.Actions, call.Action) || call.Action == Gather && call.startIsAction()
}

// checkAction reports whether the method has the call's action, and can take it at this point.
func (c *lifecycles) checkAction(m mention, life *lifecycle) bool {
	actions := append([]string{Start, Gather}, m.Method.Actions...)
	canStart := m.Action == Once || m.Action == Start || m.Action == Gather && !m.Method.NeedsStart
	switch {
	case m.topLevel && m.Action == Once && life != nil:
		c.Failf(m.At, "%s is started under setup already: give each its own identifier", m.Call)
	case m.Action != Once && !slices.Contains(actions, m.Action):
		c.Failf(m.At, "%s has no action %q%s", m.Method.Name, m.Action, userfile.Hint(m.Action, actions))
	case life == nil && !canStart:
		c.Failf(m.At, "%s of %s, which no earlier step has started%s", m.Action, m.Call, c.hintAtOpen(m.Call))
	default:
		return true
	}
	return false
}

func (c *lifecycles) planOnce(m mention) {
	c.noteUnpaired(m)
	c.bind(m.Call, m.written)
	addOnce(m.Call)
}

// planFirst plans a call that finds its measurement not running.
func (c *lifecycles) planFirst(m mention) {
	if m.Action == Gather {
		c.noteUnpaired(m)
	}
	c.bind(m.Call, m.written)
	life := c.addStart(m)
	if m.Action == Gather {
		c.addGather(m.Call, life)
	} else if m.Action == Start && m.startIsAction() {
		addAct(m.Call, life)
	}
}

// planRestart begins a new window, and loses none of the old one's limits.
func (c *lifecycles) planRestart(m mention, old *lifecycle) {
	m.Expect = slices.Concat(old.Expect, m.Expect)
	if c.Strict { // ClusterLoader2's files give each start all its params
		m.written = mergeParams(m.At, old.first.written, m.written)
	}
	c.addClose(m.Call, old)
	c.planFirst(m)
}

// planSecondStart only adds the call's expectations, unless start is an action of the method's own.
func (c *lifecycles) planSecondStart(m mention, life *lifecycle) {
	life.unjudged = life.unjudged || len(m.Expect) > 0
	life.Expect = slices.Concat(life.Expect, m.Expect)
	if !life.first.topLevel {
		life.repeated = slices.Concat(life.repeated, m.Expect)
	}
	m.Expect = life.Expect
	if m.startIsAction() {
		c.bind(m.Call, mergeParams(m.At, life.first.written, m.written))
		addAct(m.Call, life)
		return
	}
	for _, param := range changedParams(life.first.written, m.written) {
		c.Warnf(param.At, "%s has no effect, as %s was started at %s", param.Key, m.Call, life.first.At)
	}
	m.Params, m.Needs = life.first.Params, life.first.Needs
}

func (c *lifecycles) planGather(m mention, life *lifecycle) {
	m.Expect = slices.Concat(life.repeated, m.Expect)
	if !m.Method.TakesGatherParams() {
		for _, param := range changedParams(life.first.written, m.written) {
			c.Doubtf(param.At, "%s reads %s only at start", m.Method.Name, param.Key)
		}
	}
	c.bindGather(m.Call, life.Params, mergeParams(m.At, life.first.written, m.written))
	c.addGather(m.Call, life)
}

// planAction plans one of the method's own actions.
func (c *lifecycles) planAction(m mention, life *lifecycle) {
	if len(m.Expect) > 0 {
		c.Doubtf(m.At, "expect is never checked at %s: put it on the start or on a gather", m.Action)
	}
	c.bind(m.Call, mergeParams(m.At, life.first.written, m.written))
	// One that outlasts the steps is judged by its final gather.
	if m.closes() && life.unjudged && !life.outlastsSteps {
		m.add(life.finalGather())
	}
	addAct(m.Call, life)
	if m.closes() {
		c.addClose(m.Call, life)
	}
}

// planSkipped accepts any order of actions, as nothing is measured. Each gather is reported as skipped.
func (c *lifecycles) planSkipped(m mention, life *lifecycle) {
	c.skipMethod(m)
	switch {
	case m.Action == Once && !m.topLevel:
		addOnce(m.Call)
		return
	case m.closes():
		if life != nil {
			c.addClose(m.Call, life)
		}
		return
	case life == nil:
		life = c.addStart(m)
	}
	if m.Action == Gather {
		c.addGather(m.Call, life)
	}
}

func newMeasurement(call *Call) *Measurement {
	return &Measurement{engine.Spec{
		Method: call.Method, Identifier: call.Identifier, Cluster: call.Cluster,
		Params: call.Params, Expect: call.Expect,
	}}
}

func addOnce(call *Call) {
	measurement := newMeasurement(call)
	call.add(Operation{Kind: OpStart, Measurement: measurement})
	call.add(Operation{Kind: OpGather, Measurement: measurement, Params: call.Params, Expect: call.Expect})
	call.add(Operation{Kind: OpClose, Measurement: measurement})
}

func (c *lifecycles) addStart(m mention) *lifecycle {
	life := &lifecycle{Measurement: newMeasurement(m.Call), first: m, lastGather: -1, startedInTeardown: c.inTeardown}
	life.unjudged = len(m.Expect) > 0
	if m.Action == Start {
		life.repeated = m.Expect
	}
	c.all = append(c.all, life)
	c.open[m.Key()] = life
	m.add(Operation{Kind: OpStart, Measurement: life.Measurement})
	return life
}

func (c *lifecycles) addGather(call *Call, life *lifecycle) {
	if c.inTeardown {
		life.gatheredInTeardown = true
	} else {
		life.lastGather = c.step
	}
	if !life.first.topLevel {
		life.unjudged = false
	}
	call.add(Operation{Kind: OpGather, Measurement: life.Measurement, Params: call.Params, Expect: call.Expect})
}

func addAct(call *Call, life *lifecycle) {
	call.add(Operation{Kind: OpAct, Measurement: life.Measurement, Params: call.Params, Action: call.Action})
}

func (c *lifecycles) addClose(call *Call, life *lifecycle) {
	delete(c.open, call.Key())
	call.add(Operation{Kind: OpClose, Measurement: life.Measurement})
}
