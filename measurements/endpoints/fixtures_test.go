//nolint:staticcheck // Endpoints are deprecated, and what is being tested.
package endpoints

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/reports"
)

const grace = 5 * time.Second

func meta(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "shop", Name: name} }

func with[T any](object *T, edits ...func(*T)) *T {
	for _, edit := range edits {
		if edit != nil {
			edit(object)
		}
	}
	return object
}

func theNode() *corev1.Node { return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node"}} }

func webService(edits ...func(*corev1.Service)) *corev1.Service {
	return with(&corev1.Service{ObjectMeta: meta("web"), Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": "web"}, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
		Ports: []corev1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080), Protocol: corev1.ProtocolTCP}},
	}}, edits...)
}

func ipOf(n int) string {
	return netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}).String()
}

func targetOf(n int) *corev1.ObjectReference {
	return &corev1.ObjectReference{Kind: "Pod", Namespace: "shop", Name: fmt.Sprint("web-", n), UID: types.UID(fmt.Sprint("pod-", n))}
}

func webPod(n int, edits ...func(*corev1.Pod)) *corev1.Pod {
	return with(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: targetOf(n).Name, UID: targetOf(n).UID, Labels: map[string]string{"app": "web", "tier": "front"}},
		Spec:       corev1.PodSpec{NodeName: "node"},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIPs: []corev1.PodIP{{IP: ipOf(n)}},
			Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		},
	}, edits...)
}

func unready(p *corev1.Pod)  { p.Status.Conditions[0].Status = corev1.ConditionFalse }
func deleting(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{Time: time.Unix(1, 0)} }

// row is the endpoint of a ready webPod. Its conditions are left to their defaults.
func row(n int, edits ...func(*discoveryv1.Endpoint)) discoveryv1.Endpoint {
	return *with(&discoveryv1.Endpoint{Addresses: []string{ipOf(n)}, NodeName: ptr.To("node"), TargetRef: targetOf(n)}, edits...)
}

func state(isReady, isServing, isTerminating bool) func(*discoveryv1.Endpoint) {
	return func(e *discoveryv1.Endpoint) {
		e.Conditions = discoveryv1.EndpointConditions{Ready: &isReady, Serving: &isServing, Terminating: &isTerminating}
	}
}

func webSlice(name string, rows ...discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
	s := &discoveryv1.EndpointSlice{
		ObjectMeta: meta(name), AddressType: discoveryv1.AddressTypeIPv4, Endpoints: rows,
		Ports: []discoveryv1.EndpointPort{{Name: ptr.To("http"), Port: ptr.To(int32(8080))}},
	}
	s.Labels = map[string]string{discoveryv1.LabelServiceName: "web", discoveryv1.LabelManagedBy: "endpointslice-controller.k8s.io"}
	return s
}

func addresses(pods ...int) (all []corev1.EndpointAddress) {
	for _, n := range pods {
		all = append(all, corev1.EndpointAddress{IP: ipOf(n), NodeName: ptr.To("node"), TargetRef: targetOf(n)})
	}
	return all
}

func legacyOf(name string, pods ...int) *corev1.Endpoints {
	e := &corev1.Endpoints{ObjectMeta: meta(name)}
	if len(pods) > 0 {
		e.Subsets = []corev1.EndpointSubset{{Addresses: addresses(pods...), Ports: []corev1.EndpointPort{{Name: "http", Port: 8080}}}}
	}
	return e
}

func notReady(e *corev1.Endpoints) {
	e.Subsets[0].Addresses, e.Subsets[0].NotReadyAddresses = nil, e.Subsets[0].Addresses
}

// published is what the controllers write for those ready pods.
func published(pods ...int) []frameworktest.Object {
	var rows []discoveryv1.Endpoint
	for _, n := range pods {
		rows = append(rows, row(n))
	}
	return []frameworktest.Object{webSlice("a", rows...), legacyOf("web", pods...)}
}

// startWith starts on a cluster that has the node and those objects.
func startWith(t testing.TB, config Config, objects ...frameworktest.Object) (*frameworktest.Cluster, *Measurement) {
	t.Helper()
	c := frameworktest.New(t)
	c.Apply(append(objects, theNode())...)
	config.Grace = grace
	m := New(config)
	c.Start(m)
	return c, m
}

// startSettled starts on the Service with pod 1 published.
func startSettled(t testing.TB) (*frameworktest.Cluster, *Measurement) {
	t.Helper()
	return startWith(t, Config{}, append(published(1), webService(), webPod(1))...)
}

func metricOf(t testing.TB, r reports.Result, id string) reports.Metric {
	t.Helper()
	m, ok := r.Metric(id)
	if !ok {
		t.Fatalf("no metric %s in %+v", id, r)
	}
	return m
}

func wantRange(t testing.TB, r reports.Result, id string, low, high float64) {
	t.Helper()
	if l, h := metricOf(t, r, id).Bounds(); math.Abs(l-low) > 0.01 || h != high && math.Abs(h-high) > 0.01 {
		t.Errorf("%s is %v to %v, want %v to %v", id, l, h, low, high)
	}
}

func wantValue(t testing.TB, r reports.Result, id string, value float64) {
	t.Helper()
	wantRange(t, r, id, value, value)
}

// wantCounts checks missing, extra and mismatched, and the verdict that follows from them.
func wantCounts(t testing.TB, r reports.Result, want [3]int) {
	t.Helper()
	verdict := reports.Pass
	for i, n := range want {
		wantValue(t, r, kind(i+1).String(), float64(n))
		if n > 0 {
			verdict = reports.Fail
		}
	}
	wantVerdict(t, r, verdict, "")
}

func wantVerdict(t testing.TB, r reports.Result, verdict reports.Verdict, reason string) {
	t.Helper()
	if r.Verdict != verdict || !strings.Contains(r.Reason, reason) {
		t.Errorf("got %s (%s), want %s (%s); violations: %+v", r.Verdict, r.Reason, verdict, reason, r.Violations)
	}
	for _, m := range r.Metrics {
		if _, declared := Methods()[0].Metric(m.Name); !declared {
			t.Errorf("metric %s is not declared", m.Name)
		}
	}
}
