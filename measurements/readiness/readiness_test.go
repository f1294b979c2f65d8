package readiness_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/measurements/readiness"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	period = 200 * time.Millisecond
	// patient is a probe timeout that a busy test machine does not reach.
	patient = time.Minute
	// ping is for tests that plant every failure. A busy server fails /readyz for a moment now and then.
	ping = "/livez/ping"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newEnv(t *testing.T, config *rest.Config) *framework.Env {
	t.Helper()
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	must(t, err)
	t.Cleanup(env.Close)
	return env
}

func start(t *testing.T, cluster *rest.Config, config readiness.Config) *readiness.Measurement {
	t.Helper()
	m := readiness.New(config)
	must(t, m.Start(t.Context(), newEnv(t, cluster)))
	return m
}

// gather gathers with the expectations, and wants the verdict.
func gather(t *testing.T, m framework.Measurement, verdict reports.Verdict, lines ...string) reports.Result {
	t.Helper()
	result, err := m.Gather(t.Context())
	must(t, err)
	for _, line := range lines {
		expectation, err := reports.ParseExpectation(line)
		must(t, err)
		result.Expect(expectation)
	}
	if result.Verdict != verdict {
		t.Errorf("got %s (%s), want %s", result.Verdict, result.Reason, verdict)
	}
	return result
}

// awaitStates waits until the clusters and their states read like "a=ready b=offline".
func awaitStates(t *testing.T, m *readiness.Measurement, want string) {
	t.Helper()
	testcluster.Eventually(t, func() error {
		var got []string
		for _, s := range m.Statuses() {
			got = append(got, s.Cluster+"="+string(s.State))
		}
		if strings.Join(got, " ") != want {
			return fmt.Errorf("the states are %q, want %q", got, want)
		}
		return nil
	})
}

func TestHealthyCluster(t *testing.T) {
	t.Parallel()
	m := start(t, testcluster.Shared(t).Config(), readiness.Config{Period: time.Hour, Timeout: patient})
	result := gather(t, m, reports.Pass, "availability == 100%", "transitions == 0", "outage.max == 0", "zones == 3",
		fmt.Sprint("nodes.ready == ", testcluster.SharedNodes), "probes{state=ready} == 2", "probe_latency.max > 0")
	for _, metric := range result.Metrics {
		if _, ok := readiness.Methods()[0].Metric(metric.Name); !ok {
			t.Errorf("%s is not declared", metric.Name)
		}
	}
	if got := m.Statuses()[0].Zones; !slices.Equal(got, []string{"zone-0", "zone-1", "zone-2"}) {
		t.Errorf("the zones are %v", got)
	}
}

func TestAPIServerOutage(t *testing.T) {
	t.Parallel()
	const outage = 10 * time.Second
	cluster := testcluster.New(t, clusters.Spec{Nodes: 3})
	testobjects.NewClient(t, cluster.Config()).HoldLeases("default", 3, time.Hour, period)
	env := newEnv(t, cluster.Config())
	counter, m := leases.New(leases.Config{Namespace: "default"}), readiness.New(readiness.Config{Period: period, Timeout: patient})
	must(t, counter.Start(t.Context(), env))
	must(t, m.Start(t.Context(), env))
	// These would sleep through the outage, were it not for their broken connections.
	drowsy := start(t, cluster.Config(), readiness.Config{
		Period: time.Hour, Timeout: patient, Clusters: []string{"main"}, Configs: map[string]*rest.Config{"outside": cluster.Config()},
	})

	stopper := cluster.(clusters.ComponentStopper)
	must(t, stopper.StopComponent(t.Context(), clusters.APIServer))
	stopped := time.Now()
	awaitStates(t, m, "main=offline")
	down := gather(t, m, reports.Fail)
	if zones, _ := down.Metric("zones{cluster=main}"); zones.Value != 3 || !strings.Contains(down.Reason, "main is offline") {
		t.Errorf("during the outage there are %v zones, and the reason is %q", zones.Value, down.Reason)
	}
	time.Sleep(time.Until(stopped.Add(outage)))
	restarting := time.Now()
	must(t, stopper.StartComponent(t.Context(), clusters.APIServer))
	restart := time.Since(restarting)
	must(t, m.WaitReady(t.Context()))

	result := gather(t, m, reports.Pass, "ready == 1", "availability < 100%")
	measured, _ := result.Metric("outage.max{cluster=main}")
	t.Logf("an outage of %s and a restart of %s were measured as %.3fs (%s), with a period of %s", outage, restart, measured.Value, measured.Text(), period)
	if _, high := measured.Bounds(); high < outage.Seconds() || len(result.Violations) == 0 || !result.Violations[0].Healed {
		t.Errorf("the outage is %s, with the violations %+v", measured.Text(), result.Violations)
	}
	gather(t, m, reports.Fail, "outage.max < 5s")
	awaitStates(t, drowsy, "main=ready outside=ready")
	gather(t, drowsy, reports.Pass, "outages >= 1", "outage.max > 5s", "availability < 100%")

	gather(t, counter, reports.Pass, "valid == 3")
	proven := !slices.ContainsFunc(env.Trust().BlindSpells, func(s reports.BlindSpell) bool { return s.Lossy && strings.Contains(s.Stream, "Lease") })
	t.Logf("the lease watch resumed with nothing missed: %v", proven)
	gather(t, counter, map[bool]reports.Verdict{true: reports.Pass, false: reports.Inconclusive}[proven], "valid.min >= 3")
}

func TestAFaultIsProbedAtOnce(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	env := newEnv(t, faultproxy.Before(testcluster.Shared(t).Config(), func(r *http.Request) error {
		if failing.Load() && r.URL.Path == ping {
			return errors.New("planted fault")
		}
		return nil
	}))
	m := readiness.New(readiness.Config{Period: time.Hour, Timeout: patient, Path: ping})
	must(t, m.Start(t.Context(), env))
	failing.Store(true)
	fold.FaultApplied.Announce(env, "planted")
	awaitStates(t, m, "main=offline")
	failing.Store(false)
	awaitStates(t, m, "main=ready")
	gather(t, m, reports.Pass, "outages == 1", "outage.max > 0")
}

func TestFailureThreshold(t *testing.T) {
	t.Parallel()
	for failures, transitions := range map[int32]float64{0: 0, 1: 0, 2: 0, 3: 2} {
		t.Run(fmt.Sprint(failures, " failed probes"), func(t *testing.T) {
			t.Parallel()
			var probes atomic.Int32
			config := faultproxy.Before(testcluster.Shared(t).Config(), func(r *http.Request) error {
				if r.URL.Path == ping {
					if n := probes.Add(1); n > 1 && n <= 1+failures {
						return errors.New("planted fault")
					}
				}
				return nil
			})
			m := start(t, config, readiness.Config{Period: period, Timeout: patient, Path: ping})
			testcluster.Eventually(t, func() error {
				if n := probes.Load(); n <= 1+failures {
					return fmt.Errorf("only %d probes were sent", n)
				}
				return nil
			})
			result := gather(t, m, reports.Pass, fmt.Sprint("probes{state=offline} == ", failures))
			if got, _ := result.Metric("transitions{cluster=main}"); got.Value != transitions {
				t.Errorf("got %v transitions, want %v", got.Value, transitions)
			}
		})
	}
}

func TestHungClusterDelaysNoOther(t *testing.T) {
	t.Parallel()
	config := testcluster.Shared(t).Config()
	proxy := faultproxy.New(t, config)
	proxy.DelayRequests(time.Hour)
	var healthy, hung atomic.Int32
	m := start(t, config, readiness.Config{Period: period, Timeout: time.Hour, OnStatus: func(s readiness.Status) {
		map[string]*atomic.Int32{"main": &healthy, "hung": &hung}[s.Cluster].Add(1)
	}})
	must(t, m.Add("hung", proxy.Config()))
	began, before := time.Now(), healthy.Load()
	testcluster.Eventually(t, func() error {
		if n := healthy.Load() - before; n < 5 {
			return fmt.Errorf("the healthy cluster had %d probes", n)
		}
		return nil
	})
	t.Logf("five probes, %s apart, took %s beside a probe that hangs", period, time.Since(began))
	if hung.Load() != 0 {
		t.Error("the hung cluster answered")
	}
	m.Remove("hung")
	gather(t, m, reports.Pass, "clusters == 1")

	impatient := start(t, config, readiness.Config{Configs: map[string]*rest.Config{"hung": proxy.Config()}, Timeout: period})
	if result := gather(t, impatient, reports.Fail); !strings.Contains(result.Reason, "hung is offline: no answer in 200ms") {
		t.Errorf("the reason is %q", result.Reason)
	}
}

func TestWrongCredentialsAndTheirRepair(t *testing.T) {
	t.Parallel()
	good := testcluster.Shared(t).Config()
	wrongToken, untrusted := rest.AnonymousClientConfig(good), rest.CopyConfig(good)
	wrongToken.BearerToken = "wrong"
	untrusted.CAData, untrusted.CAFile = nil, ""
	m := start(t, good, readiness.Config{Period: period, Timeout: patient, Path: ping, Configs: map[string]*rest.Config{"a": wrongToken, "b": untrusted}})
	awaitStates(t, m, "a=unauthorised b=unauthorised")
	gather(t, m, reports.Fail)

	must(t, m.Add("a", good))
	m.Remove("b")
	gather(t, m, reports.Pass, "availability{cluster=b} == 0", "nodes{cluster=a} > 0")
}

func TestWaitUntilReady(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for over a second")
	}
	t.Parallel()
	var failing atomic.Int32
	failing.Store(1 << 30)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/readyz":
			w.WriteHeader(http.StatusForbidden)
		case failing.Add(-1) >= 0:
			http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld", http.StatusInternalServerError)
		default:
			_, _ = fmt.Fprint(w, "ok")
		}
	}))
	t.Cleanup(server.Close)
	config := readiness.Config{Period: 20 * time.Millisecond, Timeout: patient, SuccessThreshold: 2, Wait: period}
	m := resulttest.NewCall(t, readiness.Methods()[0], config)
	must(t, m.Start(t.Context(), newEnv(t, &rest.Config{Host: server.URL})))
	if result := gather(t, m, reports.Fail); !strings.Contains(result.Reason, "failing checks: etcd") {
		t.Errorf("the reason is %q", result.Reason)
	}

	slower := config
	slower.Timeout = time.Hour
	if _, err := m.GatherWith(t.Context(), slower); err == nil {
		t.Error("a timeout given at gather was ignored with no error")
	}
	failing.Store(5)
	config.Wait = patient
	result, err := m.GatherWith(t.Context(), config)
	must(t, err)
	if _, hasNodes := result.Metric("nodes{cluster=main}"); result.Verdict != reports.Pass || hasNodes {
		t.Errorf("got %s (%s); nodes that cannot be read were counted: %v", result.Verdict, result.Reason, hasNodes)
	}
}

func TestClustersFromSecrets(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	namespace := testcluster.Namespace(t, cluster)
	kubeconfig, err := cluster.Kubeconfig()
	must(t, err)
	secrets := corev1client.NewForConfigOrDie(cluster.Config()).Secrets(namespace)
	secret := func(name string, data []byte) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"fleet": "edge"}}, Data: map[string][]byte{"value": data}}
	}
	m := start(t, cluster.Config(), readiness.Config{Period: period, Timeout: patient, Secrets: &readiness.Secrets{Namespace: namespace, LabelSelector: "fleet=edge"}})
	gather(t, m, reports.Inconclusive)

	for name, data := range map[string][]byte{"a": kubeconfig, "b": []byte("users: [{name: u, user: {tokenFile: hush}}]")} {
		_, err = secrets.Create(t.Context(), secret(name, data), metav1.CreateOptions{})
		must(t, err)
	}
	if result := gather(t, m, reports.Fail); !strings.Contains(result.Reason, "sets tokenFile") || strings.Contains(fmt.Sprint(result), "hush") {
		t.Errorf("the result is %+v", result)
	}
	awaitStates(t, m, "a=ready b=unauthorised")

	_, err = secrets.Update(t.Context(), secret("b", kubeconfig), metav1.UpdateOptions{})
	must(t, err)
	must(t, secrets.Delete(t.Context(), "a", metav1.DeleteOptions{}))
	gather(t, m, reports.Pass, "clusters == 1", "availability{cluster=a} > 0")
	awaitStates(t, m, "b=ready")
}

func TestNoAddressFromASecretIsReported(t *testing.T) {
	cluster := frameworktest.New(t)
	cluster.Apply(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "a", Labels: map[string]string{"fleet": "edge"}},
		Data: map[string][]byte{"value": []byte(`{apiVersion: v1, kind: Config, contexts: [{name: c, context: {cluster: c}}],
 clusters: [{name: c, cluster: {server: "http://127.0.0.1:0"}}]}`)},
	})
	m := readiness.New(readiness.Config{Secrets: &readiness.Secrets{Namespace: "ns", LabelSelector: "fleet"}})
	cluster.Start(m)
	if result := cluster.Gather(m); !strings.Contains(result.Reason, "a is offline: no connection") || strings.Contains(fmt.Sprint(result), "127.0.0.1") {
		t.Errorf("the result is %+v", result)
	}
}

func TestBadConfig(t *testing.T) {
	env := newEnv(t, &rest.Config{Host: "http://127.0.0.1:0"})
	for want, config := range map[string]readiness.Config{
		"failureThreshold is -1":        {FailureThreshold: -1},
		"must start with /":             {Path: "readyz"},
		"named twice":                   {Clusters: []string{"a", "a"}},
		"needs namespace and":           {Secrets: &readiness.Secrets{Namespace: "ns"}},
		`no cluster is named "missing"`: {Clusters: []string{"missing"}},
	} {
		if err := readiness.New(config).Start(t.Context(), env); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", config, err, want)
		}
	}
}

func TestCloseEndsTheProbes(t *testing.T) {
	cluster, m := frameworktest.New(t), readiness.New(readiness.Config{})
	cluster.Start(m)
	awaitStates(t, m, "main=offline")
	m.Close()
	awaitStates(t, m, "")
}
