package hub

import (
	"context"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

const (
	heartbeatPeriod = 100 * time.Millisecond
	// starvedAfter is how long the process may go without a heartbeat before the arrival times of events are in doubt.
	starvedAfter = 250 * time.Millisecond
)

// starvation notices when this process got no CPU. Events pile up unread
// meanwhile, and their arrival says little of when they happened.
type starvation struct {
	mu       sync.Mutex
	lastBeat time.Time
	// An event that is read between since and until may have been waiting from since on.
	since, until time.Time
}

func (h *Hub) watchForStarvation(ctx context.Context) {
	ticker := time.NewTicker(heartbeatPeriod)
	defer ticker.Stop()
	for {
		now := h.Now()
		since := h.starvation.beat(now)
		if !since.IsZero() {
			h.recordSpell(endedAt(reports.BlindSpell{Stream: "all streams", Cause: starvedCPU, Started: since}, now))
			h.recordLag(now.Sub(since))
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// beat records a heartbeat. If the previous heartbeat was too long ago, beat returns its time.
func (s *starvation) beat(now time.Time) (missedSince time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.lastBeat
	s.lastBeat = now
	if last.IsZero() || now.Sub(last) <= starvedAfter {
		return time.Time{}
	}
	if last.After(s.until) {
		s.since = last
	}
	s.until = now.Add(starvedAfter) // time to work off what piled up
	return last
}

// earliest is the earliest time at which an event that is read now may have reached the machine.
func (s *starvation) earliest(now time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case now.Before(s.until) && !now.Before(s.since): // an event may have been read before the spell began
		return s.since
	case !s.lastBeat.IsZero() && now.Sub(s.lastBeat) > starvedAfter:
		return s.lastBeat
	default:
		return now
	}
}
