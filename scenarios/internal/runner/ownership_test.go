package runner_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// restore creates an object again under a name, with all else that it had.
func (b *bench) restore(path string, object *unstructured.Unstructured, name string) {
	b.Helper()
	object.SetName(name)
	object.SetResourceVersion("")
	_, err := b.resource(path, object.GetNamespace()).Create(b.Context(), object, metav1.CreateOptions{})
	b.must(err)
}

func (b *bench) cleanUp(id string) {
	b.Helper()
	kubeconfig, err := b.cluster.Kubeconfig()
	b.must(err)
	spec := &clusters.Spec{Provider: clusters.Existing, Kubeconfig: b.write("kubeconfig", string(kubeconfig))}
	if left, err := scenarios.Cleanup(b.Context(), id, scenarios.CleanupOptions{Cluster: spec, Provider: b.options.Provider}); len(left) > 0 || err != nil {
		b.Errorf("cleanup left %q: %v", left, err)
	}
}

// answering has the run's requests answered with a status, and not sent, whenever code returns one.
func (b *bench) answering(code func(*http.Request) int) {
	config := b.cluster.Config()
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return planted{next, code} })
	b.options.Cluster = reached{b.cluster, config}
}

type planted struct {
	next http.RoundTripper
	code func(*http.Request) int
}

func (p planted) WrappedRoundTripper() http.RoundTripper { return p.next }

func (p planted) RoundTrip(r *http.Request) (*http.Response, error) {
	code := p.code(r)
	if code == 0 {
		return p.next.RoundTrip(r)
	}
	message := map[int]string{http.StatusForbidden: `forbidden: User \"u\" cannot do that`}[code]
	body := fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","reason":%q,"message":"planted %d %s"}`, strings.ReplaceAll(http.StatusText(code), " ", ""), code, message)
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body)), Request: r}, nil
}

func TestCopiesOutliveTheRun(t *testing.T) {
	for _, ending := range []string{"by the run", "from its record"} {
		t.Run(ending, func(t *testing.T) {
			b := newBench(t)
			const leases = "coordination.k8s.io/v1/leases"
			if ending == "from its record" {
				b.answering(func(r *http.Request) int { return map[string]int{http.MethodDelete: http.StatusTeapot}[r.Method] })
			}
			report := b.run(head+"steps:\n- leases: {name: l, count: 1}\n"+phase("3", "a", "cm.yaml", "")+b.probe(func() {
				b.restore(configMaps, b.get(configMaps, b.ns, "a-0"), "copy")
				b.restore(leases, b.get(leases, b.ns, "l-0"), "copy")
				backup := b.get(configMaps, b.ns, "a-1")
				b.must(b.resource(configMaps, b.ns).Delete(t.Context(), "a-1", metav1.DeleteOptions{}))
				b.restore(configMaps, backup, "a-1")
			}), reports.Pass)
			if ending == "from its record" {
				b.holds(configMaps, "data.n", "a-0=0 a-1=0 a-2=0 copy=0")
				b.cleanUp(report.Run.ID)
			}
			b.holds(configMaps, "data.n", "a-1=0 copy=0")
			b.holds(leases, "kind", "copy=Lease")
		})
	}
}

func TestARecordThatListsNoObjectsIsCleanedUp(t *testing.T) {
	b := newBench(t)
	b.options.Keep = true
	id := b.run(head+"steps:\n- leases: {count: 1}\n"+phase("2", "a", "cm.yaml", ""), reports.Pass).Run.ID
	b.create(configMaps, b.ns, "{apiVersion: v1, kind: ConfigMap, metadata: {name: copy, labels: {"+objects.RunLabel+": "+id+"}}}")
	dir := filepath.Join(b.options.Provider.CacheDir, "runs", id)
	b.must(os.MkdirAll(dir, 0o700))
	b.must(os.WriteFile(filepath.Join(dir, "lock"), nil, 0o600))
	b.must(os.WriteFile(filepath.Join(dir, "ledger.jsonl"), []byte(b.expand(`{"run":{"id":"`+id+`","scenario":"test","started":"2026-01-01T00:00:00Z","firstCluster":"main"}}
{"cluster":{"spec":{"name":"main"},"server":"`+b.cluster.Config().Host+`"}}
{"on":"main","scope":{"resource":{"apiVersion":"coordination.k8s.io/v1","kind":"Lease","plural":"leases","namespaced":true},"namespace":"$NS"}}
{"on":"main","scope":{"resource":{"apiVersion":"v1","kind":"ConfigMap","plural":"configmaps","namespaced":true},"namespace":"$NS"}}
`)), 0o600))
	b.cleanUp(id)
	b.holds(configMaps, "data", "copy=null")
	b.holds("coordination.k8s.io/v1/leases", "kind", "")
	if _, err := os.Stat(dir); err == nil {
		t.Error("the record is still there")
	}
}

func TestTheLastRunToLeaveDeletesWhatIsShared(t *testing.T) {
	for name, settings := range map[string]string{"as its own namespace": "prefix: $P-shared", "by writing there": "prefix: $P"} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			const definitions, shared = "apiextensions.k8s.io/v1/customresourcedefinitions", "$P-shared-1"
			b.write("crd.yaml", geese)
			mine := func(name string) string {
				define := "- apply: {path: crd.yaml}\n"
				if name == "second" && settings == "prefix: $P" {
					define = "" // it only writes objects of the other's kind
				}
				return "steps:\n" + define + applying("{apiVersion: $P.example.com/v1, kind: Goose, metadata: {name: "+name+", namespace: "+shared+"}}")
			}
			joined, ended := make(chan struct{}), make(chan struct{})
			second := b.load(strings.Replace(head, "prefix: $P", settings, 1) + mine("second") + b.probe(func() { close(joined); <-ended }))
			var running sync.WaitGroup
			var report *reports.Report
			leave := sync.OnceFunc(func() { close(ended); running.Wait() })
			defer leave()
			b.run(strings.Replace(head, "$P,", "$P-shared,", 1)+mine("first")+b.probe(func() {
				finished := make(chan struct{})
				running.Go(func() {
					defer close(finished)
					report, _ = scenarios.Run(t.Context(), second, b.options) // the report says what went wrong
				})
				select {
				case <-joined:
				case <-finished:
				}
			}), reports.Pass)
			if b.get("$P.example.com/v1/geese", shared, "first") != nil || b.get("$P.example.com/v1/geese", shared, "second") == nil ||
				b.get("v1/namespaces", "", shared).GetDeletionTimestamp() != nil {
				t.Error("the first run did not take exactly its own objects")
			}
			leave()
			if report.Verdict != reports.Pass || b.get("v1/namespaces", "", shared) != nil || b.get(definitions, "", "geese.$P.example.com") != nil {
				t.Errorf("the second run left what was shared: %+v", report)
			}
		})
	}
}

func TestAStartingServersDenialsPass(t *testing.T) {
	b := newBench(t)
	// Each restart lasts for so many looks at /readyz, which come only once a denial has outlasted the first patience.
	var starting atomic.Int64
	b.answering(func(r *http.Request) int {
		if starting.Load() <= 0 {
			return 0
		}
		if r.URL.Path == "/readyz" {
			starting.Add(-1)
		}
		return http.StatusForbidden
	})
	restart := func() string { return b.probe(func() { starting.Store(2) }) }
	report := b.run(head+"steps:\n"+phase("1", "a", "cm.yaml", "")+restart()+phase("2", "a", "cm.yaml", "")+restart(), reports.Pass)
	if b.holds(configMaps, "kind", ""); len(report.Trust.LeftOver) > 0 || starting.Load() != 0 {
		t.Errorf("left %q, with %d denials to go", report.Trust.LeftOver, starting.Load())
	}
}

func TestLeasesOutlastADenial(t *testing.T) {
	b := newBench(t)
	var creates atomic.Int64
	b.answering(func(r *http.Request) int {
		if r.Method == http.MethodPost && creates.Add(1) <= 2 {
			return http.StatusForbidden
		}
		return 0
	})
	b.run(head+"steps:\n- leases: {name: l, count: 1}\n"+b.probe(func() { b.holds("coordination.k8s.io/v1/leases", "kind", "l-0=Lease") }), reports.Pass)
}

func TestTimeoutsBoundTheRetriesOfAFailingServer(t *testing.T) {
	b := newBench(t)
	b.options.CleanupTimeout = time.Second
	var code atomic.Int64
	b.answering(func(*http.Request) int { return int(code.Load()) })
	report := b.run(head+"steps:\n"+phase("1", "a", "cm.yaml", "")+b.probe(func() { code.Store(http.StatusInternalServerError) })+
		"- delete: {kind: ConfigMap, name: a-0, wait: true, timeout: 1s}\n", reports.Inconclusive, "within the timeout of 1s", "planted 500")
	b.mentions(strings.Join(report.Trust.LeftOver, "\n"), "no usable answer for 1s")
}
