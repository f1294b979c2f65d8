package hub

import (
	"testing"
	"time"
)

func TestAnEventIsNeverOlderThanItsEarliest(t *testing.T) {
	start := time.Now()
	var s starvation
	s.beat(start)
	s.beat(start.Add(time.Second))
	// The first was read before the starvation, and is stamped only after it.
	for read, want := range map[time.Duration]time.Duration{-time.Millisecond: -time.Millisecond, 500 * time.Millisecond: 0, time.Second: 0} {
		if got := s.earliest(start.Add(read)).Sub(start); got != want {
			t.Errorf("an event read at %v may be from %v, want %v", read, got, want)
		}
	}
}
