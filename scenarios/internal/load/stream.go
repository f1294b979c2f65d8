package load

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

const (
	// notablyLate is how far behind its schedule a load may be with nothing said.
	notablyLate = time.Second
	// announceEvery is how often a gather in the middle of a load can learn of its pace.
	announceEvery = time.Second
)

// Stream is one paced load: a phase, or a requests or churn step.
type Stream struct {
	meter *Meter
	shard pacing.Shard

	mu               sync.Mutex
	began, announced time.Time
	// latest is the offset of the latest turn. Turns can begin out of order.
	latest    time.Duration
	pace      sent.Pace
	latencies sent.Histogram
	errors    map[int]int
}

// Stream returns a load that has not begun.
func (m *Meter) Stream(step string) *Stream {
	return &Stream{meter: m, pace: sent.Pace{Load: m.numbered.Add(1), Step: step}, errors: map[int]int{}}
}

// ForShard makes the load take only one shard's turns.
func (s *Stream) ForShard(shard pacing.Shard) *Stream {
	s.shard = shard
	return s
}

// Action does one turn of a load. The timer is for its requests: see [objects.Timed].
type Action func(index int, timer objects.Timer)

var errOverrun = errors.New("the load's time is up")

// Run starts n actions at their pace until ctx ends, and waits for those that it started.
func (s *Stream) Run(ctx context.Context, pace pacing.Pace, n int, action Action) Result {
	s.began = time.Now()
	s.announced = s.began
	pace = pace.ForShard(s.shard)
	stats := pace.Run(ctx, n, func(turn pacing.Turn) { action(turn.Index, s.begin(turn)) })

	if stats.Lost > notablyLate {
		s.pace.Scheduled = true
		s.pace.Behind = true
		s.pace.Starved = s.pace.Starved || !stats.MostlyHeld
		s.pace.Achieved = 1 - float64(stats.Lost)/float64(stats.Took)
	}
	planned := pace.Count(n)
	if errors.Is(context.Cause(ctx), errOverrun) && stats.Started < planned {
		s.pace.Behind = true
		s.pace.Starved = s.pace.Starved || !stats.MostlyHeld
		s.pace.Unsent = planned - stats.Started
		s.pace.Achieved = float64(stats.Started) / float64(planned)
	}
	s.announce(time.Now())
	return Result{Stats: stats, Pace: s.pace, Latencies: s.latencies, Errors: s.errors}
}

// Steady starts actions evenly for the duration, whether or not earlier ones have ended. A duration of zero means until ctx ends.
// Actions that have not started a little after the duration are given up, so that too high a rate does not hold up the run.
func (s *Stream) Steady(ctx context.Context, perSecond float64, duration time.Duration, inFlight int, action Action) Result {
	n := math.MaxInt
	if duration > 0 {
		const rounding = 1e-6
		n = max(int(math.Ceil(perSecond*duration.Seconds()-rounding)), 1)
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, duration+max(2*notablyLate, duration/10), errOverrun)
		defer cancel()
	}
	return s.Run(ctx, pacing.Steady(perSecond).Open(inFlight), n, action)
}

// begin notes how the load is keeping its pace, and returns the timer for a turn's requests.
func (s *Stream) begin(turn pacing.Turn) *timer {
	t := &timer{meter: s.meter, stream: s, late: turn.Delay.Total}
	generatorIsCause := false
	if t.late > pacing.Jitter {
		shortOfCPU := s.meter.shortOfCPU(turn.Started)
		t.starved = shortOfCPU || turn.Delay.Stalled > pacing.Jitter
		generatorIsCause = shortOfCPU || !turn.Delay.MostlyHeld()
	}
	if catchUp := turn.Delay.CatchUp(); catchUp > pacing.Jitter {
		t.catchUp = catchUp
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if turn.Offset > s.latest {
		s.latest = turn.Offset
		s.pace.Scheduled = true
		s.pace.Achieved = float64(turn.Offset) / float64(turn.Offset+max(t.late-pacing.Jitter, 0))
		s.pace.Behind = t.late > notablyLate
		s.pace.Starved = generatorIsCause
	}
	if turn.Started.Sub(s.announced) >= announceEvery {
		s.announce(turn.Started)
	}
	return t
}

func (s *Stream) announce(now time.Time) {
	s.announced = now
	s.pace.Elapsed = now.Sub(s.began)
	s.meter.listener.Pace(s.pace)
}

func (s *Stream) count(request sent.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pace.Requests++
	s.latencies.Add(request.Latency)
	for _, code := range request.Errors {
		s.errors[code]++
	}
}
