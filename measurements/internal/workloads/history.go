package workloads

import (
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	changesKept    = 5
	violationsKept = 50
)

// history is what the totals have been.
type history struct {
	minReady, maxPods int

	records int
	last    change
	changes []change
	podsMax int
	// floors answers, for any count, how low the ready pods have been since they first reached it,
	// so that a gather can name its own minReady. Both fields rise along the slice.
	floors []floor
	// metMin is the same for the expected count.
	met    bool
	metMin int

	ready, expected reports.Timeline
	violations      []reports.Violation
	dip, peak       breach
}

type floor struct{ reached, lowest int }

// change is the totals after an event, and the pod that it was about, if any.
type change struct {
	at                    time.Time
	expected, ready, pods int
	before, after         *podview.Object
}

func (h *history) record(at time.Time, total *counts, c change) {
	c.at, c.expected, c.ready, c.pods = at, total.expected, total.pods.Ready, total.pods.Active
	if !h.met && total.unknown == 0 && c.ready >= c.expected {
		h.met, h.metMin = true, c.ready
	}
	if h.records > 0 && c.expected == h.last.expected && c.ready == h.last.ready && c.pods == h.last.pods {
		return
	}
	h.records++
	h.last = c
	if len(h.changes) == changesKept {
		h.changes = slices.Delete(h.changes, 0, 1)
	}
	h.changes = append(h.changes, c)
	h.podsMax, h.metMin = max(h.podsMax, c.pods), min(h.metMin, c.ready)
	h.ready.Set(at, float64(c.ready))
	h.expected.Set(at, float64(c.expected))

	reached := c.ready
	for n := len(h.floors); n > 0 && h.floors[n-1].lowest >= c.ready; n-- {
		reached, h.floors = max(reached, h.floors[n-1].reached), h.floors[:n-1]
	}
	if n := len(h.floors); n == 0 || h.floors[n-1].reached < reached {
		h.floors = append(h.floors, floor{reached: reached, lowest: c.ready})
	}

	if h.minReady > 0 && h.floors[len(h.floors)-1].reached >= h.minReady {
		h.follow(&h.dip, "minReady", h.minReady-c.ready, c)
	}
	if h.maxPods > 0 {
		h.follow(&h.peak, "maxPods", c.pods-h.maxPods, c)
	}
}

// readyMin is the fewest ready pods since there first were minReady, or without it the expected count.
func (h *history) readyMin(minReady int) (lowest int, met bool) {
	if minReady == 0 {
		return h.metMin, h.met
	}
	i, _ := slices.BinarySearchFunc(h.floors, minReady, func(f floor, want int) int { return f.reached - want })
	if i == len(h.floors) {
		return 0, false
	}
	return h.floors[i].lowest, true
}

// breach is an open violation.
type breach struct{ index, worst int }

func (h *history) follow(b *breach, kind string, excess int, c change) {
	switch {
	case excess <= 0 && b.worst > 0:
		v := &h.violations[b.index]
		v.Seconds, v.Healed = c.at.Sub(v.Started).Seconds(), true
		*b = breach{}
	case excess > b.worst:
		if b.worst == 0 {
			if len(h.violations) == violationsKept {
				return
			}
			b.index = len(h.violations)
			h.violations = append(h.violations, reports.Violation{Kind: kind, Started: c.at})
		}
		b.worst = excess
		h.violations[b.index].Detail = c.String()
	}
}

func (c change) String() string {
	text := fmt.Sprintf("ready %d, pods %d, expected %d", c.ready, c.pods, c.expected)
	switch {
	case c.after != nil && c.before == nil && !c.after.Value.Available():
		return text + " (pod " + c.after.Name + " created)"
	case c.after != nil:
		return text + " (pod " + c.after.Name + " " + c.after.Value.Why() + ")"
	case c.before != nil:
		return text + " (pod " + c.before.Name + " deleted)"
	default:
		return text
	}
}
