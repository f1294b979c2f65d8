package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/measurements/telemetry"
	"github.com/plimsoll/plimsoll/reports"
)

func onShared(t *testing.T) *framework.Env {
	t.Parallel()
	cluster := testcluster.Shared(t)
	set := processes.NewSet(cluster, processes.Options{PrivateDir: t.TempDir()})
	t.Cleanup(func() { must(t, set.Close(context.Background())) })
	return envOn(t, cluster.Config(), framework.EnvOptions{Cluster: cluster, Processes: set, OutputDir: t.TempDir()})
}

func startToy(t *testing.T, env *framework.Env, replicas int) *processes.Process {
	set := env.Options().Processes
	p, err := set.Start(t.Context(), processes.Spec{
		Name: "toy", Command: []string{os.Args[0], "toy"}, Replicas: replicas, Env: map[string]string{"TOKEN": set.Token()},
		Ports: []string{"plain", "secure"}, Ready: &processes.Probe{Port: "plain", Path: "/metrics"},
	})
	must(t, err)
	return p
}

func TestAProcessThroughFaults(t *testing.T) {
	env := onShared(t)
	call := func(replica int, path string, times int) {
		for range times {
			response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d%s", env.Options().Processes.Runs("toy")[replica].Ports["plain"], path))
			if err == nil {
				response.Body.Close()
			}
		}
	}
	start := func(port string) framework.Measurement {
		m := telemetry.NewScrape(telemetry.ScrapeConfig{Target: telemetry.Target{Process: "toy", Port: port}, Metrics: []string{"jobs_total", "workers"}, Period: time.Hour})
		must(t, m.Start(t.Context(), env))
		return m
	}
	early := start("secure")
	gives(t, early, reports.Inconclusive, "process toy never answered", nil)
	p := startToy(t, env, 2)
	call(0, "/work", 3)
	late := start("plain")
	call(0, "/work", 2)
	call(1, "/work", 1)

	restart, err := p.Kill(0)
	must(t, err)
	must(t, restart(t.Context()))
	call(0, "/work", 4)
	resume, err := p.Pause(1)
	must(t, err)
	gives(t, early, reports.Pass, "", shown{"jobs_total.increase": "10", "workers": "2"})
	must(t, resume(t.Context()))
	gives(t, late, reports.Pass, "", shown{"jobs_total.increase": "7", "workers": "4", "unseen": "0s"})

	call(1, "/exit", 1)
	testcluster.Eventually(t, func() error {
		if !env.Options().Processes.Runs("toy")[1].Crashed {
			return errors.New("it has not crashed")
		}
		return nil
	})
	gives(t, late, reports.Inconclusive, "were lost", shown{"jobs_total.increase": "7"})
}

func TestAGaugeIsReadBeforeAKill(t *testing.T) {
	env := onShared(t)
	p := startToy(t, env, 2)
	m := telemetry.NewScrape(telemetry.ScrapeConfig{Target: telemetry.Target{Process: "toy", Port: "plain"}, Metrics: []string{"backlog"}, Period: time.Hour})
	must(t, m.Start(t.Context(), env))
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/work", env.Options().Processes.Runs("toy")[0].Ports["plain"]))
	must(t, err)
	response.Body.Close()
	restart, err := p.Kill(0)
	must(t, err)
	must(t, restart(t.Context()))
	gives(t, m, reports.Pass, "", shown{"backlog.min": "20", "backlog.max": "21", "backlog": "20"})
}

func TestProfilesOfAProcess(t *testing.T) {
	env := onShared(t)
	m := telemetry.NewProfile(telemetry.ProfileConfig{Target: telemetry.Target{Process: "toy", Port: "secure"}, Profiles: []string{"cpu", "allocs", "goroutine"}})
	must(t, m.Start(t.Context(), env))
	gives(t, m, reports.Inconclusive, "nothing of it is running", nil)
	startToy(t, env, 1)
	r := gives(t, m, reports.Pass, "", nil)
	// Each small allocation that happens to be sampled adds half a MiB to the hoard's 32.
	top := regexp.MustCompile(`pprof: github.com/plimsoll/plimsoll/measurements/telemetry_test.toy 3[2-5](\.\d)?MiB`)
	if allocs, _ := r.Metric("allocs.bytes{instance=toy-0}"); allocs.Value < 32<<20 || !top.MatchString(r.Notes[1]) {
		t.Errorf("got %+v", r)
	}
	files, _ := filepath.Glob(filepath.Join(env.Options().OutputDir, "*", "toy-0.cpu.*.pprof"))
	content, err := os.ReadFile(files[0])
	must(t, err)
	if p, err := profile.ParseData(content); err != nil || p.DurationNanos < 1e9 {
		t.Errorf("got %v, %v", p, err)
	}
}

func TestComponents(t *testing.T) {
	env := onShared(t)
	bare := envOn(t, env.Config(), framework.EnvOptions{})
	for _, component := range []clusters.Component{clusters.APIServer, clusters.Scheduler, clusters.Etcd} {
		target := telemetry.Target{Component: component}
		for _, env := range []*framework.Env{env, bare} {
			for _, m := range []framework.Measurement{
				telemetry.NewScrape(telemetry.ScrapeConfig{Target: target, Metrics: []string{"go_goroutines", "process_cpu_seconds_total"}}),
				telemetry.NewProfile(telemetry.ProfileConfig{Target: target, Profiles: []string{"goroutine"}}),
			} {
				if must(t, m.Start(t.Context(), env)); env == bare && component != clusters.APIServer {
					gives(t, m, reports.Inconclusive, "gives no access", nil)
				} else if r := gives(t, m, reports.Pass, "", nil); r.Metrics[0].Value < 10 {
					t.Errorf("%s has the goroutines %+v", component, r.Metrics[0])
				}
			}
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// The test plays the pods, and answers every request for a proxy before it leaves the process.
func TestPodsOnRealNodesOnly(t *testing.T) {
	shared := onShared(t)
	ns, config := testcluster.Namespace(t, shared.Options().Cluster), shared.Config()
	var jobs, strays atomic.Int64
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if !strings.Contains(r.URL.Path, "/proxy") {
				return next.RoundTrip(r)
			}
			if !strings.Contains(r.URL.Path, ns+"/pods/https:real-") || !strings.HasSuffix(r.URL.Path, ":8443/proxy/metrics") {
				strays.Add(1)
			}
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(fmt.Sprintf("jobs_total %d\n", jobs.Load())))}, nil
		})
	})
	env, core := envOn(t, config, framework.EnvOptions{}), corev1client.NewForConfigOrDie(config)
	_, err := core.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: ns}, Status: corev1.NodeStatus{
		NodeInfo:   corev1.NodeSystemInfo{ContainerRuntimeVersion: "containerd://2.0.0"},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}, metav1.CreateOptions{})
	must(t, err)
	run := func(name, node string) {
		_, err := core.Pods(ns).Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
			NodeName: node, Containers: []corev1.Container{{Name: "c", Image: "pause", Ports: []corev1.ContainerPort{{Name: "metrics", ContainerPort: 8443}}}},
		}}, metav1.CreateOptions{})
		must(t, err)
		_, err = core.Pods(ns).Patch(t.Context(), name, types.MergePatchType, []byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`), metav1.PatchOptions{}, "status")
		must(t, err)
	}
	run("real-1", ns)
	jobs.Store(10)
	m := telemetry.NewScrape(telemetry.ScrapeConfig{Target: telemetry.Target{Pods: &telemetry.Pods{Namespace: ns}, Port: "metrics", HTTPS: true}, Metrics: []string{"jobs_total"}, Period: time.Hour})
	must(t, m.Start(t.Context(), env))
	jobs.Store(12)
	run("real-2", ns)
	gives(t, m, reports.Pass, "", shown{"jobs_total.increase": "14"})
	must(t, core.Pods(ns).Delete(t.Context(), "real-1", *metav1.NewDeleteOptions(0)))
	gives(t, m, reports.Inconclusive, "were lost", shown{"jobs_total.increase": "14"})
	run("simulated", "node-0")
	if gives(t, m, reports.Inconclusive, "node node-0: it is simulated", nil); strays.Load() > 0 {
		t.Errorf("%d requests went astray", strays.Load())
	}
}
