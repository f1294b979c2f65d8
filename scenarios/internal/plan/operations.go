package plan

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework/engine"
)

func newMeasurement(call *Call) *Measurement {
	return &Measurement{engine.Spec{
		Method: call.Method, Identifier: call.Identifier, Cluster: call.Cluster,
		Params: call.Params, Expect: call.Expect,
	}}
}

func (c *lifecycles) addOnce(m mention) {
	measurement := newMeasurement(m.Call)
	m.add(Operation{Kind: OpStart, Measurement: measurement})
	m.add(Operation{
		Kind: OpGather, Measurement: measurement,
		Params: m.Params, Expect: m.Expect, KeptRules: m.keptRules,
		Limits: c.claimLimits(m), JustStarted: true,
	})
	m.add(Operation{Kind: OpClose, Measurement: measurement})
}

func (c *lifecycles) addStart(m mention) *lifecycle {
	life := &lifecycle{Measurement: newMeasurement(m.Call), first: m, lastGather: -1, startedInTeardown: c.inTeardown}
	if m.Action == Start {
		life.repeated = m.Expect
	}
	if m.Action != Gather { // a gather claims its own
		life.takeLimits(c.claimLimits(m), m.Action == Start)
	}
	c.all = append(c.all, life)
	c.open[m.Key()] = life
	m.add(Operation{Kind: OpStart, Measurement: life.Measurement})
	return life
}

// takeLimits adds limits that a later gather has to judge. Every gather judges the standing ones.
func (life *lifecycle) takeLimits(limits []Limit, standing bool) {
	life.unjudged = slices.Concat(life.unjudged, limits)
	if standing {
		life.standing = slices.Concat(life.standing, limits)
	}
}

func (c *lifecycles) addGather(m mention, life *lifecycle) {
	if c.inTeardown {
		life.gatheredInTeardown = true
	} else {
		life.lastGather = c.step
	}
	if !life.first.topLevel {
		life.unjudged = nil
	}
	limits := slices.Concat(life.standing, c.claimLimits(m))
	life.markOwnLimits(limits)
	m.add(Operation{
		Kind: OpGather, Measurement: life.Measurement,
		Params: m.Params, Expect: m.Expect, KeptRules: m.keptRules,
		Limits: limits, JustStarted: !life.hasWindow,
	})
}

func addAct(call *Call, life *lifecycle) {
	call.add(Operation{Kind: OpAct, Measurement: life.Measurement, Params: call.Params, Action: call.Action})
}

func (c *lifecycles) addClose(call *Call, life *lifecycle) {
	delete(c.open, call.Key())
	call.add(Operation{Kind: OpClose, Measurement: life.Measurement})
}
