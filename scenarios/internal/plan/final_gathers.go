package plan

import "slices"

// earlyGather is a gather that a run makes if it ends before a step.
type earlyGather struct {
	call *Call
	// before is the index of the last step that the gather stands in for.
	before int
}

// GathersAfter returns the final gathers of a run that ended early, after that many steps of Setup and Steps.
// They report every measurement that has no result yet, or that a later step would have gathered.
// The runner leaves out those whose measurement is not running.
func (s *Scenario) GathersAfter(stepsRun int) []*Call {
	var calls []*Call
	for _, gather := range s.earlyGathers {
		if stepsRun <= gather.before {
			calls = append(calls, gather.call)
		}
	}
	return calls
}

// beginTeardown notes which measurements the steps have left running.
func (c *lifecycles) beginTeardown() {
	c.inTeardown = true
	for _, life := range c.open {
		life.outlastsSteps, life.stepsGaveWindow = true, life.hasWindow
	}
}

// planFinalGathers comes after teardown has been planned, which may gather what the steps started.
func (c *lifecycles) planFinalGathers() {
	s := c.scenario
	for _, life := range topLevelFirst(c.all) {
		call := life.finalCall()
		if life.startedInTeardown {
			if c.open[call.Key()] == life && c.needsFinalGather(life) {
				s.TeardownGathers = append(s.TeardownGathers, call)
			}
			continue
		}
		if life.gatheredInTeardown && !life.first.topLevel {
			continue
		}
		if life.outlastsSteps && c.needsFinalGather(life) {
			s.FinalGathers = append(s.FinalGathers, call)
		}
		early := earlyGather{call: call, before: life.lastGather}
		if life.first.topLevel || len(life.unjudged) > 0 || !life.gathered() {
			early.before = c.step
		}
		s.earlyGathers = append(s.earlyGathers, early)
	}
	s.FinalGathers = withWindowOfWaits(s.FinalGathers)
}

func (c *lifecycles) needsFinalGather(life *lifecycle) bool {
	if life.first.topLevel || len(life.unjudged) > 0 {
		return true
	}
	// ClusterLoader2 drops a measurement that is never gathered, and one with no limit can go.
	return !life.gathered() && (c.Strict || life.Method.Skip != "")
}

func topLevelFirst(all []*lifecycle) []*lifecycle {
	var topLevel, others []*lifecycle
	for _, life := range all {
		if life.first.topLevel {
			topLevel = append(topLevel, life)
		} else {
			others = append(others, life)
		}
	}
	return slices.Concat(topLevel, others)
}

// finalGather is a gather that the file does not write. It uses the params and the expectations of the start.
func (life *lifecycle) finalGather() Operation {
	return Operation{
		Kind: OpGather, Measurement: life.Measurement,
		Params: life.Params, Expect: life.Expect, KeptRules: life.first.keptRules,
		Limits: life.unjudged, JustStarted: !life.hasWindow,
	}
}

func (life *lifecycle) finalCall() *Call {
	call := *life.first.Call
	call.Action, call.Expect = Gather, life.Expect
	gather := life.finalGather()
	if life.outlastsSteps { // that gather comes before teardown
		gather.JustStarted = !life.stepsGaveWindow
	}
	call.Operations = []Operation{gather}
	return &call
}
