package framework_test

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

var values = framework.NewView(func(c *corev1.ConfigMap) string { return c.Data["value"] }, "data")

// rig is a namespace of a real cluster: written to directly, and watched through a proxy.
type rig struct {
	*testing.T
	ctx       context.Context
	namespace string
	direct    *rest.Config
	maps      typedcorev1.ConfigMapInterface
	proxy     *faultproxy.Proxy
	env       *framework.Env
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	cluster := testcluster.Shared(t)
	r := &rig{T: t, namespace: testcluster.Namespace(t, cluster), direct: cluster.Config()}
	r.direct.QPS = -1
	var cancel context.CancelFunc
	r.ctx, cancel = context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	r.maps = typedcorev1.NewForConfigOrDie(r.direct).ConfigMaps(r.namespace)
	r.proxy = faultproxy.New(t, r.direct)
	r.env = r.newEnv(r.proxy.Config())
	return r
}

func (r *rig) newEnv(config *rest.Config) *framework.Env {
	env, err := framework.NewEnv(config, framework.EnvOptions{})
	r.must(err)
	r.Cleanup(env.Close)
	return env
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"watched": "yes"}},
		Data:       map[string]string{"value": value},
	}
}

func (r *rig) create(name, value string) *corev1.ConfigMap {
	r.Helper()
	created, err := r.maps.Create(r.ctx, configMap(name, value), metav1.CreateOptions{})
	r.must(err)
	return created
}

func (r *rig) update(name, value string) {
	r.Helper()
	_, err := r.maps.Update(r.ctx, configMap(name, value), metav1.UpdateOptions{})
	r.must(err)
}

func (r *rig) remove(name string) {
	r.Helper()
	r.must(r.maps.Delete(r.ctx, name, metav1.DeleteOptions{}))
}

func (r *rig) query() framework.Query {
	return framework.Query{Namespace: r.namespace, LabelSelector: "watched=yes"}
}

// recorder is the simplest measurement: it keeps what it is told.
type recorder struct {
	*framework.Loop
	sub    *framework.Subscription
	state  map[string]string
	events []framework.Event[string]
	calls  []framework.Call
}

func record(env *framework.Env, view framework.View[string], query framework.Query) *recorder {
	rec := &recorder{Loop: env.NewLoop(), state: map[string]string{}}
	rec.Do(func() {
		rec.sub = framework.Watch(rec.Loop, view, query, func(e framework.Event[string]) {
			rec.events = append(rec.events, e)
			if e.New == nil {
				delete(rec.state, e.Old.Name)
			} else {
				rec.state[e.New.Name] = e.New.Value
			}
		})
		rec.sub.OnCall(func(call framework.Call) { rec.calls = append(rec.calls, call) })
	})
	return rec
}

func (r *rig) watch() *recorder {
	r.Helper()
	rec := record(r.env, values, r.query())
	r.must(rec.Sync(r.ctx))
	return rec
}

// changes spells the events after the initial state, such as "+a=1", "a=2" and "-a".
func (rec *recorder) changes() (changes []string) {
	rec.Do(func() {
		for _, e := range rec.events {
			switch {
			case e.Initial:
			case e.New == nil:
				changes = append(changes, "-"+e.Old.Name)
			case e.Old == nil:
				changes = append(changes, "+"+e.New.Name+"="+e.New.Value)
			default:
				changes = append(changes, e.New.Name+"="+e.New.Value)
			}
		}
	})
	return changes
}

func (rec *recorder) sight() (sight framework.Sight) {
	rec.Do(func() { sight = rec.sub.Sight() })
	return sight
}

func (rec *recorder) last() (event framework.Event[string]) {
	rec.Do(func() { event = rec.events[len(rec.events)-1] })
	return event
}
