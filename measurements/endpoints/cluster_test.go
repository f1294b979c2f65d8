//nolint:staticcheck // Endpoints are deprecated, and what is being tested.
package endpoints

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	typedrbacv1 "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/local"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
)

// breakable is a second cluster, for faults. It outlives a test, so that -count does not start one for each round.
var breakable clusters.Cluster

func TestMain(m *testing.M) {
	testcluster.Main(m)
	if breakable != nil {
		if err := breakable.Close(context.Background()); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// longGrace is for healthy twins, which a busy machine must not fail. Nothing waits for it.
const longGrace = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantCaught checks the violations that are certain. With a short grace, a busy machine may leave the counts open-ended.
func wantCaught(t *testing.T, r reports.Result, want [3]int) {
	t.Helper()
	wantVerdict(t, r, reports.Fail, "")
	for i, n := range want {
		if low, _ := metricOf(t, r, kind(i+1).String()).Bounds(); low != float64(n) {
			t.Errorf("%s is %v, want %d: %+v", kind(i+1), low, n, r.Checks)
		}
	}
}

// site is a namespace of a real cluster.
type site struct {
	*testing.T
	core      typedcorev1.CoreV1Interface
	namespace string
}

func newSite(t *testing.T, cluster clusters.Cluster, namespace string) site {
	config := cluster.Config()
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	return site{t, typedcorev1.NewForConfigOrDie(config), namespace}
}

func newEnv(t *testing.T, config *rest.Config, options framework.EnvOptions) *framework.Env {
	env, err := framework.NewEnv(config, options)
	must(t, err)
	t.Cleanup(env.Close)
	return env
}

func (s site) start(env *framework.Env, config Config) *Measurement {
	config.Namespace = s.namespace
	m := New(config)
	must(s.T, m.Start(s.Context(), env))
	return m
}

func (s site) gather(m *Measurement) reports.Result {
	r, err := m.Gather(s.Context())
	must(s.T, err)
	return r
}

func (s site) awaitConsistent(m *Measurement) {
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Minute)
	defer cancel()
	if status, err := m.WaitUntilConsistent(ctx); err != nil {
		s.Fatalf("%v: %v", err, status)
	}
}

func (s site) addService(edits ...func(*corev1.Service)) {
	service := webService(edits...)
	service.Namespace = s.namespace
	_, err := s.core.Services(s.namespace).Create(s.Context(), service, metav1.CreateOptions{})
	must(s.T, err)
}

// addPod returns once the pod is ready.
func (s site) addPod(n int, edits ...func(*corev1.Pod)) {
	pod := webPod(n, servingOn(8080))
	pod.Namespace, pod.UID, pod.Spec.NodeName, pod.Status = s.namespace, "", "node-0", corev1.PodStatus{}
	with(pod, edits...)
	pod.Spec.Containers[0].Name, pod.Spec.Containers[0].Image = "c", "pause"
	_, err := s.core.Pods(s.namespace).Create(s.Context(), pod, metav1.CreateOptions{})
	must(s.T, err)
	testcluster.Eventually(s, func() error {
		got, err := s.core.Pods(s.namespace).Get(s.Context(), pod.Name, metav1.GetOptions{})
		if err == nil && got.Status.PodIP == "" && pod.Annotations == nil {
			err = errors.New("no IP")
		}
		return err
	})
}

func (s site) deletePod(n int, graceSeconds int64) {
	must(s.T, s.core.Pods(s.namespace).Delete(s.Context(), targetOf(n).Name, metav1.DeleteOptions{GracePeriodSeconds: &graceSeconds}))
}

func (s site) putEndpoints(objects ...*corev1.Endpoints) {
	for _, e := range objects {
		_, err := s.core.Endpoints(s.namespace).Get(s.Context(), e.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			// The controller deletes Endpoints that have no Service.
			s.addService(func(service *corev1.Service) { service.Name, service.Spec.Selector = e.Name, nil })
		}
		_, err = s.core.Endpoints(s.namespace).Update(s.Context(), in(s.namespace, e), metav1.UpdateOptions{}) // which also creates
		must(s.T, err)
	}
}

// The rules must be those of the real controllers, for every shape of Service and pod.
func TestRealControllersAreConsistent(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	s := newSite(t, cluster, testcluster.Namespace(t, cluster))
	m := s.start(newEnv(t, cluster.Config(), framework.EnvOptions{}), Config{Grace: longGrace})
	for name, edit := range map[string]func(*corev1.Service){
		"plain": nil, "named": namedPort, "eager": publishNotReady,
		"headless": func(s *corev1.Service) { s.Spec.Ports, s.Spec.ClusterIP = nil, corev1.ClusterIPNone },
		"dual": func(s *corev1.Service) {
			s.Spec.ClusterIP, s.Spec.IPFamilies, s.Spec.IPFamilyPolicy = corev1.ClusterIPNone, nil, ptr.To(corev1.IPFamilyPolicyPreferDualStack)
		},
		"two-ports": func(s *corev1.Service) {
			namedPort(s)
			s.Spec.Ports = append(s.Spec.Ports, corev1.ServicePort{Name: "dns", Port: 53, Protocol: corev1.ProtocolUDP, AppProtocol: ptr.To("dns")})
		},
	} {
		s.addService(edit, func(s *corev1.Service) { s.Name = name })
	}
	s.addPod(1)
	s.addPod(2, servingOn(9090), func(p *corev1.Pod) { p.Spec.Hostname, p.Spec.Subdomain = "h", "headless" })
	s.addPod(3, func(p *corev1.Pod) { p.Spec.Containers[0].Ports = nil })
	for n, status := range map[int]string{
		4: `"phase":"Running","conditions":[{"type":"Ready","status":"False"}]`,
		5: `"phase":"Failed"`,
		6: `"phase":"Running","conditions":[{"type":"Ready","status":"True"}]`,
	} {
		s.addPod(n, func(p *corev1.Pod) {
			p.Annotations, p.Finalizers = map[string]string{testcluster.ManualStatus: "true"}, []string{"plimsoll.dev/test"}
		})
		patch := fmt.Sprintf(`{"status":{%s,"podIP":"10.9.9.%d","podIPs":[{"ip":"10.9.9.%[2]d"},{"ip":"fd00::%[2]d"}]}}`, status, n)
		_, err := s.core.Pods(s.namespace).Patch(t.Context(), targetOf(n).Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
		must(t, err)
	}
	s.awaitConsistent(m)
	s.deletePod(6, 3600)
	s.deletePod(1, 0)
	s.awaitConsistent(m)

	r := s.gather(m)
	wantCounts(t, r, [3]int{})
	wantValue(t, r, "compared", 6)
	if added, removed := metricOf(t, r, "lag_add.p99").Samples, metricOf(t, r, "lag_remove.p99").Samples; added == 0 || removed == 0 {
		t.Errorf("%d additions and %d removals were timed", added, removed)
	}
}

func TestRealRightsInOneNamespaceSuffice(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	s, config := newSite(t, cluster, testcluster.Namespace(t, cluster)), cluster.Config()
	config.Impersonate.UserName = s.namespace
	if err := New(Config{Namespace: s.namespace}).Start(t.Context(), newEnv(t, config, framework.EnvOptions{})); !apierrors.IsForbidden(err) {
		t.Fatalf("with no rights: %v", err)
	}
	_, err := typedrbacv1.NewForConfigOrDie(cluster.Config()).RoleBindings(s.namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "reader"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: s.namespace}},
	}, metav1.CreateOptions{})
	must(t, err)
	s.addService()
	s.addPod(1)
	m := New(Config{Namespace: s.namespace, Grace: longGrace})
	testcluster.Eventually(t, func() error { return m.Start(t.Context(), newEnv(t, config, framework.EnvOptions{})) })
	r := s.gather(m)
	if wantCounts(t, r, [3]int{}); len(r.Notes) != 1 {
		t.Errorf("no note about the nodes: %q", r.Notes)
	}
}

func TestRealFaults(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	if breakable == nil {
		created, err := local.Create(context.Background(), clusters.Spec{Nodes: 1, KubernetesVersion: os.Getenv("PLIMSOLL_TEST_KUBERNETES")}, clusters.Options{})
		must(t, err)
		breakable = created
	}
	cluster := breakable
	components := cluster.(clusters.ComponentStopper)

	t.Run("two clusters", func(t *testing.T) {
		tenantCluster := testcluster.Shared(t)
		tenant := newSite(t, tenantCluster, testcluster.Namespace(t, tenantCluster))
		host := newSite(t, cluster, "a-"+tenant.namespace)
		_, err := host.core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: host.namespace}}, metav1.CreateOptions{})
		must(t, err)
		env := newEnv(t, tenantCluster.Config(), framework.EnvOptions{Name: "a"})
		newEnv(t, cluster.Config(), framework.EnvOptions{Name: "host", Beside: env})
		tenant.putEndpoints(legacyOf("lost", 1), legacyOf("differing", 2), legacyOf("reordered", 3, 4))
		host.putEndpoints(legacyOf("differing", 9), legacyOf("reordered", 4, 3))

		config := Config{Against: "host", NamespaceMapping: "virtualcluster", Grace: 200 * time.Millisecond}
		wantCaught(t, tenant.gather(tenant.start(env, config)), [3]int{1, 0, 1})
		requeued := func() (names []string) {
			list, err := tenant.core.Endpoints(tenant.namespace).List(t.Context(), metav1.ListOptions{})
			must(t, err)
			for _, e := range list.Items {
				if e.Annotations[requeueAnnotation] != "" {
					names = append(names, e.Name)
				}
			}
			return names
		}
		if names := requeued(); names != nil {
			t.Errorf("touched %q with no remedy", names)
		}

		config.Remedy = remedyRequeue
		m := tenant.start(env, config)
		testcluster.Eventually(t, func() error {
			if names := fmt.Sprint(requeued()); names != "[differing lost]" {
				return errors.New(names)
			}
			return nil
		})
		testcluster.Eventually(t, func() error { // a remedy is counted when its answer has come
			if r := tenant.gather(m); metricOf(t, r, "remedies").Value < 2 || r.Verdict != reports.Fail {
				return fmt.Errorf("got %+v", r)
			}
			return nil
		})
		host.putEndpoints(legacyOf("lost", 1), legacyOf("differing", 2))
		config.Grace = longGrace
		wantCounts(t, tenant.gather(tenant.start(env, config)), [3]int{})
	})

	s := newSite(t, cluster, testcluster.Namespace(t, cluster))
	env := newEnv(t, cluster.Config(), framework.EnvOptions{})
	s.addService()
	for n := range 4 {
		s.addPod(n)
	}
	healthy := s.start(env, Config{Grace: longGrace})
	s.deletePod(3, 0)
	s.awaitConsistent(healthy)

	t.Run("controller manager stopped", func(t *testing.T) {
		s := newSite(t, cluster, s.namespace)
		wantCounts(t, s.gather(healthy), [3]int{})
		m := s.start(env, Config{Grace: 300 * time.Millisecond})
		must(t, components.StopComponent(t.Context(), clusters.ControllerManager))
		s.deletePod(1, 0)
		s.deletePod(2, 0)
		r := s.gather(m)
		wantCaught(t, r, [3]int{0, 2, 0})
		wantVerdict(t, r, reports.Fail, "/web: web-")

		must(t, components.StartComponent(t.Context(), clusters.ControllerManager))
		s.awaitConsistent(m)
		r = s.gather(m)
		wantCaught(t, r, [3]int{0, 2, 0})
		if heal := metricOf(t, r, "heal.max"); heal.Value < 0.3 || heal.Samples != 2 || !r.Violations[0].Healed {
			t.Errorf("got %+v and %+v", heal, r.Violations)
		}
	})

	t.Run("changes during a blind spell", func(t *testing.T) {
		s := newSite(t, cluster, s.namespace)
		proxy := faultproxy.New(t, cluster.Config())
		m := s.start(newEnv(t, proxy.Config(), framework.EnvOptions{}), Config{Grace: 300 * time.Millisecond})
		proxy.StallWatches()
		s.addPod(7)
		s.awaitConsistent(healthy)
		time.Sleep(time.Second)
		wantVerdict(t, s.gather(m), reports.Inconclusive, "")
	})

	t.Run("API server outage", func(t *testing.T) {
		s := newSite(t, cluster, s.namespace)
		env := newEnv(t, cluster.Config(), framework.EnvOptions{})
		m := s.start(env, Config{Grace: 300 * time.Millisecond})
		must(t, components.StopComponent(t.Context(), clusters.APIServer))
		time.Sleep(500 * time.Millisecond)
		must(t, components.StartComponent(t.Context(), clusters.APIServer))
		r, want := s.gather(m), reports.Pass
		for _, episode := range env.Trust().BlindSpells {
			if episode.Lossy {
				want = reports.Inconclusive
			}
		}
		wantVerdict(t, r, want, "")
	})
}
