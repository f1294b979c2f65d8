package workloads

import (
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/podview"
	"github.com/plimsoll/plimsoll/reports"
)

const recentKept = 5

// The limits, as violations name them.
const (
	minReadyLimit = "minReady"
	maxPodsLimit  = "maxPods"
)

// history is what the totals have been.
type history struct {
	minReady, maxPods int
	// selection describes the selected workloads.
	selection string
	// cause is the change of a pod since the last record, if there was one.
	cause podview.Change

	records int
	recent  []snapshot
	podsMax int
	lows    lows
	// lowSinceExpected is the fewest ready pods since the expected count was first reached.
	reachedExpected  bool
	lowSinceExpected int

	ready, expected reports.Timeline
	// breaches and worstExcess are by the limit's name.
	breaches    *fold.Episodes[string]
	worstExcess map[string]int
}

// snapshot is the totals after an event, and the pod that the event was about, if any.
type snapshot struct {
	at                    time.Time
	expected, ready, pods int
	before, after         *podview.Object
}

func (h *history) record(when fold.Moment, total *counts) {
	now := snapshot{at: when.At, expected: total.expected, ready: total.pods.Ready, pods: total.pods.Active}
	if !h.cause.Net && !h.cause.Initial {
		now.before, now.after = h.cause.Old, h.cause.New
	}
	h.cause = podview.Change{}
	if !h.reachedExpected && total.unknown == 0 && now.ready >= now.expected {
		h.reachedExpected = true
		h.lowSinceExpected = now.ready
	}
	if len(h.recent) > 0 && now.sameCounts(h.recent[len(h.recent)-1]) {
		return
	}

	h.records++
	if len(h.recent) == recentKept {
		h.recent = slices.Delete(h.recent, 0, 1)
	}
	h.recent = append(h.recent, now)
	h.podsMax = max(h.podsMax, now.pods)
	h.lowSinceExpected = min(h.lowSinceExpected, now.ready)
	h.lows.add(now.ready)
	h.ready.Set(now.at, float64(now.ready))
	h.expected.Set(now.at, float64(now.expected))

	if h.minReady > 0 && h.lows.highest() >= h.minReady {
		h.checkLimit(minReadyLimit, h.minReady-now.ready, now, when)
	}
	if h.maxPods > 0 {
		h.checkLimit(maxPodsLimit, now.pods-h.maxPods, now, when)
	}
}

// readyMin is the fewest ready pods since there first were minReady. With no minReady, the expected count takes its place.
func (h *history) readyMin(minReady int) (lowest int, met bool) {
	if minReady == 0 {
		return h.lowSinceExpected, h.reachedExpected
	}
	return h.lows.since(minReady)
}

// checkLimit begins or ends a breach. The breach's violation describes its worst moment.
func (h *history) checkLimit(limit string, excess int, now snapshot, when fold.Moment) {
	if excess <= 0 {
		h.breaches.End(limit, when)
		return
	}
	violation, isNew := h.breaches.Begin(limit, when)
	if isNew || excess > h.worstExcess[limit] {
		h.worstExcess[limit] = excess
		violation.Kind = limit
		violation.Object = h.selection
		violation.Detail = now.String()
	}
}

func (h *history) describeRecent(now time.Time) (lines []string) {
	for _, s := range h.recent {
		lines = append(lines, reports.Seconds.Format(now.Sub(s.at).Seconds())+" ago: "+s.String())
	}
	return lines
}

func (s snapshot) sameCounts(other snapshot) bool {
	return s.expected == other.expected && s.ready == other.ready && s.pods == other.pods
}

func (s snapshot) String() string {
	text := fmt.Sprintf("ready %d, pods %d, expected %d", s.ready, s.pods, s.expected)
	switch {
	case s.after != nil && s.before == nil && !s.after.Value.Available():
		return text + " (pod " + s.after.Name + " created)"
	case s.after != nil:
		return text + " (pod " + s.after.Name + " " + s.after.Value.Why() + ")"
	case s.before != nil:
		return text + " (pod " + s.before.Name + " deleted)"
	default:
		return text
	}
}

// lows tells, for any count, how low the ready pods have been since they first reached that count.
// That lets a gather name its own minReady. Both fields of the entries rise along the slice.
type lows []low

type low struct{ reached, lowest int }

func (l *lows) add(ready int) {
	// Entries that are not below the new value merge into one.
	kept := *l
	reached := ready
	for len(kept) > 0 && kept[len(kept)-1].lowest >= ready {
		reached = max(reached, kept[len(kept)-1].reached)
		kept = kept[:len(kept)-1]
	}
	if len(kept) == 0 || kept.highest() < reached {
		kept = append(kept, low{reached: reached, lowest: ready})
	}
	*l = kept
}

// highest is the most ready pods that there have been. There must have been an add.
func (l *lows) highest() int { return (*l)[len(*l)-1].reached }

func (l *lows) since(count int) (lowest int, reached bool) {
	i, _ := slices.BinarySearchFunc(*l, count, func(entry low, want int) int { return entry.reached - want })
	if i == len(*l) {
		return 0, false
	}
	return (*l)[i].lowest, true
}
