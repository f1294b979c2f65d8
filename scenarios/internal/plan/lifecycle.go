package plan

import (
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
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
	// unjudged are the limits that no gather has judged yet, and standing those that each gather judges again.
	unjudged, standing []Limit
	// loads are those that have begun while the measurement was running, if it measures loads.
	loads []*claims.Claim
	// lastGather is the index of the last step before teardown that gathers the measurement, or -1.
	lastGather int

	startedInTeardown, gatheredInTeardown bool
	// hasWindow is set once a step has done something while the measurement was running.
	hasWindow bool
	// outlastsSteps is set if the measurement is still running after the last step.
	outlastsSteps bool
	// stepsGaveWindow is hasWindow as it stood after the last step.
	stepsGaveWindow bool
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
	if life == nil && !c.Strict && mayLackStart(m) {
		c.Warnf(m.At, "%s of %s is left out, as no earlier step has started it", m.Action, m.Call)
		return false
	}
	if m.Method.SingleCall {
		if c.Strict && m.Action != Once {
			c.Failf(m.At, "%s takes no action, as it does all its work in one call", m.Method.Name)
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
func mayLackStart(m mention) bool {
	hasLimit := len(m.lines) > 0 || len(limitParams(m.Method, m.written)) > 0
	if m.Method.SingleCall || m.Action == Start || hasLimit {
		return false
	}
	return slices.Contains(m.Method.Actions, m.Action) || m.Action == Gather && m.startIsAction()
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
	c.addOnce(m)
}

// planFirst plans a call that finds its measurement not running.
func (c *lifecycles) planFirst(m mention) {
	if m.Action == Gather {
		c.noteUnpaired(m)
	}
	c.bind(m.Call, m.written)
	life := c.addStart(m)
	if m.Action == Gather {
		c.addGather(m, life)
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
	life := c.open[m.Key()]
	carried := slices.DeleteFunc(slices.Clone(old.standing), func(limit Limit) bool { return limit.Rule == nil && !c.Strict })
	life.takeLimits(carried, true)
}

// planSecondStart only adds the call's expectations, unless start is an action of the method's own.
func (c *lifecycles) planSecondStart(m mention, life *lifecycle) {
	life.Expect = slices.Concat(life.Expect, m.Expect)
	if !life.first.topLevel {
		life.repeated = slices.Concat(life.repeated, m.Expect)
	}
	m.Expect = life.Expect
	if m.startIsAction() {
		c.bind(m.Call, mergeParams(m.At, life.first.written, m.written))
		addAct(m.Call, life)
	} else {
		for _, param := range changedParams(life.first.written, m.written) {
			c.ignoreParam(m, param, fmt.Sprintf("%s has no effect, as %s was started at %s", param.Key, m.Call, life.first.At))
		}
		m.Params, m.Needs = life.first.Params, life.first.Needs
	}
	life.takeLimits(c.claimLimits(m), !life.first.topLevel)
}

// ignoreParam reports a param that has no effect. That is harmless only in a ClusterLoader2 config, and only if it is no limit.
func (c *lifecycles) ignoreParam(m mention, param *userfile.Node, message string) {
	if isLimit(m.Method, param) {
		c.Failf(param.At, "%s", message)
	} else {
		c.Doubtf(param.At, "%s", message)
	}
}

func (c *lifecycles) planGather(m mention, life *lifecycle) {
	m.Expect = slices.Concat(life.repeated, m.Expect)
	if !m.Method.TakesGatherParams() {
		for _, param := range changedParams(life.first.written, m.written) {
			c.ignoreParam(m, param, fmt.Sprintf("%s reads %s only at start", m.Method.Name, param.Key))
		}
	}
	c.bindGather(m.Call, life.Params, mergeParams(m.At, life.first.written, m.written))
	c.addGather(m, life)
}

// planAction plans one of the method's own actions.
func (c *lifecycles) planAction(m mention, life *lifecycle) {
	if len(m.Expect) > 0 {
		c.Failf(m.At, "expect is never checked at %s: put it on the start or on a gather", m.Action)
	}
	c.bind(m.Call, mergeParams(m.At, life.first.written, m.written))
	if m.closes() {
		c.judgeBeforeClose(m, life)
	}
	addAct(m.Call, life)
	if m.closes() {
		c.addClose(m.Call, life)
	}
}

// judgeBeforeClose gathers a measurement whose limits would otherwise end with it.
// One that outlasts the steps has had its final gather.
func (c *lifecycles) judgeBeforeClose(m mention, life *lifecycle) {
	if len(life.unjudged) > 0 && !life.outlastsSteps {
		m.add(life.finalGather())
	}
}

// planSkipped accepts any order of actions, as nothing is measured. Each gather is reported as skipped.
func (c *lifecycles) planSkipped(m mention, life *lifecycle) {
	c.skipMethod(m)
	switch {
	case m.Action == Once && !m.topLevel:
		c.addOnce(m)
		return
	case m.closes():
		if life != nil {
			c.judgeBeforeClose(m, life)
			c.addClose(m.Call, life)
		}
		return
	case life == nil:
		life = c.addStart(m)
	case m.Action != Gather:
		life.takeLimits(c.claimLimits(m), true)
	}
	if m.Action == Gather {
		c.addGather(m, life)
	}
}
