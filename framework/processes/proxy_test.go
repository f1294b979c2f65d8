package processes_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	authenticationv1client "k8s.io/client-go/kubernetes/typed/authentication/v1"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacv1client "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func (r *rig) configMaps(config *rest.Config) corev1client.ConfigMapInterface {
	return corev1client.NewForConfigOrDie(config).ConfigMaps(r.namespace)
}

func create(ctx context.Context, client corev1client.ConfigMapInterface, name string) error {
	_, err := client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"test": "yes"}}}, metav1.CreateOptions{})
	return err
}

func ours() metav1.ListOptions { return metav1.ListOptions{LabelSelector: "test"} }

func TestEveryCallIsCountedAndStrangersAreRefused(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t), t.Context()
	r.start(toySpec())
	config := r.config(0)
	client, core := r.configMaps(config), corev1client.NewForConfigOrDie(config)
	events, err := client.Watch(ctx, ours())
	r.check(err)
	defer events.Stop()
	r.check(create(ctx, client, "a"))
	if event := <-events.ResultChan(); event.Type != watch.Added { // the watch is still open, so nothing held it back
		t.Errorf("the event is %v", event)
	}
	r.wants(create(ctx, client, "a"), "already exists")
	_, _ = client.List(ctx, ours())
	_, _ = client.Get(ctx, "b", metav1.GetOptions{})
	r.check(client.DeleteCollection(ctx, metav1.DeleteOptions{}, ours()))
	for _, path := range []string{"/apis/apps/v1", "/livez", "/api/v1/namespaces/default/status", "/apis/apps/v1/namespaces/default/deployments/a/scale"} {
		core.RESTClient().Get().AbsPath(path).Do(ctx)
	}

	for _, token := range []string{"", "guess", r.Token()} {
		config.BearerToken = token
		if err := create(ctx, r.configMaps(config), "c"); !apierrors.IsUnauthorized(err) {
			t.Errorf("with the token %q: %v", token, err)
		}
	}
	var got []string
	calls, bytes := r.Calls("toy")
	for call, count := range calls {
		got = append(got, fmt.Sprintf("{%s %s %d} %d", call.Verb, call.Resource, call.Code, count))
	}
	slices.Sort(got)
	want := []string{
		"{create configmaps 201} 1", "{create configmaps 409} 1", "{deletecollection configmaps 200} 1", "{get configmaps 404} 1",
		"{get deployments/scale 404} 1", "{get discovery 200} 1", "{get namespaces/status 200} 1", "{get other 200} 1",
		"{list configmaps 200} 1", "{watch configmaps 200} 1",
	}
	if diff := cmp.Diff(want, got); diff != "" || bytes < 1000 {
		t.Errorf("%d bytes; %s", bytes, diff)
	}
}

func TestAServiceAccountHasItsOwnRightsOnly(t *testing.T) {
	t.Parallel()
	r, spec, ctx := newRig(t), toySpec(), t.Context()
	spec.ServiceAccount = r.namespace + "/default"
	r.start(spec)
	client := r.configMaps(r.config(0))
	r.wants(create(ctx, client, "a"), `User "system:serviceaccount:`+r.namespace+`:default" cannot create`)
	_, err := rbacv1client.NewForConfigOrDie(r.cluster.Config()).RoleBindings(r.namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "admin"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "default"}},
	}, metav1.CreateOptions{})
	r.check(err)
	testcluster.Eventually(t, func() error { return create(ctx, client, "a") })
}

func TestTheTokenOpensOnlyTheProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(toySpec())
	accepts := func(config *rest.Config, token string) bool {
		review, err := authenticationv1client.NewForConfigOrDie(config).TokenReviews().Create(t.Context(),
			&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
		r.check(err)
		return review.Status.Authenticated
	}
	if own, other, cluster := accepts(r.config(0), r.Token()), accepts(r.config(0), "other"), accepts(r.cluster.Config(), r.Token()); !own || other || cluster {
		t.Errorf("the process takes it: %t, and another: %t; the cluster takes it: %t", own, other, cluster)
	}
}

func TestTrafficFaults(t *testing.T) {
	t.Parallel()
	r, spec, ctx := newRig(t), toySpec(), t.Context()
	spec.Replicas = 2
	p := r.start(spec)
	hit, spared := r.configMaps(r.config(0)), r.configMaps(r.config(1))

	undo := p.Disturb(processes.Traffic{FailRate: 0.5, Code: 409}).Undo
	var failed int
	for range 100 {
		if _, err := hit.List(ctx, ours()); apierrors.IsConflict(err) {
			failed++
		}
	}
	if calls, _ := r.Calls("toy"); failed < 30 || failed > 70 || calls[processes.Call{Verb: "list", Resource: "configmaps", Code: 409}] != int64(failed) {
		t.Errorf("%d of 100 failed, and the counts are %v", failed, calls)
	}
	undo()

	events, err := hit.Watch(ctx, ours())
	r.check(err)
	defer events.Stop()
	undo = p.Disturb(processes.Traffic{Replicas: []int{0}, Delay: time.Hour, WatchDelay: time.Hour}).Undo
	done := make(chan error, 1)
	go func() { done <- create(ctx, hit, "held") }()
	r.check(create(ctx, spared, "first"))
	r.check(create(ctx, spared, "second"))
	select {
	case event := <-events.ResultChan():
		t.Fatalf("an event came early: %v", event)
	case err := <-done:
		t.Fatalf("an answer came early: %v", err)
	case <-time.After(200 * time.Millisecond):
	}
	undo()
	r.check(<-done)
	for _, want := range []string{"first", "second", "held"} {
		if got := (<-events.ResultChan()).Object.(*corev1.ConfigMap).Name; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	fresh, err := hit.Watch(ctx, metav1.ListOptions{LabelSelector: "none"})
	r.check(err)
	defer p.Disturb(processes.Traffic{CutWatches: true}).Undo()
	for _, cut := range []watch.Interface{events, fresh} {
		for event := range cut.ResultChan() {
			if event.Type != watch.Error {
				t.Errorf("a cut watch gave %v", event)
			}
		}
	}
}

func TestNoWriteFollowsTheOneThatKills(t *testing.T) {
	t.Parallel()
	r, spec, ctx := newRig(t), toySpec(), t.Context()
	spec.Replicas = 2
	p := r.start(spec)
	config := r.config(1)
	p.Disturb(processes.Traffic{Match: processes.Request.DoesWork, Nth: 3, Taken: func(write processes.Request) {
		if _, err := p.Kill(write.Replica); err != nil {
			t.Error(err)
		}
	}})
	_, err := coordinationv1client.NewForConfigOrDie(config).Leases(r.namespace).Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "leader"}, Spec: coordinationv1.LeaseSpec{HolderIdentity: ptr.To("host_1234")},
	}, metav1.CreateOptions{})
	r.check(err)
	if holder, err := p.Holder(ctx, r.namespace+"/leader"); holder != 1 || err != nil {
		t.Errorf("the holder is %d, %v", holder, err)
	}

	client := r.configMaps(config)
	r.wants(create(ctx, client, "-refused"), "invalid")
	var writers sync.WaitGroup
	for i := range 20 {
		writers.Go(func() { _ = create(ctx, client, fmt.Sprint("child-", i)) })
	}
	writers.Wait()
	made, err := r.configMaps(r.cluster.Config()).List(ctx, ours())
	r.check(err)
	if runs := r.Runs("toy"); len(made.Items) != 3 || runs[0].State != processes.Ready || runs[1].State != processes.Ended {
		t.Errorf("%d writes were taken, and the runs are %+v", len(made.Items), runs)
	}
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	if holder, err := p.Holder(brief, r.namespace+"/leader"); err == nil {
		t.Errorf("replica %d is dead, and counts as the holder", holder)
	}
}

// BenchmarkProxy reads one object from a real API server, directly and through the proxy by turns.
func BenchmarkProxy(b *testing.B) {
	r := newRig(b)
	r.start(toySpec())
	clients := []corev1client.ConfigMapInterface{r.configMaps(r.cluster.Config()), r.configMaps(r.config(0))}
	r.check(create(b.Context(), clients[1], "a"))
	var took [2][]time.Duration
	for b.Loop() {
		for i, client := range clients {
			began := time.Now()
			_, err := client.Get(b.Context(), "a", metav1.GetOptions{})
			took[i] = append(took[i], time.Since(began))
			r.check(err)
		}
	}
	median := func(all []time.Duration) float64 {
		return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() * 1000
	}
	b.ReportMetric(median(took[0]), "direct-p50-ms")
	b.ReportMetric(median(took[1])-median(took[0]), "added-p50-ms")
}
