package plan

import (
	"slices"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// unpairedCall gathers a measurement that it has to start itself, so it sees none of the earlier steps.
type unpairedCall struct {
	mention
	// candidates are the measurements of its method that were running then. It may have been meant for one of them.
	candidates []*lifecycle
}

func (c *lifecycles) noteUnpaired(m mention) {
	if m.Method.SingleCall {
		return
	}
	candidates := slices.DeleteFunc(c.measuring(), func(life *lifecycle) bool { return life.Method.Name != m.Method.Name })
	c.unpaired = append(c.unpaired, unpairedCall{m, candidates})
}

// measuring lists the running measurements that are not skipped, in the order of their starts.
func (c *lifecycles) measuring() []*lifecycle {
	var running []*lifecycle
	for _, life := range c.all {
		if c.open[life.first.Key()] == life && life.Method.Skip == "" {
			running = append(running, life)
		}
	}
	return running
}

// checkPairs finds starts and gathers that have missed each other. Such a gather would pass on an empty window.
func (c *lifecycles) checkPairs() {
	for _, u := range c.unpaired {
		if i := slices.IndexFunc(u.candidates, u.isMeantFor); i >= 0 {
			start := u.candidates[i].first
			c.Failf(u.At, "%s is measured afresh here, and sees none of the earlier steps: "+
				"to gather the one started at %s, give action: gather, identifier: %s and cluster: %s",
				u.Call, start.At, start.Identifier, start.Cluster)
		} else if i := slices.IndexFunc(u.candidates, u.resembles); i >= 0 && c.Strict {
			hint := userfile.Hint(u.Identifier, []string{u.candidates[i].Identifier})
			c.Failf(u.At, "no earlier step starts %s, so it sees none of them%s", u.Call, hint)
		}
	}
	for _, life := range c.measuring() {
		if !life.reported() && !c.needsFinalGather(life) {
			c.Warnf(life.first.At, "%s is started, but no step gathers it", life.first.Call)
		}
	}
}

// isMeantFor reports whether the call makes sense only as a gather of that measurement.
func (u unpairedCall) isMeantFor(life *lifecycle) bool {
	switch {
	case life.first.Action == Gather: // a series of first gathers may have any names
		return false
	case u.Action == Once:
		return !life.reported() && life.first.Key() == u.Key() && len(u.Expect) > 0
	case u.resembles(life):
		return true
	}
	return !life.reported() && (u.hasSimilarName(life) || u.hasSameParams(life))
}

// resembles reports whether the call may be meant as a further gather of that measurement.
func (u unpairedCall) resembles(life *lifecycle) bool {
	return u.Action == Gather && u.hasSimilarName(life) && u.hasSameParams(life) && life.Cluster == u.Cluster
}

func (u unpairedCall) hasSimilarName(life *lifecycle) bool {
	return userfile.Near(u.Identifier, life.Identifier) || u.Identifier == u.Method.Name
}

func (u unpairedCall) hasSameParams(life *lifecycle) bool {
	return len(changedParams(life.first.written, u.written)) == 0
}

// hintAtOpen suggests the running measurement that a call may have meant.
func (c *lifecycles) hintAtOpen(call *Call) string {
	var identifiers []string
	for key := range c.open {
		if key.Method == call.Method.Name && key.Cluster == call.Cluster {
			identifiers = append(identifiers, key.Identifier)
		}
	}
	slices.Sort(identifiers)
	return userfile.Hint(call.Identifier, identifiers)
}
