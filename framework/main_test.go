package framework_test

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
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

// observer is the simplest fold: it keeps what one watch tells it.
type observer struct {
	measurement *fold.Measurement[struct{}]
	env         *framework.Env
	view        framework.View[string]
	query       framework.Query
	// onChange, if set, is called first with each change.
	onChange func(fold.Change[string])

	source   *fold.Source
	state    map[string]string
	seen     []fold.Change[string]
	requests []framework.WatchRequest
}

// observe returns an observer that is not yet started.
func observe(env *framework.Env, view framework.View[string], query framework.Query) *observer {
	o := &observer{env: env, view: view, query: query}
	o.measurement = fold.New("Observer", struct{}{}, o)
	return o
}

func (o *observer) Attach(sources *fold.Sources, _ struct{}) error {
	o.state = map[string]string{}
	o.source = fold.Watch(sources, o.view, o.query, func(c fold.Change[string]) {
		if o.onChange != nil {
			o.onChange(c)
		}
		o.seen = append(o.seen, c)
		if c.New == nil {
			delete(o.state, c.Old.Name)
		} else {
			o.state[c.New.Name] = c.New.Value
		}
	})
	o.source.OnRequest(func(request framework.WatchRequest) { o.requests = append(o.requests, request) })
	return nil
}

func (o *observer) Write(*fold.Sheet, struct{}) {}

func (o *observer) start(ctx context.Context) error { return o.measurement.Start(ctx, o.env) }

// watch returns a started observer of the rig's ConfigMaps.
func (r *rig) watch() *observer {
	r.Helper()
	o := observe(r.env, values, r.query())
	r.must(o.start(r.ctx))
	return o
}

// peek runs read among the handlers of a started observer.
func (o *observer) peek(read func()) {
	if err := fold.Peek(o.measurement, read); err != nil {
		panic(err)
	}
}

// catchUp returns nil once the observer has seen the objects as they are.
func (o *observer) catchUp(ctx context.Context) error {
	return fold.Confirm(ctx, o.measurement, func() {})
}

// proveHistory is catchUp, and also proves that no object came and went unseen.
func (o *observer) proveHistory(ctx context.Context) error {
	return o.wait(ctx, fold.Wait{Done: func() bool { return true }, Prove: true})
}

// await returns nil once done holds. It makes no catch-up before that, so only the watch itself can end the wait.
func (o *observer) await(ctx context.Context, done func() bool) error {
	return o.wait(ctx, fold.Wait{Done: done, Timeout: time.Hour})
}

func (o *observer) wait(ctx context.Context, wait fold.Wait) error {
	return fold.Act(ctx, o.measurement, func() (fold.Wait, error) { return wait, nil })
}

// changes spells the changes after the initial state, such as "+a=1", "a=2" and "-a".
func (o *observer) changes() (changes []string) {
	o.peek(func() {
		for _, c := range o.seen {
			switch {
			case c.Initial:
			case c.New == nil:
				changes = append(changes, "-"+c.Old.Name)
			case c.Old == nil:
				changes = append(changes, "+"+c.New.Name+"="+c.New.Value)
			default:
				changes = append(changes, c.New.Name+"="+c.New.Value)
			}
		}
	})
	return changes
}

func (o *observer) last() (change fold.Change[string]) {
	o.peek(func() { change = o.seen[len(o.seen)-1] })
	return change
}

// health is the state of a watch. Spells are those of its whole environment, an open one included.
// They leave out the times when this process got no CPU, which a busy machine adds whatever the watch does.
type health struct {
	Synced, Served, Behind bool
	Spells                 []reports.BlindSpell
}

func (o *observer) health() (h health) {
	o.peek(func() {
		h.Synced, h.Served = o.source.Synced(), o.source.Served()
		_, h.Behind = o.source.Behind()
	})
	h.Spells = slices.DeleteFunc(o.env.Trust().BlindSpells, func(s reports.BlindSpell) bool { return s.Cause == "starvation" })
	return h
}
