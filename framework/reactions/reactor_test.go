package reactions

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
)

func TestMain(m *testing.M) {
	testcluster.RunAtOnce(16)
	testcluster.Main(m)
}

const taskSchema = `
type: object
properties:
  spec: {type: object, properties: {size: {type: integer}, wait: {type: string}}}
  status:
    type: object
    properties:
      phase: {type: string}
      note: {type: string}
      size: {type: integer}
      conditions:
        type: array
        items:
          type: object
          required: [lastTransitionTime]
          properties: {type: {type: string}, status: {type: string}, lastTransitionTime: {type: string, format: date-time}}
      checks:
        type: array
        x-kubernetes-list-type: map
        x-kubernetes-list-map-keys: [name]
        items: {type: object, required: [name], properties: {name: {type: string}, state: {type: string}, owner: {type: string}}}
`

// countRuns adds one to the status's size each time that a task turns Running.
const countRuns = `when: 'object.status.phase == "Running"', subresource: status, patch: {status: {size: "$(object.status.?size.orValue(0) + 1)"}}`

// world is one test's custom kind on the shared cluster, with one object of it.
type world struct {
	*testing.T
	client    *testobjects.Client
	config    *rest.Config
	namespace string
	task      *unstructured.Unstructured
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	cluster := testcluster.Shared(t)
	w := &world{T: t, client: testobjects.NewClient(t, cluster.Config()), config: cluster.Config(), namespace: testcluster.Namespace(t, cluster)}
	w.client.DefineWithSchema(w.namespace+".example.com", "Task", taskSchema)
	w.task = w.create("a")
	return w
}

func (w *world) create(name string) *unstructured.Unstructured {
	task := testobjects.Custom(w.namespace+".example.com", "Task", w.namespace, name, 3)
	w.client.Create(task)
	return task
}

func (w *world) start(keys string) *Reactor {
	w.Helper()
	env, err := framework.NewEnv(w.config, framework.EnvOptions{})
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(env.Close)
	reactor, err := Start(w.Context(), env, specOf(w, "{apiVersion: "+w.task.GetAPIVersion()+", kind: Task, "+keys+"}"), Options{})
	if err != nil {
		w.Fatal(err)
	}
	return reactor
}

func (w *world) setStatus(status string) { w.client.Patch(w.task, "status: "+status, "status") }

// beforeFirstWrite calls change when the reactor has decided on its first write, and before the server has it.
func (w *world) beforeFirstWrite(change func()) {
	once := sync.OnceFunc(change)
	w.config = faultproxy.Before(w.config, func(r *http.Request) error {
		if r.Method != http.MethodGet {
			once()
		}
		return nil
	})
}

// awaitStatus waits until the task's status, as YAML on one line, has all the parts.
func (w *world) awaitStatus(parts ...string) {
	w.Helper()
	testcluster.Eventually(w, func() error {
		live, err := w.client.Resource(w.task).Get(w.Context(), w.task.GetName(), metav1.GetOptions{})
		if err != nil {
			return err
		}
		text, _ := yaml.Marshal(live.Object["status"])
		status := strings.Join(strings.Fields(string(text)), " ")
		for _, part := range parts {
			if !strings.Contains(status, part) {
				return fmt.Errorf("the status lacks %q: %s", part, status)
			}
		}
		return nil
	})
}

func (w *world) awaitDue(reactor *Reactor, want int) {
	w.Helper()
	testcluster.Eventually(w, func() error {
		if due, _ := reactor.Due(); due != want {
			return fmt.Errorf("%d reactions are due, want %d", due, want)
		}
		return nil
	})
}

// stop checks how often the reactor acted, and its shortfall, which is empty for none.
func (w *world) stop(reactor *Reactor, acted int, shortfall string) *Result {
	w.Helper()
	result := reactor.Stop(w.Context())
	err := result.Shortfall(Allowance{})
	if result.Acted != acted || (err == nil) != (shortfall == "") || !strings.Contains(fmt.Sprint(err), shortfall) {
		w.Errorf("it acted %d times with the shortfall %v, want %d and %q", result.Acted, err, acted, shortfall)
	}
	return result
}

func TestItActsOnceEachTimeThatTheConditionTurnsTrue(t *testing.T) {
	w := newWorld(t)
	reactor := w.start(countRuns) // the task has no status yet
	w.setStatus("{phase: Running}")
	w.awaitStatus("size: 1")
	w.setStatus("{note: unrelated}")
	w.setStatus("{phase: Waiting}")
	w.setStatus("{phase: Running}")
	w.stop(reactor, 2, "")
	w.awaitStatus("size: 2")
}

func TestAReactionIsCalledOffDuringItsDelay(t *testing.T) {
	w := newWorld(t)
	reactor := w.start(countRuns + `, after: 'object.spec.?wait.orValue("1h")'`)
	w.setStatus("{phase: Running}")
	w.awaitDue(reactor, 1)
	w.setStatus("{phase: Waiting}")
	w.awaitDue(reactor, 0)
	w.setStatus("{phase: Running}")
	w.awaitDue(reactor, 1)
	w.client.Delete(w.task)
	w.awaitDue(reactor, 0)

	w.task = w.create("a")
	w.client.Patch(w.task, "spec: {wait: 20ms}")
	w.setStatus("{phase: Running}")
	w.awaitStatus("size: 1")
	w.task = w.create("b")
	w.setStatus("{phase: Running}")
	if result := w.stop(reactor, 1, ""); result.CalledOff != 2 || result.NotDue != 1 {
		t.Errorf("%d were called off and %d not due, want 2 and 1", result.CalledOff, result.NotDue)
	}
}

func TestListsAreMergedWithWhatAnotherWriterHasJustAdded(t *testing.T) {
	w := newWorld(t)
	const old = `lastTransitionTime: "2020-01-01T00:00:00Z"`
	w.setStatus(`{checks: [{name: quota, state: Pending, owner: me}, {name: other}]}`)
	w.beforeFirstWrite(func() {
		w.setStatus(`{conditions: [{type: Admitted, status: "True", ` + old + `}, {type: Seen, status: "True", ` + old + `}]}`)
	})
	reactor := w.start(`subresource: status, patch: {status: {
      note: "$(object.metadata.name + ')') is $(object.spec.size), not $$(this)",
      conditions: [{type: Finished, status: "True"}, {type: Seen, status: "True"}], checks: [{name: quota, state: Ready}]}}`)
	w.stop(reactor, 1, "")
	w.awaitStatus("note: a) is 3, not $(this)", "checks: - name: quota owner: me state: Ready - name: other conditions:",
		old+` status: "True" type: Admitted`, old+` status: "True" type: Seen`, `status: "True" type: Finished`)
}

func TestAWriteNeverLandsOnAnotherObjectOrState(t *testing.T) {
	for name, action := range map[string]string{
		"merge":  "subresource: status, patch: {status: {note: hit}}",
		"json":   "patch: [{op: replace, path: /spec/size, value: 9}]",
		"scale":  "subresource: scale, patch: {spec: {replicas: 9}}",
		"delete": "delete: true",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.setStatus("{phase: Running}")
			w.beforeFirstWrite(func() {
				w.client.Delete(w.task)
				w.create("a")
			})
			keys := `when: 'object.status.phase == "Running"', ` + action
			w.stop(w.start(keys), 0, "the object went before the write")
			w.setStatus("{phase: Running}")
			w.stop(w.start(keys), 1, "")
		})
	}
}

func TestWhatCannotHaveWorkedIsAShortfall(t *testing.T) {
	w := newWorld(t)
	for keys, want := range map[string]string{
		`when: object.status.phaze == "A", delete: true`:         "true of none of 1 objects (no such key: status",
		`when: object.spec.size + "a" == "b", delete: true`:      "when could not be evaluated for " + w.namespace + "/a",
		`after: object.spec.wait, delete: true`:                  "after could not be evaluated",
		`after: 1h, delete: true`:                                "not yet due",
		`labelSelector: a=b, delete: true`:                       "saw no such object",
		`patch: {spec: {size: many}}`:                            "1 of 1 writes failed",
		`patch: {spec: {colour: red}}`:                           "unknown field",
		`patch: {spec: {size: "$(object.spec.missing)"}}`:        "could not be computed",
		`patch: [{op: test, path: /spec/size, value: 12345678}]`: "1 of 1 writes failed",
	} {
		w.stop(w.start(keys), 0, want)
	}
	w.stop(w.start(`patch: {spec: {size: 3}}`), 1, "none of its 1 writes changed anything")
}

func TestAfterAGap(t *testing.T) {
	w := newWorld(t)
	proxy := faultproxy.New(t, w.config)
	w.config = proxy.Config()
	inGap := func(change func()) {
		proxy.StallAllWatches()
		change()
		proxy.Heal()
		proxy.ExpireWatches()
	}
	reactor := w.start(countRuns)
	inGap(func() { w.setStatus("{phase: Running}") })
	w.awaitStatus("size: 1")
	w.awaitDue(reactor, 0)
	inGap(func() {
		w.setStatus("{phase: Waiting}")
		w.setStatus("{phase: Running}")
	})
	result := w.stop(reactor, 1, "may have turned true again unseen")
	if result.longestGap == 0 {
		t.Error("the result has no gap")
	}
}

func TestWritesThatNeverEndAreAShortfall(t *testing.T) {
	w := newWorld(t)
	ending, end := context.WithCancel(t.Context())
	w.config = faultproxy.Before(w.config, func(r *http.Request) error {
		if r.Method == http.MethodDelete {
			end()
			<-r.Context().Done()
		}
		return r.Context().Err()
	})
	reactor := w.start("delete: true")
	<-ending.Done()
	if result := reactor.Stop(ending); result.Shortfall(Allowance{}) == nil || result.doubt == nil {
		t.Errorf("no doubt about a write that hung: %v", result.Shortfall(Allowance{}))
	}
}
