//go:build prometheus

package prometheus_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/prometheus"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// played is a cluster whose pods and kubelets the test plays: it answers every request for a proxy before it leaves the process.
type played struct {
	clusters.Cluster
	page, stray atomic.Value
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (p *played) Config() *rest.Config {
	config := p.Cluster.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			status, page := http.StatusOK, "kubelet_running_pods 1\n"
			header := http.Header{}
			switch path := r.URL.Path; {
			case path == "/metrics":
				page = `apiserver_request_sli_duration_seconds_bucket{le="+Inf"} 1` + "\n" // the real page is slow to take on a busy machine
			case !strings.Contains(path, "/proxy"):
				return next.RoundTrip(r)
			case strings.HasSuffix(path, "/pods/real:8080/proxy/stats"):
				if page = p.page.Load().(string); page == "" {
					status, page = http.StatusUnauthorized, "who?"
				}
			case strings.HasSuffix(path, "/pods/real:8080/proxy/more"):
				header.Set("Content-Type", "application/openmetrics-text; version=1.0.0")
				page = "# TYPE more counter\n# EOF\n"
				if strings.HasPrefix(p.page.Load().(string), "depth 7") {
					page = "# TYPE more counter\nmore_total 3 # {trace=\"a\"} 1\n# EOF\n"
				}
			case !strings.Contains(path, "/nodes/machine/"):
				p.stray.Store(path)
			}
			return &http.Response{StatusCode: status, Status: http.StatusText(status), Header: header, Body: io.NopCloser(strings.NewReader(page))}, nil
		})
	})
	return config
}

func TestMonitorsKubeletsAndRules(t *testing.T) {
	cluster := &played{Cluster: testcluster.Shared(t)}
	ns, core := testcluster.Namespace(t, cluster), corev1client.NewForConfigOrDie(cluster.Config())
	_, err := core.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "machine"}, Status: corev1.NodeStatus{
		NodeInfo:   corev1.NodeSystemInfo{ContainerRuntimeVersion: "containerd://2.0.0"},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}, metav1.CreateOptions{})
	check(t, err)
	app := map[string]string{"app": "web"}
	for name, node := range map[string]string{"real": "machine", "simulated": "node-0"} {
		_, err = core.Pods(ns).Create(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: app}, Spec: corev1.PodSpec{
			NodeName: node, Containers: []corev1.Container{{Name: "c", Image: "pause", Ports: []corev1.ContainerPort{{Name: "metrics", ContainerPort: 8080}}}},
		}}, metav1.CreateOptions{})
		check(t, err)
		_, err = core.Pods(ns).Patch(t.Context(), name, types.MergePatchType, []byte(`{"status":{"phase":"Running"}}`), metav1.PatchOptions{}, "status")
		check(t, err)
	}
	_, err = core.Services(ns).Create(t.Context(), &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "front", Labels: app}, Spec: corev1.ServiceSpec{
		Selector: app, Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromString("metrics")}},
	}}, metav1.CreateOptions{})
	check(t, err)

	config := prometheus.Config{Dir: t.TempDir(), Cluster: cluster, Interval: time.Second, Queries: []string{"kubelet_running_pods", `up{job="prometheus-k8s"}`, "apiserver:request_latency:rate5m apiserver:apiserver_request_latency:histogram_quantile kubeproxy:kubeproxy_network_programming_duration:histogram_quantile_by_pod"}}
	for _, text := range []string{
		`{kind: PodMonitor, metadata: {name: web, namespace: ` + ns + `}, spec: {selector: {matchLabels: {app: web}}, podTargetLabels: [app], podMetricsEndpoints: [{port: metrics, path: /stats,
		  relabelings: [{sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node, action: Replace}, {targetLabel: __address__, replacement: "127.0.0.1:0"}]}]}}`,
		`{kind: ServiceMonitor, metadata: {name: web}, spec: {namespaceSelector: {any: true}, selector: {matchLabels: {app: web}}, endpoints: [{port: http, path: /stats}, {port: http, path: /more}]}}`,
		`{kind: PrometheusRule, spec: {groups: [{rules: [{record: "depth:sum", expr: sum(depth)}, {alert: Deep, expr: depth > 1}]}]}}`,
	} {
		monitor, err := prometheus.ParseMonitor([]byte(strings.ReplaceAll(text, "\t", " ")))
		check(t, err)
		config.Monitors = append(config.Monitors, monitor)
	}
	config.Program, err = prometheus.Find(t.Context(), clusters.Options{})
	check(t, err)
	cluster.page.Store("depth 1\n")
	server, err := prometheus.Start(config)
	check(t, err)
	defer server.Close()
	began := time.Now()
	testcluster.Eventually(t, func() error { // a counter is new only to a target that has been scraped without it
		scrapes, err := server.Await(t.Context(), time.Time{})
		if check(t, err); len(scrapes.Unscraped) > 0 {
			return errors.New(scrapes.Unscraped[0].Why)
		}
		return nil
	})

	cluster.page.Store("depth 7\n# TYPE errors_total counter\nerrors_total{code=\"500\"} 5\n# TYPE panics_total counter\npanics_total 2\n")
	testcluster.Eventually(t, func() error { // a busy machine may miss a scrape
		asked := time.Now()
		scrapes, err := server.Await(t.Context(), began)
		if check(t, err); scrapes.First.Before(asked.Add(-100*time.Millisecond)) || !scrapes.Step.After(scrapes.First) || scrapes.Step.Nanosecond() != 0 {
			t.Errorf("at %v it gave %+v", asked, scrapes)
		}
		if len(scrapes.Unscraped) > 0 {
			return errors.New(scrapes.Unscraped[0].Why)
		}
		for _, query := range []string{
			`depth{job="` + ns + `/web",namespace="` + ns + `",pod="real",container="c",endpoint="metrics",node="machine",app="web"} == 7`,
			`depth{job="front",service="front",endpoint="http"} == 7`, `depth:sum == 14`,
			`errors_total{job="front"} - min_over_time(errors_total[5m]) == 5`, `increase(panics_total{job="front"}[5m]) >= 2`,
			`more_total - min_over_time(more_total[5m]) == 3`, `prometheus_tsdb_head_series{job="prometheus-k8s"} > 0`,
			`count(kubelet_running_pods{job="kubelet",node="machine"}) == 2`, `apiserver:request_latency:rate5m{job="master",endpoint="apiserver"} == 0`,
		} {
			response, err := http.PostForm(server.URL()+"/api/v1/query", url.Values{"query": {query}})
			check(t, err)
			var answer struct{ Data struct{ Result []any } }
			check(t, json.NewDecoder(response.Body).Decode(&answer))
			if response.Body.Close(); len(answer.Data.Result) != 1 {
				return fmt.Errorf("%s gave %v", query, answer.Data.Result)
			}
		}
		return nil
	})
	http.DefaultClient.CloseIdleConnections()

	cluster.page.Store("")
	scrapes, err := server.Await(t.Context(), began)
	check(t, err)
	if down := scrapes.Unscraped; len(down) < 2 || down[len(down)-1].Job != "front" || cluster.stray.Load() != nil {
		t.Errorf("down are %+v, and astray went %v", down, cluster.stray.Load())
	}
}
