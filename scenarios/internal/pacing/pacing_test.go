package pacing

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const ms = time.Millisecond

// starts runs a pace on the bubble's clock, and returns when each action began.
func starts(ctx context.Context, p Pace, n int, takes func(since time.Duration) time.Duration) ([]time.Duration, Stats) {
	began, at := time.Now(), make([]time.Duration, n)
	stats := p.Run(ctx, n, func(turn Turn) {
		i := turn.Index
		at[i] = time.Since(began)
		if takes != nil {
			time.Sleep(takes(at[i]))
		}
	})
	return at, stats
}

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func TestFixedSchedulesEndWithTheirLastAction(t *testing.T) {
	for name, c := range map[string]struct {
		pace     Pace
		want     []time.Duration
		achieved float64
	}{
		"steady":   {Steady(10), []time.Duration{0, 100 * ms, 200 * ms, 300 * ms}, 10},
		"stepped":  {Stepped(2, time.Second), []time.Duration{0, 0, 1000 * ms, 1000 * ms}, 2},
		"within":   {Within(2*time.Second, 4), []time.Duration{0, 500 * ms, 1000 * ms, 1500 * ms}, 2},
		"bucket":   {Bucket(10, 3), []time.Duration{0, 0, 0, 100 * ms}, 30},
		"parallel": {Parallel(2), []time.Duration{0, 0, 250 * ms, 250 * ms}, 8},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				got, stats := starts(t.Context(), c.pace, 4, func(time.Duration) time.Duration { return 250 * ms })
				if !slices.Equal(got, c.want) || math.Abs(stats.Achieved-c.achieved) > 1e-6 {
					t.Errorf("started at %v, %v/s; want %v, %v/s", got, stats.Achieved, c.want, c.achieved)
				}
				if took := time.Since(began); took != c.want[3]+250*ms {
					t.Errorf("took %v", took)
				}
			})
		})
	}
}

func TestRandomSchedulesHaveTheirMeanAndSpread(t *testing.T) {
	const n = 5000
	for name, c := range map[string]struct {
		pace      func() Pace
		deviation float64 // of the gaps, as a share of their mean
	}{
		"randomized":      {func() Pace { return Randomized(100, seeded()) }, 1 / math.Sqrt(3)},
		"poisson":         {func() Pace { return Poisson(100, seeded()) }, 1},
		"randomly within": {func() Pace { return RandomlyWithin(50*time.Second, n, seeded()) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				got, stats := starts(t.Context(), c.pace(), n, nil)
				if again, _ := starts(t.Context(), c.pace(), n, nil); !slices.Equal(got, again) {
					t.Error("the same seed gave another schedule")
				}
				slices.Sort(got)
				var squares float64
				for i := 1; i < n; i++ {
					squares += math.Pow((got[i]-got[i-1]).Seconds()*100-1, 2)
				}
				deviation := math.Sqrt(squares / n)
				if stats.Asked != 100 || math.Abs(stats.Achieved-100) > 4 || math.Abs(deviation-c.deviation) > 0.06 {
					t.Errorf("%+v with deviation %v; want 100/s with %v", stats, deviation, c.deviation)
				}
			})
		})
	}
}

func TestAStallIsNotMadeUpInABurst(t *testing.T) {
	for name, c := range map[string]struct{ stall, late time.Duration }{
		"short, made up":   {time.Second, 0},
		"long, shown late": {10 * time.Second, 7990 * ms},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pace := Steady(100)
				pace.inFlight = 1
				got, stats := starts(t.Context(), pace, 3000, func(since time.Duration) time.Duration {
					if since == time.Second {
						return c.stall
					}
					return 0
				})
				for i := range len(got) - 20 {
					if span := got[i+20] - got[i]; span < 100*ms {
						t.Fatalf("20 actions started within %v, from action %d", span, i)
					}
				}
				want := 2999 / (29.99 + c.late.Seconds())
				if (stats.Late-c.late).Abs() > ms || math.Abs(stats.Achieved-want) > 0.01 {
					t.Errorf("got %+v, want %v late at %v/s", stats, c.late, want)
				}
			})
		})
	}
}

func TestActionsInFlightAreBoundedAndCancellingStartsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, stats := starts(ctx, Steady(1000), 1000, func(time.Duration) time.Duration { return time.Hour })
		if stats.Started != MaxInFlight {
			t.Errorf("started %d", stats.Started)
		}
	})
}

func TestPhasesShareABucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, shared := time.Now(), Bucket(10, 1)
		var phases sync.WaitGroup
		for range 3 {
			phases.Go(func() { starts(t.Context(), shared, 7, nil) })
		}
		phases.Wait()
		if took := time.Since(began); (took - 2*time.Second).Abs() > ms {
			t.Errorf("21 actions at 10/s took %v", took)
		}
	})
}

func TestABurstHasNoRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, pace := range []Pace{Bucket(1e6, 8), Steady(1e6), Within(ms, 10)} {
			if _, stats := starts(t.Context(), pace, 10, nil); stats.Started != 10 || stats.Achieved != 0 {
				t.Errorf("got %+v", stats)
			}
		}
	})
}

func TestShardsTogetherKeepTheSchedule(t *testing.T) {
	const n = 23
	for name, pace := range map[string]func() Pace{
		"steady":  func() Pace { return Steady(10) },
		"stepped": func() Pace { return Stepped(4, time.Second) },
		"poisson": func() Pace { return Poisson(10, seeded()) },
		"random":  func() Pace { return RandomlyWithin(time.Second, n, seeded()) },
	} {
		for _, shards := range []int{1, 3, 30} {
			synctest.Test(t, func(t *testing.T) {
				want, whole := starts(t.Context(), pace(), n, nil)
				got, started, asked := make([]time.Duration, n), 0, 0.0
				for i := range shards {
					at, stats := starts(t.Context(), pace().ForShard(Shard{i, shards}.After(7)), n, nil)
					for index := range at {
						got[index] += at[index]
					}
					started, asked = started+stats.Started, asked+stats.Asked
				}
				if !slices.Equal(got, want) || started != n || math.Abs(asked-whole.Asked) > 1e-9 {
					t.Errorf("%s, %d shards: %d started at %v and %v a second, want %v and %v", name, shards, started, got, asked, want, whole.Asked)
				}
			})
		}
	}
}

func TestShardsTogetherKeepALimitOnParallelActions(t *testing.T) {
	for _, limit := range []int{1, 2, 3, 8} {
		synctest.Test(t, func(t *testing.T) {
			started, later := 0, 0
			for i := range 3 {
				at, stats := starts(t.Context(), Parallel(limit).ForShard(Shard{i, 3}), 20, func(time.Duration) time.Duration { return time.Second })
				started, later = started+stats.Started, later+len(slices.DeleteFunc(at, func(d time.Duration) bool { return d == 0 }))
			}
			if started != 20 || started-later != limit {
				t.Errorf("with a limit of %d, %d of %d started at once", limit, started-later, started)
			}
		})
	}
}
