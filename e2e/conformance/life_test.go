package conformance

import (
	"context"
	"errors"
	"math"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"go.uber.org/goleak"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
)

// connect gives a real world its environment, on the server that config reaches.
func (w *world) connect(config *rest.Config, all ...subject) {
	options := framework.EnvOptions{Cluster: w.cluster, OutputDir: w.TempDir()}
	for _, s := range all {
		if s.options != nil {
			s.options(w, &options)
		}
	}
	var err error
	w.env, err = framework.NewEnv(config, options)
	w.must(err)
	w.Cleanup(w.env.Close)
}

// forAll runs a check for every method, in the cheapest world that serves it. proxy is nil in a fake one.
func forAll(t *testing.T, check func(w *world, s subject, proxy *faultproxy.Proxy)) {
	for _, s := range subjects(t) {
		t.Run(s.method.Name, func(t *testing.T) {
			if !s.asks {
				check(fakeWorld(t), s, nil)
				return
			}
			if s.contends == "" {
				t.Parallel()
			}
			w := realWorld(t)
			proxy := faultproxy.New(t, w.cluster.Config())
			w.connect(proxy.Config(), s)
			check(w, s, proxy)
		})
	}
}

func TestAMethodsLife(t *testing.T) {
	forAll(t, func(w *world, s subject, proxy *faultproxy.Proxy) {
		replaysAs, tr := w.record(), w.startHealthy(s)
		results := []reports.Result{tr.expects(tr.gather(), s.healthyVerdict()), tr.expects(tr.gather(), s.healthyVerdict())}
		if !s.asks && !s.offline {
			w.same("a gather and its repetition", figures(results[:1]), figures(results[1:]))
		}
		if !s.offline {
			// A cancelled gather returns at once, and a fake cluster needs no time to catch up.
			cancelled, cancel := context.WithCancel(w.Context())
			cancel()
			if result := tr.gatherWith(cancelled); s.asks {
				results = append(results, tr.expects(result, reports.Inconclusive))
			}
		}
		if s.asks && !s.offline && !s.elsewhere {
			proxy.Refuse(http.StatusServiceUnavailable, math.MaxInt)
			proxy.CutWatches()
			brief, cancel := context.WithTimeout(w.Context(), 2*time.Second)
			defer cancel()
			results = append(results, tr.expects(tr.gatherWith(brief), reports.Inconclusive, reports.Fail))
		}
		if s.unrecorded {
			results = nil
		}
		replaysAs(results...)
	})
}

func TestNoSamplesAreNoPass(t *testing.T) {
	forAll(t, func(w *world, s subject, _ *faultproxy.Proxy) {
		if !s.selfFed && !s.offline {
			tr := w.start(s)
			tr.expects(tr.gather(), reports.Inconclusive, reports.Fail, reports.Skipped)
		}
	})
}

func TestASecondStartDoesNothingAndAGatherNeedsTheFirst(t *testing.T) {
	forAll(t, func(w *world, s subject, _ *faultproxy.Proxy) {
		spec := s.spec(w)
		m := spec.Params.New()
		if _, err := m.Gather(w.Context()); !errors.Is(err, fold.ErrNotStarted) {
			w.Errorf("a gather with no start gave %v", err)
		}
		w.play(s.before)
		w.run(func(ctx context.Context) { w.must(m.Start(ctx, w.env)) })
		w.play(s.healthy)
		if !s.asks {
			w.play(s.breach)
		}
		w.run(func(ctx context.Context) { w.must(m.Start(ctx, w.env)) })
		if !s.asks && s.breach != nil {
			result := w.fake.Gather(m)
			result.Expect(spec.Expect...)
			(&trial{world: w, subject: s}).expects(result, reports.Fail) // the breach is not forgotten
		}
	})
}

// The rest of a test binary's goroutines must stand still for this, so it is not parallel.
func TestNothingOutlivesAClose(t *testing.T) {
	all, base := subjects(t), realWorld(t)
	worlds := make([]*world, len(all))
	for i, s := range all {
		worlds[i] = realWorld(t)
		worlds[i].play(s.before)
	}
	// A fixture's own servers are there before the environment.
	base.connect(base.cluster.Config(), all...)
	options := base.env.Options()
	base.env.Close()
	noEnv := goleak.IgnoreCurrent()
	env, err := framework.NewEnv(base.cluster.Config(), options)
	base.must(err)
	defer env.Close()
	idleEnv := goleak.IgnoreCurrent()

	var trials []*trial
	for i, s := range all {
		worlds[i].env = env
		trials = append(trials, worlds[i].start(s))
	}
	for _, tr := range trials {
		tr.request.Running.Close()
	}
	awaitNoLeak(t, idleEnv, goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"), goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
		goleak.IgnoreAnyFunction("net/http.(*conn).serve"))
	env.Close()
	awaitNoLeak(t, noEnv)
}

func awaitNoLeak(t *testing.T, ignored ...goleak.Option) {
	t.Helper()
	NewWithT(t).Eventually(func() error { return goleak.Find(ignored...) }).WithTimeout(30 * time.Second).Should(Succeed())
}
