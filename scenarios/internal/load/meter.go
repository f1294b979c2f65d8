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
	// slowAfter is the age at which a request is announced although it has not ended, so that a gather cannot miss a stall.
	slowAfter = 250 * time.Millisecond
	// The process is short of CPU if it has used busyShare of its cores over the last busyWindow.
	busyShare, busyWindow = 0.9, 100 * time.Millisecond
)

// Meter times a run's requests to one cluster, and announces them to its measurements.
type Meter struct {
	listener Listener
	numbered atomic.Uint64

	mu      sync.Mutex
	cpu     func() float64
	used    float64
	sampled time.Time
	busy    bool
}

// NewMeter takes the way to read the seconds of CPU that the process has used.
func NewMeter(env *framework.Env, cpu func() float64) *Meter {
	return NewMeterFor(announcer{env}, cpu)
}

// NewMeterFor is NewMeter for a process that has no measurements of its own.
func NewMeterFor(listener Listener, cpu func() float64) *Meter {
	return &Meter{listener: listener, cpu: cpu, used: cpu(), sampled: time.Now()}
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
		m.used, m.sampled = used, now
	}
	return m.busy
}

// Unpaced returns a context whose requests are timed from their real send, as they have no schedule.
func (m *Meter) Unpaced(ctx context.Context) context.Context {
	return objects.Timed(ctx, &timer{meter: m})
}

// timer times the requests of one action. All of them are as late as the action was.
type timer struct {
	meter *Meter
	// stream is nil for an action with no schedule.
	stream  *Stream
	late    time.Duration
	starved bool
}

func (t *timer) Start(verb, resource string) func(objects.Outcome) {
	began := time.Now()
	asOf := func(now time.Time) sent.Request {
		service := now.Sub(began)
		return sent.Request{Verb: verb, Resource: resource, Latency: t.late + service, Service: service, Starved: t.starved || t.meter.shortOfCPU(now)}
	}
	// Whichever comes first decides whether the request is announced twice.
	var state struct {
		sync.Once
		slow uint64
	}
	overdue := time.AfterFunc(slowAfter, func() {
		state.Do(func() {
			state.slow = t.meter.numbered.Add(1)
			request := asOf(time.Now())
			request.Slow, request.Pending = state.slow, true
			t.meter.listener.Request(request)
		})
	})
	return func(outcome objects.Outcome) {
		request := asOf(time.Now())
		overdue.Stop()
		state.Do(func() {})
		request.Slow, request.Errors, request.Retries, request.Bytes = state.slow, outcome.Errors, outcome.Retries, outcome.Bytes
		t.meter.listener.Request(request)
		if t.stream != nil {
			t.stream.count(request)
		}
	}
}
