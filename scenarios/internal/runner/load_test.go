package runner_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// timed has RequestLatency judge the run by its own rules: no request fails, and every load reaches its rate.
const timed = head + "measurements: [{method: RequestLatency}]\n"

// runLoad runs a scenario that must pass.
func (b *bench) runLoad(text string) *reports.Report {
	b.Helper()
	return b.run(text, reports.Pass)
}

func (b *bench) figure(report *reports.Report, id string) float64 {
	b.Helper()
	metric, ok := report.Measurements[len(report.Measurements)-1].Metric(id)
	if !ok {
		b.Fatalf("there is no %s", id)
	}
	return metric.Value
}

// tally counts a run's requests by a name.
type tally struct {
	sync.Mutex
	counts map[string]int
}

func (t *tally) add(name string) {
	t.Lock()
	defer t.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name]++
}

func TestRequestsSendTheirMix(t *testing.T) {
	b := newBenchAlone(t)
	var sent tally
	b.through(func(r *http.Request) {
		if r.Method == http.MethodGet && !strings.Contains(r.Header.Get("Accept"), "as=") && strings.Contains(r.URL.Path, "/configmaps") {
			query := r.URL.Query()
			if query.Has("watch") {
				query.Del("resourceVersion")
			}
			sent.add(path.Base(r.URL.Path) + "?" + query.Encode())
		}
	})
	b.write("cm.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {labels: {x: z}}}")
	report := b.runLoad(timed + "setup:\n" + phase("2", "a", "cm.yaml", "") + `steps:
- requests:
    rate: 6000/m
    duration: 2s
    watchers: [{kind: ConfigMap, count: 3}]
    mix:
    - {verb: get, kind: configmap, labelSelector: x=z, weight: 3}
    - {verb: list, kind: ConfigMap, allNamespaces: true, labelSelector: x=z, limit: 5, resourceVersion: 0}
    - {verb: get, kind: Secret, weight: 0}
`)
	n, lists := sent.counts, sent.counts["configmaps?labelSelector=x%3Dz&limit=5&resourceVersion=0"]
	actions := report.Steps[1].Rates[0].Actions
	if len(n) != 4 || n["configmaps?watch=true"] != 3 || actions != 200 || n["a-0?"]+n["a-1?"]+lists != 200 || lists < 20 || lists > 85 {
		t.Errorf("%d actions sent %v", actions, n)
	}
	if b.figure(report, "requests") != float64(actions+3) || b.figure(report, "bytes") == 0 || b.figure(report, "latency.p99{resource=configmaps,verb=list}") == 0 {
		t.Errorf("got %+v", report.Measurements)
	}
	b.mentions(b.summary(report), "(asked 100/s), p99 ")
}

func TestAFrozenServerShowsInTheLatency(t *testing.T) {
	b := newBenchAlone(t)
	var reads atomic.Int64
	var frozen sync.RWMutex
	b.through(func(r *http.Request) {
		if path.Base(r.URL.Path) == "a-0" && reads.Add(1) == 5 {
			frozen.Lock()
			time.AfterFunc(2*time.Second, frozen.Unlock)
		}
		frozen.RLock()
		defer frozen.RUnlock()
	})
	report := b.runLoad(timed + "setup:\n" + phase("1", "a", "cm.yaml", "") + "steps:\n- requests: {rate: 20, duration: 3s, mix: [{verb: get, kind: ConfigMap, name: a-0}]}")
	if p99 := b.figure(report, "latency.p99{resource=configmaps,verb=get}"); p99 < 1.8 || report.Steps[1].Rates[0].LatencyP99 != p99 {
		t.Errorf("the p99 is %v, and the step's %+v", p99, report.Steps[1].Rates)
	}
}

// delayAdmission has a webhook hold each create of a ConfigMap in the bench's namespace.
func (b *bench) delayAdmission(delay time.Duration) {
	var called atomic.Bool
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			called.Store(true)
			time.Sleep(delay)
			review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			_ = json.NewEncoder(w).Encode(review)
		}
	}))
	b.Cleanup(webhook.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
	b.create("admissionregistration.k8s.io/v1/validatingwebhookconfigurations", "", `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
		metadata: {name: $P}, webhooks: [{name: delay.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore,
		clientConfig: {url: '`+webhook.URL+`', caBundle: `+authority+`}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
		rules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}]}`)
	client := corev1client.NewForConfigOrDie(b.cluster.Config()).ConfigMaps(b.ns)
	testcluster.Eventually(b, func() error {
		_, err := client.Create(b.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x"}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !called.Load() {
			return fmt.Errorf("the webhook has not been called: %w", err)
		}
		return nil
	})
}

// stopwatch times creates at the transport, apart from the run.
type stopwatch struct {
	next http.RoundTripper
	took chan<- float64
}

func (s stopwatch) WrappedRoundTripper() http.RoundTripper { return s.next }

func (s stopwatch) RoundTrip(r *http.Request) (*http.Response, error) {
	if began := time.Now(); r.Method == http.MethodPost {
		defer func() { s.took <- time.Since(began).Seconds() }()
	}
	return s.next.RoundTrip(r)
}

func TestAnAdmissionDelayIsRead(t *testing.T) {
	b := newBenchAlone(t)
	b.delayAdmission(300 * time.Millisecond)
	config, took := b.cluster.Config(), make(chan float64, 100)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return stopwatch{next, took} })
	b.options.Cluster = reached{b.cluster, config}
	report := b.runLoad(strings.Replace(timed, "parallelismLimitedLoad: {parallelismLimit: 8}", "qpsLoad: {qps: 10}", 1) + "steps:\n" + phase("21", "a", "cm.yaml", ""))
	var seen []float64
	for len(took) > 0 {
		seen = append(seen, <-took)
	}
	slices.Sort(seen)
	service, latency := b.figure(report, "service.p50{resource=configmaps,verb=create}"), b.figure(report, "latency.p50{resource=configmaps,verb=create}")
	t.Logf("latency.p50 %v, service.p50 %v, and at the transport %v", latency, service, seen[10])
	// A busy machine adds to the delay, so the other stopwatch gives the upper bound.
	if service < max(0.3, seen[10]) || latency < service || service > math.Max(seen[10]+0.01, 1.01*seen[20]) {
		t.Errorf("latency.p50 is %v and service.p50 %v, of %v", latency, service, seen)
	}
}

func TestRetriesHideNoRefusal(t *testing.T) {
	b := newBench(t)
	var refusals atomic.Int64
	b.answering(func(r *http.Request) int {
		if r.Method == http.MethodPost && refusals.Add(1) <= 3 {
			return http.StatusTooManyRequests
		}
		return 0
	})
	report := b.run(head+"measurements: [{method: RequestLatency}]\nsteps:\n"+phase("2", "a", "cm.yaml", "")+applying(configMap), reports.Fail, "errors{code=429}", "fairness")
	if b.figure(report, "errors{code=429}") != 3 || b.figure(report, "retries") != 3 || b.figure(report, "requests") != 3 {
		t.Errorf("got %+v", report.Measurements)
	}
}

func TestChurnTouchesOnlyTheRunsOwn(t *testing.T) {
	for name, more := range map[string]string{
		"again": "", "merge": ", patch: {data: {turn: 'number $(N)'}}", "json": ", patch: [{op: add, path: /data/turn, value: 'number $(N)'}]",
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.write("cm.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {labels: {x: z}}, data: {v: '{{.V}}'}}")
			versions := map[string]string{}
			version := func(name string) string { return b.get(configMaps, b.ns, name).GetResourceVersion() }
			// One object is replaced by somebody else's after the step has chosen it.
			replace := sync.OnceFunc(func() {
				backup := b.get(configMaps, b.ns, "a-2")
				b.must(b.resource(configMaps, b.ns).Delete(t.Context(), "a-2", metav1.DeleteOptions{}))
				b.restore(configMaps, backup, "a-2")
				versions["a-2"] = version("a-2")
			})
			var churning atomic.Bool
			b.through(func(r *http.Request) {
				if churning.Load() && r.Method != http.MethodGet {
					replace()
				}
			})
			report := b.runLoad(timed + "setup:\n" + phase("3", "a", "cm.yaml", ", templateFillMap: {V: old}") + phase("3", "a", "cm.yaml", ", templateFillMap: {V: new}") +
				applying("{apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {x: z}}, data: {v: applied}}") + b.probe(func() {
				b.restore(configMaps, b.get(configMaps, b.ns, "b"), "copy")
				for _, name := range []string{"a-0", "a-1", "b", "copy"} {
					versions[name] = version(name)
				}
				churning.Store(true)
			}) + "steps:\n- churn: {kind: ConfigMap, labelSelector: x=z, rate: 3/s, duration: 4s" + more + "}\n" + b.probe(func() {
				b.holds(configMaps, "data.v", "a-0=new a-1=new a-2=new b=applied copy=applied")
				for name, before := range versions {
					if theirs := name == "a-2" || name == "copy"; theirs != (version(name) == before) {
						t.Errorf("%s went from version %s to %s", name, before, version(name))
					}
				}
				if data := fmt.Sprint(b.get(configMaps, b.ns, "b").Object["data"]); more != "" && (!strings.Contains(data, "number ") || strings.Contains(data, "$")) {
					t.Errorf("b has %s", data)
				}
			}))
			b.holds(configMaps, "data.v", "a-2=new copy=applied")
			b.mentions(b.summary(report), "(asked 3/s), p99 ")
		})
	}
}

func TestAPhaseSparesWhatHasTakenTheNameOfItsOwn(t *testing.T) {
	b := newBench(t)
	b.write("cm.yaml", "{apiVersion: v1, kind: ConfigMap, data: {v: '{{.V}}'}}")
	// The run itself replaces a-0, and somebody else replaces a-1 with a copy that has the run's label.
	replaced := phase("3", "a", "cm.yaml", ", templateFillMap: {V: old}") + "- delete: {kind: ConfigMap, name: a-0}\n" +
		applying("{apiVersion: v1, kind: ConfigMap, metadata: {name: a-0}, data: {v: applied}}") + b.probe(func() {
		backup := b.get(configMaps, b.ns, "a-1")
		b.must(b.resource(configMaps, b.ns).Delete(t.Context(), "a-1", metav1.DeleteOptions{}))
		b.restore(configMaps, backup, "a-1")
	})
	oneAtATime := strings.Replace(head, "parallelismLimit: 8", "parallelismLimit: 1", 1)
	b.run(oneAtATime+"steps:\n"+replaced+phase("3", "a", "cm.yaml", ", templateFillMap: {V: new}")+"teardown:\n"+
		b.probe(func() {
			for name, want := range map[string]string{"a-0": "map[v:new]", "a-1": "map[v:old]"} {
				if got := fmt.Sprint(b.get(configMaps, b.ns, name).Object["data"]); got != want {
					t.Errorf("after the update, %s has %s", name, got)
				}
			}
			b.must(b.resource(configMaps, b.ns).Delete(t.Context(), "a-2", metav1.DeleteOptions{}))
		})+phase("0", "a", "cm.yaml", "")+b.probe(func() { b.holds(configMaps, "data.v", "a-1=old") }),
		reports.Fail, "update ConfigMap $NS/a-1", "this run did not create it")
	b.holds(configMaps, "data.v", "a-1=old")
}

func TestAPhaseDoesNotDeleteANamespaceThatHoldsAnothersObject(t *testing.T) {
	b := newBench(t)
	b.write("ns.yaml", "{apiVersion: v1, kind: Namespace}")
	namespaces := func(count string) string {
		return "- phases: [{replicasPerNamespace: " + count + ", tuningSet: fast, objectBundle: [{basename: $P-own, objectTemplatePath: ns.yaml}]}]\n"
	}
	b.run(head+"steps:\n"+namespaces("1")+b.probe(func() {
		b.create(configMaps, "$P-own-0", "{apiVersion: v1, kind: ConfigMap, metadata: {name: $P-theirs}}")
	})+namespaces("0"), reports.Fail, "$P-own-0", "$P-theirs")
	if namespace := b.get("v1/namespaces", "", "$P-own-0"); namespace == nil || namespace.GetDeletionTimestamp() != nil {
		t.Errorf("the namespace is now %v", namespace)
	}
}

func TestChurnInTheBackgroundWaitsForPodsToGo(t *testing.T) {
	b := newBenchAlone(t)
	var uids tally
	b.runLoad(timed + "steps:\n" + applying("{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {nodeName: node-0, containers: [{name: c, image: pause}]}}") + `
- churn: {kind: Pod, rate: 30/m, background: true}
- requests: {background: true, watchers: [{kind: Pod}]}
` + b.probe(func() {
		testcluster.Eventually(t, func() error {
			if pod := b.get("v1/pods", b.ns, "a"); pod != nil {
				uids.add(string(pod.GetUID()))
			}
			if len(uids.counts) < 3 {
				return fmt.Errorf("the pod has had only the UIDs %v", uids.counts)
			}
			return nil
		})
	}))
	b.holds("v1/pods", "kind", "")
}

func TestLoadThatWouldTestNothingFails(t *testing.T) {
	b := newBench(t)
	b.create(configMaps, b.ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}")
	for step, want := range map[string]string{
		"requests: {rate: 5, duration: 1s, mix: [{verb: get, kind: Secret}]}":                                 "selects nothing: there is no Secret $NS/*",
		"requests: {rate: 5, duration: 1s, mix: [{verb: list, kind: ConfigMap, labelSelector: a=b}]}":         "selects nothing: there is no ConfigMap $NS/*",
		"requests: {rate: 5, duration: 1s, mix: [{verb: list, kind: ConfigMap, fieldSelector: data.a=b}]}":    "data.a",
		"requests: {rate: 1, duration: 1s, mix: [{verb: list, kind: ConfigMap, resourceVersion: not-valid}]}": "1 of 1 reads failed",
		"requests: {rate: 5, duration: 1s, mix: [{verb: list, kind: ConfigMap}, {verb: list, kind: Secret}]}": "selects nothing: there is no Secret $NS/*",
		"churn: {kind: ConfigMap, name: theirs, rate: 5, duration: 1s}":                                       "none is a live object that this run created",
	} {
		b.run(head+"steps:\n- "+step, reports.Fail, "scenario.yaml:6", want)
	}
}

func TestReadsWaitForObjectsThatAreBeingMadeAgain(t *testing.T) {
	b := newBench(t)
	var lists atomic.Int64
	b.answering(func(r *http.Request) int {
		if r.URL.Query().Get("labelSelector") == "x=late" && lists.Add(1) == 2 {
			b.create(configMaps, b.ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: late, labels: {x: late}}}")
		}
		return 0
	})
	b.run(head+"steps:\n- requests: {rate: 2, duration: 1s, mix: [{verb: list, kind: ConfigMap, labelSelector: x=late}]}", reports.Pass)
}

func TestALoadThatWasNotMadeIsNoPass(t *testing.T) {
	t.Parallel()
	const reads = "- requests: {rate: 10, duration: 1s, mix: [{verb: get, kind: ConfigMap, name: a-0}]}\n"
	const lists = "- requests: {rate: 10, background: true, mix: [{verb: list, kind: ConfigMap, labelSelector: x=z}]}\n"
	const churn = "- churn: {kind: ConfigMap, rate: 1000/s, duration: 100ms}\n"
	limit := func(line string) string {
		return "measurements: [{method: RequestLatency, expect: ['" + line + "']}]\n"
	}
	for name, c := range map[string]struct{ measurements, steps, unmet string }{
		"reads fail":                {"", reads, "2 of 10 reads failed: 2 got 500"},
		"as the scenario allows":    {limit("errors == 2"), reads, ""},
		"churn is too slow":         {"", churn, "actions were given up"},
		"as the scenario expects":   {limit("rate.achieved < 50%"), churn, ""},
		"watchers of no namespace":  {"", "- requests: {duration: 100ms, watchers: [{kind: Pod, namespace: nope}]}\n", "no namespace nope"},
		"a phase misses its own":    {"", phase("0", "b", "cm.yaml", ""), "it had nothing to create, update or delete"},
		"a list stays empty":        {"", lists + "- sleep: 1s\n", "the read selects nothing"},
		"a list fills, and empties": {"", lists + phase("1", "z", "z.yaml", "") + "- sleep: 3s\n" + phase("0", "z", "z.yaml", ""), ""},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.write("z.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {labels: {x: z}}}")
			var gets atomic.Int64
			b.answering(func(r *http.Request) int {
				isRead := r.Method == http.MethodGet && !strings.Contains(r.Header.Get("Accept"), "as=")
				switch {
				case path.Base(r.URL.Path) != "a-0":
				case r.Method == http.MethodDelete:
					time.Sleep(200 * time.Millisecond)
				case isRead && gets.Add(1) <= 2:
					return http.StatusInternalServerError
				}
				return 0
			})
			text := head + c.measurements + "setup:\n" + phase("1", "a", "cm.yaml", "") + "steps:\n" + c.steps
			if c.unmet == "" {
				b.run(text, reports.Pass)
				return
			}
			report := b.run(text, reports.Inconclusive, "scenario.yaml:8", c.unmet)
			if unmet := report.UnmetClaims(); len(unmet) != 1 || unmet[0].Kind != reports.LoadClaim {
				t.Errorf("the unmet claims are %+v", unmet)
			}
		})
	}
}

func TestMistakesInLoadAreFoundBeforeTheRun(t *testing.T) {
	b := &bench{T: t, dir: t.TempDir(), prefix: "p"}
	const mix = "duration: 1s, mix: [{verb: get, kind: Pod}]}"
	for step, want := range map[string]string{
		"requests: {rate: 0/s, " + mix:                                                        "must be above zero",
		"requests: {rate: -5, " + mix:                                                         "must be above zero",
		"requests: {rate: NaN/s, " + mix:                                                      "must be above zero",
		"requests: {rate: 5/day, " + mix:                                                      "is not a rate",
		"requests: {rate: 1e9, " + mix:                                                        "over the limit",
		"requests: {" + mix:                                                                   "needs a rate",
		"requests: {rate: 5, duration: 1s}":                                                   "the mix selects nothing",
		"requests: {rate: 5, duration: 1s, mix: [null]}":                                      "",
		"requests: {rate: 5, duration: 1s, mix: [{verb: get, kind: Pod, weight: 0}]}":         "the mix selects nothing",
		"requests: {rate: 5, duration: 1s, mix: [{verb: get, kind: Pod, weight: -1}]}":        "weight must be",
		"requests: {rate: 5, duration: 1s, mix: [{verb: lsit, kind: Pod}]}":                   "must be get or list",
		"requests: {rate: 5, duration: 1s, mix: [{verb: get, kind: Pod, limit: 5}]}":          "go with verb: list",
		"requests: {rate: 5, duration: 1s, mix: [{verb: list, kind: Pod, name: a}]}":          "name goes with verb: get",
		"requests: {duration: 1s, watchers: [{kind: Pod, count: 1000000}]}":                   "limit of 100000",
		"requests: {duration: 1s, watchers: [{kind: Pod, labelSelector: '=='}]}":              "labelSelector",
		"churn: {kind: Pod, rate: 5/s}":                                                       "needs a duration",
		"churn: {kind: Pod, rate: 0, duration: 1s}":                                           "must be above zero",
		"churn: {kind: Pod, rate: 5, duration: 1s, patch: {spek: {}}}":                        "spek",
		"churn: {kind: Pod, rate: 5, duration: 1s, patch: {metadata: text}}":                  "metadata",
		"churn: {kind: Pod, rate: 5, duration: 1s, patch: {status: {message: not possible}}}": "status",
	} {
		_, err := scenarios.Load(b.write("bad.yaml", head+"steps:\n- "+step), scenarios.LoadOptions{})
		b.mentions(fmt.Sprint(step, ": ", err)[len(step):], "bad.yaml:6", want)
	}
}
