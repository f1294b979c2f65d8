package load_test

import (
	"context"
	"io"
	"math"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/measurements/requests"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

const (
	ms     = time.Millisecond
	getP99 = "latency.p99{resource=nodes,verb=get}"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is a load of gets with RequestLatency on it.
type rig struct {
	testing.TB
	meter       *load.Meter
	mix         load.Mix
	measurement framework.Measurement
}

func newRig(t testing.TB, config *rest.Config, cpu func() float64) *rig {
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	must(t, err)
	t.Cleanup(env.Close)
	client, err := objects.New(config, objects.Options{})
	must(t, err)
	reads, err := client.NewReadClient()
	must(t, err)
	t.Cleanup(reads.Close)
	reader, err := reads.Reader(objects.Nodes, "", nil)
	must(t, err)
	params, err := requests.Methods()[0].Bind(framework.ParamSource{})
	must(t, err)
	r := &rig{TB: t, meter: load.NewMeter(env, cpu), measurement: params.New()}
	r.mix.Add(reader, []string{"a", "b"}, 1)
	must(t, r.measurement.Start(t.Context(), env))
	return r
}

func (r *rig) steady(perSecond float64, duration time.Duration, inFlight int) load.Result {
	return r.meter.Stream("reads").Steady(r.Context(), perSecond, duration, inFlight, r.mix.Action(r.Context()))
}

// judge gathers, and checks the verdict under the expectations.
func (r *rig) judge(want reports.Verdict, reason string, lines ...string) reports.Result {
	r.Helper()
	result, err := r.measurement.Gather(r.Context())
	must(r, err)
	for _, line := range lines {
		expectation, err := reports.ParseExpectation(line)
		must(r, err)
		result.Expect(expectation)
	}
	if result.Verdict != want || !strings.Contains(result.Reason, reason) {
		r.Errorf("%q: got %s (%s), want %s (%s)", lines, result.Verdict, result.Reason, want, reason)
	}
	return result
}

func (r *rig) near(result reports.Result, id string, want float64) {
	r.Helper()
	if got, ok := result.Metric(id); !ok || math.Abs(got.Value-want) > want/100 {
		r.Errorf("%s is %v (%t), want %v", id, got.Value, ok, want)
	}
}

// server answers in memory, on the bubble's clock. It is given the time since it was made.
type server struct {
	began  time.Time
	answer func(since time.Duration) (takes time.Duration, code int)
}

func serving(answer func(time.Duration) (time.Duration, int)) *rest.Config {
	return &rest.Config{Host: "http://127.0.0.1", Transport: server{time.Now(), answer}}
}

func (server) CloseIdleConnections() {}

func (s server) RoundTrip(r *http.Request) (*http.Response, error) {
	takes, code := s.answer(time.Since(s.began))
	return &http.Response{StatusCode: code, Body: io.NopCloser(strings.NewReader("reply"))}, times.Wait(r.Context(), takes)
}

func idle() float64 { return 0 }

func frozen(from, to time.Duration) *rest.Config {
	return serving(func(since time.Duration) (time.Duration, int) {
		if since >= from && since < to {
			return to - since, http.StatusOK
		}
		return ms, http.StatusOK
	})
}

func taking(d time.Duration) *rest.Config {
	return serving(func(time.Duration) (time.Duration, int) { return d, http.StatusOK })
}

func TestAFreezeCountsAgainstEveryRequestThatItHeldUp(t *testing.T) {
	// With few in flight, all but those few are sent only after the freeze, and are served at once.
	for inFlight, service := range map[int]float64{load.MaxReads: 1.9, 4: 0.001} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, frozen(time.Second, 3*time.Second), idle)
			outcome := r.steady(200, 10*time.Second, inFlight)
			result := r.judge(reports.Fail, "latency.p99", "latency.p99 < 1.8s")
			r.judge(reports.Pass, "", "latency.p99 <= 2s", "requests == 2000", "starved == 0", "bytes == 10000")
			r.near(result, "service.p99{resource=nodes,verb=get}", service)
			r.near(result, getP99, outcome.P99().Seconds())
		})
	}
}

func TestASteadyDelayIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, taking(300*ms), idle)
		r.judge(reports.Inconclusive, "no request")
		r.steady(100, 30*time.Second, load.MaxReads)
		time.Sleep(time.Minute)
		r.steady(100, 30*time.Second, load.MaxReads)
		result := r.judge(reports.Pass, "", "rate.achieved == 1", "errors{code=429} == 0")
		r.near(result, getP99, 0.3)
		r.near(result, "rate", 100)
	})
}

func TestASlowServerFailsAndAStarvedGeneratorIsInconclusive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, taking(100*ms), idle)
		if outcome := r.steady(100, 10*time.Second, 5); outcome.Pace.Starved || outcome.Pace.Unsent == 0 || outcome.Pace.Unsent != 1000-outcome.Started {
			t.Errorf("got %+v", outcome)
		}
		r.near(r.judge(reports.Fail, "the server held its requests up"), "rate.achieved", 0.6)
		r.judge(reports.Fail, "latency.p99", "rate.achieved > 0", "latency.p99 < 1s")
		r.judge(reports.Inconclusive, "or more", "rate.achieved > 0", "latency.p99 < 1h")
	})
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		r := newRig(t, taking(100*ms), func() float64 { return 1e4 * time.Since(began).Seconds() })
		if outcome := r.steady(100, 10*time.Second, 5); !outcome.Pace.Starved {
			t.Errorf("got %+v", outcome)
		}
		r.judge(reports.Inconclusive, "the load generator could not keep up", "latency.p99 < 1s")
		r.judge(reports.Inconclusive, "rate.achieved", "rate.achieved > 99%")
	})
}

func TestALoadThatTheServerHoldsUpToItsEndMissesItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, frozen(5*time.Second, time.Minute), idle)
		ctx, stop := context.WithTimeout(t.Context(), 10*time.Second)
		defer stop()
		r.meter.Stream("reads").Steady(ctx, 100, 0, 1, r.mix.Action(t.Context()))
		r.near(r.judge(reports.Fail, "the server held its requests up"), "rate.achieved", 0.5)
	})
}

func TestATokenBucketMissesItsRateOnlyOnASlowServer(t *testing.T) {
	// With 256 actions under way, a server that takes 5.12 s serves 50 a second.
	for takes, want := range map[time.Duration]reports.Verdict{2 * time.Second: reports.Pass, 5120 * ms: reports.Fail} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, taking(takes), idle)
			result := r.meter.Stream("phase").Run(t.Context(), pacing.Bucket(100, 1), 5000, r.mix.Action(t.Context()))
			r.judge(want, "")
			if want == reports.Fail && math.Abs(result.Pace.Achieved-0.5) > 0.03 {
				t.Errorf("got %+v", result.Pace)
			}
		})
	}
}

func TestRefusalsAreCountedAndNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var served atomic.Int64
		r := newRig(t, serving(func(time.Duration) (time.Duration, int) {
			return ms, []int{http.StatusOK, http.StatusOK, http.StatusTooManyRequests, http.StatusNotFound}[served.Add(1)%4]
		}), idle)
		r.steady(100, time.Second, load.MaxReads)
		r.judge(reports.Fail, "priority and fairness")
		r.judge(reports.Fail, "code=404", "errors{code=429} == 25")
		r.judge(reports.Pass, "", "errors{code=429} == 25", "errors{code=404} == 25", "retries == 0", "requests == 100")
	})
}

func TestAGatherDuringAStallSeesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, frozen(5*time.Second, 15*time.Second), idle)
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan load.Result)
		go func() { ended <- r.meter.Stream("reads").Steady(ctx, 100, 0, load.MaxReads, r.mix.Action(t.Context())) }()
		time.Sleep(4 * time.Second)
		r.judge(reports.Pass, "", "latency.max < 10ms", "rate.achieved == 1")
		time.Sleep(4 * time.Second)
		r.judge(reports.Fail, "or more", "latency.p99 < 2s")
		r.judge(reports.Inconclusive, "or more", "latency.p99 < 20s")
		stop()
		<-ended
		r.judge(reports.Pass, "", "latency.p99 < 20s")
	})
}

func TestAReadThatIsNeverAnsweredEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, taking(time.Hour), idle)
		r.steady(10, 5*time.Second, load.MaxReads)
		r.judge(reports.Fail, "no reply came")
		r.judge(reports.Pass, "", "errors{code=none} == 50", "latency.p50 > 1m", "latency.max < 70s")
	})
}

func TestTheRatesOfShardsMergeIntoThatOfOneProcess(t *testing.T) {
	for name, c := range map[string]struct {
		pace    pacing.Pace
		actions int
		want    float64
	}{
		"steady":                      {pacing.Steady(10), 30, 10},
		"two shards have one turn":    {pacing.Steady(10), 4, 10},
		"bursts divide unevenly":      {pacing.Stepped(4, time.Second), 8, 4},
		"a slow shard holds back all": {pacing.Parallel(3), 30, 30},
	} {
		synctest.Test(t, func(t *testing.T) {
			meter := newRig(t, taking(0), idle).meter
			var whole load.Result
			for i := range 3 {
				part := meter.Stream(name).ForShard(pacing.Shard{Index: i, Of: 3}).Run(t.Context(), c.pace, c.actions, func(int, objects.Timer) { time.Sleep(100 * ms >> i) })
				whole.Merge(&part)
			}
			if whole.Started != c.actions || math.Abs(whole.Achieved-c.want) > c.want/100 {
				t.Errorf("%s: %d actions at %v a second, want %v", name, whole.Started, whole.Achieved, c.want)
			}
		})
	}
}
