package workloads

import (
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/reports"
)

const changesKept = 5

// history is what the totals have been.
type history struct {
	minReady, maxPods int
	// of names the selection, and cause is the change of a pod since the last record, if there was one.
	of    string
	cause podview.Change

	records int
	changes []change
	podsMax int
	// floors answers, for any count, how low the ready pods have been since they first reached it,
	// so that a gather can name its own minReady. Both fields rise along the slice.
	floors []floor
	// metMin is the same for the expected count.
	met    bool
	metMin int

	ready, expected reports.Timeline
	// breaches and their worst excess are by the limit's name.
	breaches *fold.Episodes[string]
	worst    map[string]int
}

type floor struct{ reached, lowest int }

// change is the totals after an event, and the pod that it was about, if any.
type change struct {
	at                    time.Time
	expected, ready, pods int
	before, after         *podview.Object
}

func (h *history) record(when fold.Moment, total *counts) {
	c := change{at: when.At, expected: total.expected, ready: total.pods.Ready, pods: total.pods.Active}
	if !h.cause.Net && !h.cause.Initial {
		c.before, c.after = h.cause.Old, h.cause.New
	}
	h.cause = podview.Change{}
	if !h.met && total.unknown == 0 && c.ready >= c.expected {
		h.met, h.metMin = true, c.ready
	}
	if n := len(h.changes) - 1; n >= 0 && c.expected == h.changes[n].expected && c.ready == h.changes[n].ready && c.pods == h.changes[n].pods {
		return
	}
	h.records++
	if len(h.changes) == changesKept {
		h.changes = slices.Delete(h.changes, 0, 1)
	}
	h.changes = append(h.changes, c)
	h.podsMax, h.metMin = max(h.podsMax, c.pods), min(h.metMin, c.ready)
	h.ready.Set(c.at, float64(c.ready))
	h.expected.Set(c.at, float64(c.expected))

	reached := c.ready
	for n := len(h.floors); n > 0 && h.floors[n-1].lowest >= c.ready; n-- {
		reached, h.floors = max(reached, h.floors[n-1].reached), h.floors[:n-1]
	}
	if n := len(h.floors); n == 0 || h.floors[n-1].reached < reached {
		h.floors = append(h.floors, floor{reached: reached, lowest: c.ready})
	}

	if h.minReady > 0 && h.floors[len(h.floors)-1].reached >= h.minReady {
		h.follow("minReady", h.minReady-c.ready, c, when)
	}
	if h.maxPods > 0 {
		h.follow("maxPods", c.pods-h.maxPods, c, when)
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

func (h *history) follow(limit string, excess int, c change, when fold.Moment) {
	if excess <= 0 {
		h.breaches.End(limit, when)
	} else if v, fresh := h.breaches.Begin(limit, when); fresh || excess > h.worst[limit] {
		h.worst[limit], v.Kind, v.Object, v.Detail = excess, limit, h.of, c.String()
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
