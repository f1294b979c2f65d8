package load_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// stalling is a context that stalls the pacer, which asks for Err each time that it wakes.
type stalling struct {
	context.Context
	began time.Time
	stall func(since time.Duration) time.Duration
}

func (s stalling) Err() error {
	time.Sleep(s.stall(time.Since(s.began)))
	return s.Context.Err()
}

// between returns a stall that lasts from one time to another.
func between(from, to time.Duration) func(time.Duration) time.Duration {
	return func(since time.Duration) time.Duration {
		if since >= from && since < to {
			return to - since
		}
		return 0
	}
}

// runStalled sends n reads from a pacer that stalls.
func (r *rig) runStalled(pace pacing.Pace, n int, stall func(time.Duration) time.Duration) load.Result {
	return r.meter.Stream("reads").Run(stalling{r.Context(), time.Now(), stall}, pace, n, r.mix.Action(r.Context()))
}

func paces(perSecond float64) map[string]pacing.Pace {
	return map[string]pacing.Pace{"a phase": pacing.Steady(perSecond), "reads": pacing.Steady(perSecond).Open(load.MaxReads)}
}

func TestOnlyTheTurnsOfAFreezeAreStarved(t *testing.T) {
	for name, pace := range paces(50) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, taking(ms), idle)
				result := r.runStalled(pace, 500, between(time.Second, 2*time.Second))
				// 50 turns fall in the freeze, and the last two of them are late by no more than a timer may be.
				r.judge(reports.Pass, "", "starved == 48", "requests == 500", "rate.achieved == 1")
				r.judge(reports.Inconclusive, "latency.p99", "latency.p99 < 500ms")
				if result.Pace.Behind {
					t.Errorf("the load never caught up: %+v", result.Pace)
				}
			})
		})
	}
}

func TestASlowServerShowsWhileTheLoadCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The server is slow only for requests that are sent after the freeze, and before the phase is back on its schedule.
		r := newRig(t, serving(func(since time.Duration) (time.Duration, int) {
			if since >= 3*time.Second && since < 5*time.Second {
				return 3 * time.Second, http.StatusOK
			}
			return ms, http.StatusOK
		}), idle)
		r.runStalled(pacing.Steady(50), 500, between(time.Second, 2*time.Second))
		r.judge(reports.Fail, "latency.p90", "latency.p90 < 2.9s")
		r.judge(reports.Fail, "service.p90", "service.p90 < 2.9s")
	})
}

func TestCatchingUpIsNotBlamedOnTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The server holds a fifth of the requests up. Most of the others are late only because the load catches up slowly.
		r := newRig(t, frozen(time.Second, 3*time.Second), idle)
		r.steady(200, 10*time.Second, 4)
		r.judge(reports.Fail, "latency.p90", "latency.p90 < 900ms")
		r.judge(reports.Inconclusive, "latency.p50", "latency.p50 < 100ms")
		r.judge(reports.Pass, "", "starved == 0")
	})
}

func TestALoadThatEndsLateNamesTheCause(t *testing.T) {
	for name, pace := range paces(50) {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, taking(ms), idle)
				r.runStalled(pace, 500, between(time.Second, 7*time.Second))
				r.judge(reports.Inconclusive, "the load generator could not keep up")
			})
		})
	}
	synctest.Test(t, func(t *testing.T) {
		// After the freeze, each request waits a little for the one before. That does not make the server the cause.
		r := newRig(t, taking(18*ms), idle)
		r.runStalled(pacing.Steady(50).Open(1), 500, between(4*time.Second, 9*time.Second+900*ms))
		r.judge(reports.Inconclusive, "the load generator could not keep up")
	})
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, frozen(time.Second, 7*time.Second), idle)
		r.runStalled(pacing.Steady(50).Open(4), 500, between(8*time.Second, 8*time.Second+200*ms))
		r.judge(reports.Fail, "the server held its requests up")
	})
}

func TestALoadKeepsItsRateOnAMachineWhoseTimersAreLate(t *testing.T) {
	for name, pace := range map[string]pacing.Pace{"a phase": pacing.Steady(20), "reads": pacing.Steady(100).Open(load.MaxReads)} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, taking(ms), idle)
				var woke time.Duration
				result := r.runStalled(pace, 1000, func(since time.Duration) time.Duration {
					if since == woke {
						return 0 // the pacer has not slept since
					}
					woke = since + 150*ms
					return 150 * ms
				})
				r.judge(reports.Pass, "", "latency.max < 200ms")
				if result.Pace.Behind {
					t.Errorf("the load fell behind: %+v", result.Pace)
				}
			})
		})
	}
}

func TestAFreezeDuringARequestIsNotBlamedOnTheServer(t *testing.T) {
	for name, c := range map[string]struct {
		timersLate time.Duration
		want       reports.Verdict
	}{
		"the process ran":                      {0, reports.Fail},
		"it woke before the reply was read":    {1500 * ms, reports.Inconclusive},
		"it read the reply first when it woke": {2 * time.Second, reports.Inconclusive},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, taking(2*time.Second), idle)
				r.meter.DelayTimers(c.timersLate)
				r.steady(1, time.Second, load.MaxReads)
				r.judge(c.want, "latency.max", "latency.max < 1s")
			})
		})
	}
}

func TestAHighRateIsNotStarvedByTheJitterOfItsTimers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, taking(0), idle)
		freeze := between(100*ms, 300*ms)
		r.runStalled(pacing.Steady(5000).Open(load.MaxReads), 6000, func(since time.Duration) time.Duration {
			return max(freeze(since), (ms-since%ms)%ms) // timers fire only at whole milliseconds
		})
		r.judge(reports.Pass, "", "starved <= 1000", "starved >= 700")
	})
}
