package hub

import (
	"context"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

const (
	pulsePeriod = 100 * time.Millisecond
	// starvedAfter is how long the process may go without a pulse before arrival stamps are in doubt.
	starvedAfter = 250 * time.Millisecond
)

// starvation notices when this process got no CPU. Events pile up unread
// meanwhile, and their arrival says little of when they happened.
type starvation struct {
	mu           sync.Mutex
	pulse        time.Time
	since, until time.Time
}

func (h *Hub) watchForStarvation(ctx context.Context) {
	ticker := time.NewTicker(pulsePeriod)
	defer ticker.Stop()
	for {
		now := h.Now()
		if since := h.starved.beat(now); !since.IsZero() {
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

// beat records a pulse, and returns the time of the one before if that was too long ago.
func (s *starvation) beat(now time.Time) (missedSince time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.pulse
	s.pulse = now
	if last.IsZero() || now.Sub(last) <= starvedAfter {
		return time.Time{}
	}
	if last.After(s.until) {
		s.since = last
	}
	s.until = now.Add(starvedAfter) // time to work off what piled up
	return last
}

// earliest is how long ago an event that is read now may have reached the machine.
func (s *starvation) earliest(now time.Time) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case now.Before(s.until) && !now.Before(s.since): // an event may have been read before the spell began
		return s.since
	case !s.pulse.IsZero() && now.Sub(s.pulse) > starvedAfter:
		return s.pulse
	default:
		return now
	}
}
