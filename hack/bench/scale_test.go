package main

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/endpoints"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/measurements/pods"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
)

const podsPerService = 15

// BenchmarkHubAtScale fills a cluster in memory under four measurements. Run it with -cpu 1 -benchtime 1x.
// Only the delivery of decoded events is timed. The memory is the live heap of the hub and the measurements.
func BenchmarkHubAtScale(b *testing.B) {
	for _, services := range []int{1000, 10000} {
		b.Run(fmt.Sprint(services*podsPerService, "pods"), func(b *testing.B) {
			for range b.N {
				fill(b, services/2, services)
			}
		})
	}
}

// BenchmarkMillionPods follows 100,000 Deployments of ten pods. Run it with -benchtime 1x.
func BenchmarkMillionPods(b *testing.B) {
	const deployments, size = 100_000, 10
	for range b.N {
		f := &feeder{cluster: frameworktest.New(b)}
		before := liveHeap()
		rollouts, startups := replicas.New(replicas.Config{Kind: "Deployment"}), pods.NewStartupLatency(pods.StartupConfig{})
		f.cluster.Start(rollouts)
		f.cluster.Start(startups)
		for i := range deployments {
			f.rollOut(i, size, 5000)
			f.cluster.Advance(time.Millisecond)
		}
		f.finish(b, before, rollouts, startups)
		if p99, _ := f.cluster.Gather(startups).Metric("startup.p99"); p99.Samples != deployments*size {
			b.Fatalf("%d pods were timed", p99.Samples)
		}
	}
}

type feeder struct {
	cluster *frameworktest.Cluster
	events  int
	spent   time.Duration
}

func (f *feeder) send(objects ...frameworktest.Object) {
	deliver := f.cluster.Prepare(objects...)
	started := time.Now()
	deliver()
	f.spent += time.Since(started)
	f.events += len(objects)
	f.cluster.Forget()
}

func fill(b *testing.B, nodes, services int) {
	f := &feeder{cluster: frameworktest.New(b)}
	before := liveHeap()
	measurements := []framework.Measurement{
		replicas.New(replicas.Config{Kind: "Deployment"}),
		pods.NewStartupLatency(pods.StartupConfig{}),
		endpoints.New(endpoints.Config{}),
		leases.New(leases.Config{Namespace: corev1.NamespaceNodeLease}),
	}
	for _, m := range measurements {
		f.cluster.Start(m)
	}
	for i := range nodes {
		name := fmt.Sprint("node-", i)
		f.send(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid(name)}}, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: ptr.To(int32(3600)), RenewTime: ptr.To(metav1.NewMicroTime(f.cluster.Now()))},
		})
	}
	for i := range services {
		f.rollOut(i, podsPerService, nodes)
		f.cluster.Advance(10 * time.Millisecond)
	}
	f.finish(b, before, measurements...)
}

func (f *feeder) finish(b *testing.B, before int64, measurements ...framework.Measurement) {
	for _, m := range measurements {
		if result := f.cluster.Gather(m); result.Verdict != reports.Pass {
			b.Fatalf("%s: %s: %s", result.Method, result.Verdict, result.Reason)
		}
	}
	b.ReportMetric(float64(liveHeap()-before)/(1<<20), "MiB")
	b.ReportMetric(float64(f.events)/f.spent.Seconds(), "events/s")
	b.ReportMetric(f.spent.Seconds(), "s-handling")
	b.ReportMetric(0, "ns/op")
	runtime.KeepAlive(measurements)
}

// rollOut sends what a Deployment and its Service cause: each pod is created, bound and made Ready.
func (f *feeder) rollOut(i, size, nodes int) {
	namespace, name := fmt.Sprint("team-", i%100), fmt.Sprint("app-", i)
	service := &corev1.Service{ObjectMeta: testobjects.Meta(namespace, name), Spec: corev1.ServiceSpec{
		Selector: map[string]string{"app": name}, ClusterIP: "10.96.0.1", IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
		Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080), Protocol: corev1.ProtocolTCP}},
	}}
	deployment := testobjects.Deployment(namespace, name, int32(size))
	deployment.UID = uid(name)
	f.send(service, deployment)
	set, members := testobjects.Revision(deployment, "5d9c7f8b6")
	f.send(set)

	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name + "-x7k2p", Labels: map[string]string{discoveryv1.LabelServiceName: name}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Name: ptr.To(""), Port: ptr.To(int32(8080)), Protocol: ptr.To(corev1.ProtocolTCP)}},
	}
	subset := corev1.EndpointSubset{Ports: []corev1.EndpointPort{{Port: 8080, Protocol: corev1.ProtocolTCP}}} //nolint:staticcheck // still maintained, and still compared
	var created, bound, ready []frameworktest.Object
	for j, pod := range members {
		n := i*size + j
		ip := fmt.Sprintf("10.%d.%d.%d", 128+n>>16, n>>8&255, n&255)
		pod.UID, pod.Spec.NodeName = uid(pod.Name), fmt.Sprint("node-", n%nodes)
		pod.Status.PodIP, pod.Status.PodIPs = ip, []corev1.PodIP{{IP: ip}}
		scheduled := pod.DeepCopy()
		scheduled.Status = corev1.PodStatus{Phase: corev1.PodPending}
		pending := scheduled.DeepCopy()
		pending.Spec.NodeName = ""
		created, bound, ready = append(created, pending), append(bound, scheduled), append(ready, pod)

		target := &corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: pod.Name, UID: pod.UID}
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{ip}, NodeName: &pod.Spec.NodeName, TargetRef: target})
		subset.Addresses = append(subset.Addresses, corev1.EndpointAddress{IP: ip, NodeName: &pod.Spec.NodeName, TargetRef: target})
	}
	f.send(created...)
	f.send(bound...)
	f.send(ready...)
	f.send(slice, &corev1.Endpoints{ObjectMeta: service.ObjectMeta, Subsets: []corev1.EndpointSubset{subset}}, testobjects.Complete(deployment)) //nolint:staticcheck // as above
}

// uid is as long as a real one.
func uid(name string) types.UID { return types.UID(fmt.Sprintf("%036s", name)) }

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
