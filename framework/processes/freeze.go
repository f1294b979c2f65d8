package processes

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	heartbeatPeriod = 250 * time.Millisecond
	// shortestFreeze is the least that a client can be expected to give up on.
	shortestFreeze = 2 * time.Second
	// freezeAftermath is how long a program may take to end after it has given up.
	freezeAftermath = 5 * time.Second
)

// freezeDetector notices when Plimsoll itself gets no CPU, as when it is stopped or swapped out.
// A process's requests pass through Plimsoll, so the process is then cut off from the API server.
type freezeDetector struct {
	mu       sync.Mutex
	lastBeat time.Time
	// length and ended describe the last freeze.
	length time.Duration
	ended  time.Time
}

func (d *freezeDetector) run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { d.beat(time.Now()) }, heartbeatPeriod)
}

// beat notes that Plimsoll runs. It returns the length of a freeze that has only just ended, or 0.
func (d *freezeDetector) beat(now time.Time) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if gap := now.Sub(d.lastBeat); gap >= shortestFreeze && !d.lastBeat.IsZero() {
		d.length, d.ended = gap, now
	}
	d.lastBeat = now
	if now.Sub(d.ended) > freezeAftermath {
		return 0
	}
	return d.length
}
