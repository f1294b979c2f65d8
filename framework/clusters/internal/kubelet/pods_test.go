package kubelet

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	goruntime "runtime"
	"slices"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/protofield"
)

func encode(t testing.TB, message interface{ Marshal() ([]byte, error) }) []byte {
	encoded, err := message.Marshal()
	if err != nil {
		t.Error(err)
	}
	return encoded
}

func boundPod(name, uid string) *corev1.Pod {
	pod := newLife(Timing{}).pod
	pod.Namespace, pod.Name, pod.UID, pod.Spec.NodeName = "ns", name, types.UID(uid), "node"
	return pod
}

func podsServedBy(t *testing.T, handler http.HandlerFunc) *pods {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := kube.New(&rest.Config{Host: server.URL}, kube.Options{Traffic: kube.Watches})
	if err != nil {
		t.Fatal(err)
	}
	p := newPods(client, Timing{}, nil)
	t.Cleanup(p.queue.ShutDown)
	p.setMachine("node", &machine{})
	return p
}

func TestAnUpdateKeepsTheFieldsOfANewerServer(t *testing.T) {
	g := NewWithT(t)
	pod := boundPod("a", "1")
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "somebody"}}
	newer := func(message []byte, text string) []byte { return protofield.AppendBytes(message, 999, []byte(text)) }
	stored := protofield.AppendBytes(nil, podMetadata, newer(encode(t, &pod.ObjectMeta), "newer metadata"))
	stored = protofield.AppendBytes(stored, 2, newer(encode(t, &pod.Spec), "newer spec"))
	stored = protofield.AppendBytes(stored, podStatus, newer(encode(t, &pod.Status), "newer status"))
	status := decide(pod, newLife(Timing{}).situation).status

	body, err := statusUpdate(stored, encode(t, &pod.Status), encode(t, status))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(string(body)).To(And(ContainSubstring("newer metadata"), ContainSubstring("newer spec"), ContainSubstring("newer status")))
	var sent corev1.Pod
	g.Expect(kube.Decode(body, &sent)).To(Succeed())
	g.Expect(sent.ManagedFields).To(BeEmpty())
	g.Expect(encode(t, &sent.Status)).To(Equal(encode(t, status)))
}

func TestEachWriteNamesItsPodAndNoneIsRepeated(t *testing.T) {
	g := NewWithT(t)
	requests := make(chan string, 10)
	p := podsServedBy(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the comparison
		requests <- fmt.Sprint(r.Method, " ", bytes.Contains(body, []byte("the-uid")))
	})
	pod := boundPod("a", "the-uid")
	deleted(30)(pod)
	for range 2 { // the second event stands for the echo of the status update
		p.put(pod, encode(t, pod))
		g.Expect(p.sync(t.Context(), keyOf(pod))).To(Succeed())
	}
	g.Expect(requests).To(HaveLen(2))
	g.Expect([]string{<-requests, <-requests}).To(Equal([]string{"PUT true", "DELETE true"}))

	successor := boundPod("a", "another")
	p.put(successor, encode(t, successor))
	g.Expect(p.sync(t.Context(), keyOf(pod))).To(Succeed())
	g.Expect(requests).To(Receive(Equal("PUT false")))
	g.Expect(p.records[keyOf(pod)].latest).To(BeNil(), "a pod at rest is not kept")
}

func TestAListAfterAnOutageForgetsThePodsThatWent(t *testing.T) {
	g := NewWithT(t)
	at := func(name, uid, address string) corev1.Pod {
		pod := boundPod(name, uid)
		pod.Status.PodIP = address
		return *pod
	}
	pages := []corev1.PodList{
		{ListMeta: metav1.ListMeta{ResourceVersion: "1"}, Items: []corev1.Pod{at("gone", "1", "10.0.0.1"), at("replaced", "2", "10.0.0.2")}},
		{ListMeta: metav1.ListMeta{Continue: "more"}, Items: []corev1.Pod{at("replaced", "3", "10.0.0.3")}},
		{ListMeta: metav1.ListMeta{ResourceVersion: "2"}, Items: []corev1.Pod{at("new", "4", "10.0.0.4")}},
	}
	var requests, lists atomic.Int32
	caughtUp := make(chan struct{})
	p := podsServedBy(t, func(w http.ResponseWriter, r *http.Request) {
		switch version := r.FormValue("resourceVersion"); {
		case requests.Add(1) == 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		case version == "1":
			expired := encode(t, &metav1.WatchEvent{Type: "ERROR"})
			_, _ = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(expired))), expired...))
		case version == "2":
			close(caughtUp)
			<-r.Context().Done()
		default:
			_, _ = w.Write(append([]byte(magic), encode(t, &runtime.Unknown{Raw: encode(t, &pages[lists.Add(1)-1])})...))
		}
	})
	p.watch(t.Context())
	<-caughtUp
	g.Expect(p.known()).To(ConsistOf(HaveField("Name", "replaced"), HaveField("Name", "new")))
	g.Expect(p.addresses.holders).To(Equal(map[netip.Addr]int{netip.MustParseAddr("10.0.0.3"): 1, netip.MustParseAddr("10.0.0.4"): 1}))
}

func TestAddressesAreUniqueAndAreFreed(t *testing.T) {
	a, nodeRange := newAddresses(), netip.MustParsePrefix("10.1.0.0/30")
	held := make([]netip.Addr, 3)
	for i := range held {
		a.move(&held[i], a.next(nodeRange))
	}
	got := slices.Clone(held)
	a.move(&held[0], netip.Addr{})
	a.move(&held[2], netip.Addr{})
	got = append(got, a.next(nodeRange), a.next(netip.Prefix{}))
	if want := "[10.1.0.1 10.1.0.2 10.128.0.1 10.1.0.1 10.128.0.2]"; fmt.Sprint(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// BenchmarkFullCluster reports the memory that is kept for a pod at rest, with 150,000 of them on 5,000 nodes.
func BenchmarkFullCluster(b *testing.B) {
	const count = 150000
	for b.Loop() {
		before := liveHeap()
		p := newPods(nil, Timing{}, nil)
		for i := range count {
			pod := boundPod(fmt.Sprint("deployment-5d8f7b6c9-", i), fmt.Sprintf("%036d", i))
			pod.Spec.NodeName, pod.Status.PodIP = fmt.Sprint("node-", i%5000), p.addresses.next(netip.Prefix{}).String()
			p.put(pod, nil)
			key, _ := p.queue.Get()
			p.served(key)
			p.queue.Done(key)
		}
		b.ReportMetric(float64(liveHeap()-before)/count, "bytes/pod")
		p.queue.ShutDown()
	}
}

func liveHeap() uint64 {
	goruntime.GC()
	var stats goruntime.MemStats
	goruntime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
