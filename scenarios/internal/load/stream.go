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
	hand  pacing.Hand

	mu               sync.Mutex
	began, announced time.Time
	latest           time.Duration
	pace             sent.Pace
	latencies        sent.Histogram
	errors           map[int]int
}

// Stream returns a load that has not begun.
func (m *Meter) Stream(step string) *Stream {
	return &Stream{meter: m, pace: sent.Pace{Load: m.numbered.Add(1), Step: step}, errors: map[int]int{}}
}

// Dealt makes the load take only one hand's turns.
func (s *Stream) Dealt(hand pacing.Hand) *Stream {
	s.hand = hand
	return s
}

// Result is how a load went.
type Result struct {
	pacing.Outcome
	Pace      sent.Pace
	Latencies sent.Histogram
	// Errors counts failed attempts by their status.
	Errors map[int]int

	// Of merged parts, reached and rated sum the achieved and the asked rates of those that have a rate. longest is the most seconds that one took.
	reached, rated, longest float64
}

// P99 is that of its requests' latencies, or 0 if it sent none.
func (r *Result) P99() time.Duration { return r.Latencies.At(sent.Rank(990, r.Latencies.Len())) }

// Merge adds another hand's part of the same load. Of the pace, it keeps only whether that was behind, and why.
func (r *Result) Merge(part *Result) {
	r.Started, r.Asked, r.Late = r.Started+part.Started, r.Asked+part.Asked, max(r.Late, part.Late)
	if part.Achieved > 0 {
		r.reached, r.rated, r.longest = r.reached+part.Achieved, r.rated+part.Asked, max(r.longest, float64(part.Started)/part.Achieved)
	}
	if r.rated > 0 { // a hand with a single turn has no rate, which is not a rate of zero
		r.Achieved = r.reached / r.rated * r.Asked
	} else if r.longest > 0 { // with no schedule, the load lasts as long as its slowest hand
		r.Achieved = float64(r.Started) / r.longest
	}
	if part.Pace.Behind {
		r.Pace.Behind, r.Pace.Starved, r.Pace.Unsent = true, r.Pace.Starved || part.Pace.Starved, r.Pace.Unsent+part.Pace.Unsent
	}
	if r.Latencies.Merge(&part.Latencies); r.Errors == nil {
		r.Errors = map[int]int{}
	}
	for code, n := range part.Errors {
		r.Errors[code] += n
	}
}

// Action does one turn of a load. The timer is for its requests: see [objects.Timed].
type Action func(index int, timer objects.Timer)

var errOverrun = errors.New("the load's time is up")

// Run starts n actions at their pace until ctx ends, and waits for those that it started.
func (s *Stream) Run(ctx context.Context, pace pacing.Pace, n int, action Action) Result {
	s.began = time.Now()
	s.announced, pace = s.began, pace.Dealt(s.hand)
	result := Result{Outcome: pace.Run(ctx, n, func(turn pacing.Turn) { action(turn.Index, s.take(turn)) }), Errors: s.errors}
	if n = pace.Count(n); errors.Is(context.Cause(ctx), errOverrun) && result.Started < n {
		s.pace.Unsent, s.pace.Achieved, s.pace.Behind = n-result.Started, float64(result.Started)/float64(n), true
		s.pace.Starved = s.pace.Starved || !result.Held
	}
	s.announce(time.Now())
	result.Pace, result.Latencies = s.pace, s.latencies
	return result
}

// Steady starts actions evenly for a time, or with none until ctx ends, whether or not earlier ones have ended.
// What has not started a little after that time is given up, so that too high a rate does not hold up the run.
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

// take notes how late a turn is, and whose doing that is.
func (s *Stream) take(turn pacing.Turn) *timer {
	now := time.Now()
	t := &timer{meter: s.meter, stream: s}
	if !turn.Planned.IsZero() {
		t.late = now.Sub(turn.Planned)
		t.starved = t.late > pacing.Jitter && (!turn.Held || s.meter.shortOfCPU(now))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if turn.Offset > s.latest {
		s.latest = turn.Offset
		s.pace.Scheduled, s.pace.Achieved = true, float64(turn.Offset)/float64(turn.Offset+max(t.late-pacing.Jitter, 0))
		s.pace.Behind, s.pace.Starved = t.late > notablyLate, t.starved
	}
	if now.Sub(s.announced) >= announceEvery {
		s.announce(now)
	}
	return t
}

func (s *Stream) announce(now time.Time) {
	s.announced, s.pace.Elapsed = now, now.Sub(s.began)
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
