package reports

import (
	"math"
	"time"
)

const maxSeriesSlots = 200

// Series is a value over time. Each value holds until the next point.
type Series struct {
	Name    string            `json:"name"`
	Unit    Unit              `json:"unit"`
	Labels  map[string]string `json:"labels,omitempty"`
	Started time.Time         `json:"started"`
	// Points are pairs of seconds since Started and value.
	Points [][2]float64 `json:"points"`
}

// Timeline records a value over time in bounded memory. As it grows it merges
// neighbouring points, but keeps every dip and peak. The zero value is ready.
type Timeline struct {
	started time.Time
	first   float64
	width   time.Duration
	slots   []slot
}

type point struct {
	at    time.Duration
	value float64
}

// slot sums up the points of one stretch of time.
type slot struct{ low, high, last point }

func (s *slot) absorb(later slot) {
	if later.low.value < s.low.value {
		s.low = later.low
	}
	if later.high.value > s.high.value {
		s.high = later.high
	}
	s.last = later.last
}

// Set records the value from that time on. A time earlier than the last one counts as the last one.
func (t *Timeline) Set(at time.Time, value float64) {
	if len(t.slots) == 0 {
		t.started, t.first, t.width = at, value, time.Millisecond
	}
	p := point{at.Sub(t.started), value}
	if n := len(t.slots); n > 0 {
		last := t.slots[n-1].last
		if last.value == value {
			return
		}
		p.at = max(p.at, last.at)
	}
	t.slots = t.appendSlot(t.slots, slot{p, p, p})
	for len(t.slots) > maxSeriesSlots {
		t.width *= 2
		merged := t.slots[:0]
		for _, s := range t.slots {
			merged = t.appendSlot(merged, s)
		}
		t.slots = merged
	}
}

func (t *Timeline) appendSlot(slots []slot, s slot) []slot {
	if n := len(slots); n > 0 && slots[n-1].last.at/t.width == s.last.at/t.width {
		slots[n-1].absorb(s)
		return slots
	}
	return append(slots, s)
}

// AddTimeline adds a series that runs up to until. The name, unit and labels come from like.
// An empty timeline adds nothing.
func (r *Result) AddTimeline(like Metric, t *Timeline, until time.Time) {
	if len(t.slots) == 0 {
		return
	}
	series := Series{Name: like.Name, Unit: like.Unit, Labels: like.Labels, Started: t.started}
	add := func(p point) {
		next := [2]float64{math.Round(p.at.Seconds()*1000) / 1000, p.value}
		if n := len(series.Points); n == 0 || series.Points[n-1] != next {
			series.Points = append(series.Points, next)
		}
	}
	add(point{0, t.first})
	for _, s := range t.slots {
		first, second := s.low, s.high
		if second.at < first.at || first == s.last {
			first, second = second, first
		}
		add(first)
		add(second)
		add(s.last)
	}
	last := t.slots[len(t.slots)-1].last
	add(point{max(until.Sub(t.started), last.at), last.value})
	r.Series = append(r.Series, series)
}
