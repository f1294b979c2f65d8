package resilience

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/reports"
)

func oneLease(t *testing.T) (*world, *faultproxy.Proxy) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	w := &world{t: t, client: testobjects.NewClient(t, cluster.Config()), web: testobjects.ReplicaSet(testcluster.Namespace(t, cluster), "web", 0)}
	w.hold(1)
	return w, faultproxy.New(t, cluster.Config())
}

func connect(t *testing.T, config *rest.Config) *framework.Env {
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(env.Close)
	return env
}

func countLeases(t *testing.T, env *framework.Env, config leases.Config) engine.Request {
	g, method := NewWithT(t), leases.Methods()[0]
	params, err := method.Bind(framework.FromConfig(config))
	g.Expect(err).NotTo(HaveOccurred())
	running, err := engine.Start(t.Context(), env, engine.Spec{Method: method, Params: params})
	g.Expect(err).NotTo(HaveOccurred())
	return engine.Request{Running: running}
}

func final(ctx context.Context, response engine.Response) reports.Result {
	if response.Pending != nil {
		return response.Pending.Resolve(ctx)
	}
	return response.Result
}

func TestAGatherIsNotReadEarlyWhenItsWaitCannotBeConfirmed(t *testing.T) {
	t.Parallel()
	refused := func() OmegaMatcher { // a matcher keeps state, so parallel tests cannot share one
		return And(HaveField("Verdict", reports.Inconclusive), HaveField("Reason", ContainSubstring("400 Bad Request")))
	}
	for name, c := range map[string]struct {
		plant func(*world, *faultproxy.Proxy)
		want  OmegaMatcher
	}{
		"a refusal": {func(_ *world, p *faultproxy.Proxy) { p.Refuse(http.StatusBadRequest, 1) }, refused()},
		"a refusal while the wait only looks over": {func(w *world, p *faultproxy.Proxy) {
			p.StallWatches()
			w.hold(0)
			p.Refuse(http.StatusBadRequest, 1)
		}, refused()},
		"an outage that outlasts a catch-up": {func(_ *world, p *faultproxy.Proxy) {
			p.Refuse(http.StatusInternalServerError, 1000)
			time.AfterFunc(23*time.Second, p.Heal)
		}, And(HaveField("Verdict", Not(Equal(reports.Pass))), HaveField("Reason", ContainSubstring("expected valid.max <= 1")))},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			w, proxy := oneLease(t)
			request := countLeases(t, connect(t, proxy.Config()), leases.Config{Namespace: w.web.Namespace, Count: leases.Exactly(1)})
			rule, err := reports.ParseExpectation("valid.max <= 1")
			g.Expect(err).NotTo(HaveOccurred())
			request.Expect = []reports.Expectation{rule}
			c.plant(w, proxy)
			result := final(t.Context(), engine.Gather(t.Context(), func() { w.hold(2); w.hold(1) }, request)[0])
			g.Expect(result).To(c.want)
		})
	}
}

// Both waits look over. One is not, and its lease goes away only while the other is still catching up.
func TestAWaitDoesNotBorrowTheTimeOfAnothersCatchUp(t *testing.T) {
	w, proxy := oneLease(t)
	var slow atomic.Bool
	env := connect(t, faultproxy.Before(proxy.Config(), func(r *http.Request) error {
		if strings.Contains(r.URL.Query().Get("labelSelector"), "slow") && !r.URL.Query().Has("watch") && slow.Swap(false) {
			time.Sleep(12 * time.Second)
			w.hold(1)
		}
		return nil
	}))
	hasty := countLeases(t, env, leases.Config{Namespace: w.web.Namespace, Count: leases.Exactly(1), Timeout: time.Second})
	other := countLeases(t, env, leases.Config{Namespace: w.web.Namespace, LabelSelector: "slow", Count: leases.Exactly(0)})
	proxy.StallWatches()
	w.hold(2)
	slow.Store(true)
	result := final(t.Context(), engine.Gather(t.Context(), nil, hasty, other)[0])
	NewWithT(t).Expect(result.Verdict).To(Equal(reports.Fail), result.Reason)
}
