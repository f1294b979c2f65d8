// Package load sends requests on a schedule, and times them from when they were planned.
package load

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const (
	// The process is short of CPU if it has used busyShare of its cores over the last busyWindow.
	busyShare, busyWindow = 0.9, 100 * time.Millisecond
)

// Meter times a run's requests to one cluster, and announces them to its measurements.
type Meter struct {
	listener Listener
	numbered atomic.Uint64

	// afterFunc is time.AfterFunc, unless a test makes timers late.
	afterFunc func(time.Duration, func()) *time.Timer

	// mu guards the latest sample of the process's CPU time.
	mu      sync.Mutex
	cpu     func() float64
	used    float64
	sampled time.Time
	busy    bool
}

// NewMeter returns a meter that announces to env. cpu reads the seconds of CPU that the process has used.
func NewMeter(env *framework.Env, cpu func() float64) *Meter {
	return NewMeterFor(announcer{env}, cpu)
}

// NewMeterFor is NewMeter for a process that has no measurements of its own.
func NewMeterFor(listener Listener, cpu func() float64) *Meter {
	return &Meter{listener: listener, afterFunc: time.AfterFunc, cpu: cpu, used: cpu(), sampled: time.Now()}
}

// Listener is told what a meter has timed, from many goroutines.
type Listener interface {
	Request(sent.Request)
	Pace(sent.Pace)
}

type announcer struct{ env *framework.Env }

func (a announcer) Request(r sent.Request) { sent.Requests.Announce(a.env, r) }

func (a announcer) Pace(p sent.Pace) { sent.Paces.Announce(a.env, p) }

func (m *Meter) shortOfCPU(now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if elapsed := now.Sub(m.sampled); elapsed >= busyWindow {
		used := m.cpu()
		m.busy = used-m.used > busyShare*elapsed.Seconds()*float64(runtime.GOMAXPROCS(0))
		m.used = used
		m.sampled = now
	}
	return m.busy
}

// Unpaced returns a context whose requests are timed from their real send, as they have no schedule.
func (m *Meter) Unpaced(ctx context.Context) context.Context {
	return objects.Timed(ctx, &timer{meter: m})
}
