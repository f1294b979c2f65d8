package plan

import (
	"slices"

	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// A limit on a count or a maximum needs a window: a time in which the run did something, or waited.

// endStep gives a window to the measurements that ran through a step, unless the step takes no time.
func (c *lifecycles) endStep(step *Step) {
	c.step++
	step.Calls = withWindowOfWaits(step.Calls)
	if step.takesNoTime() {
		return
	}
	for _, life := range c.open {
		life.hasWindow = true
	}
}

// checkLoadWindows refuses a load that would be stopped as soon as it had begun.
func (l *loader) checkLoadWindows() {
	for _, step := range slices.Backward(slices.Concat(l.scenario.Setup, l.scenario.Steps)) {
		load, isLoad := step.Action.(interface{ EndsWithLastStep() bool })
		switch {
		case isLoad && load.EndsWithLastStep():
			l.Failf(step.At, "the load would end as soon as it began, because no later step takes any time: "+
				"give the load a duration, or move it before the steps that it is to run beside")
		case !step.takesNoTime():
			return
		}
	}
}

func (s *Step) takesNoTime() bool {
	sleep, isSleep := s.Action.(steps.Sleep)
	return isSleep && sleep <= 0 || s.OnlyStarts()
}

// OnlyStarts reports whether the step does nothing but start measurements.
func (s *Step) OnlyStarts() bool {
	return s.Action == nil && !slices.ContainsFunc(s.Calls, func(call *Call) bool { return call.Action != Start })
}

// withWindowOfWaits returns calls that are made side by side. If one of them does work of its own, such as a sleep,
// the running measurements are read after that work, and so have a window.
func withWindowOfWaits(calls []*Call) []*Call {
	if !slices.ContainsFunc(calls, func(call *Call) bool { return call.Method.SingleCall }) {
		return calls
	}
	return withWindow(calls)
}

// withWindow returns copies of the calls, in which the gathers of running measurements have a window.
func withWindow(calls []*Call) []*Call {
	var copies []*Call
	for _, call := range calls {
		changed := *call
		if len(call.Operations) == 1 {
			changed.Operations = slices.Clone(call.Operations)
			changed.Operations[0].JustStarted = false
		}
		copies = append(copies, &changed)
	}
	return copies
}

// Around returns a copy of an observation's plan that has the step between its starts and its gathers.
func (s *Scenario) Around(step *Step) *Scenario {
	around := *s
	around.Steps = []*Step{step}
	around.FinalGathers = withWindow(s.FinalGathers)
	around.earlyGathers = slices.Clone(s.earlyGathers)
	for i := range around.earlyGathers {
		around.earlyGathers[i].before++
	}
	return &around
}
