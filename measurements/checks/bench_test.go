package checks

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
)

// podFrames makes watch events for pods of about 2 KB, by changing the digits in one.
type podFrames struct {
	frame              []byte
	name, uid, version []byte
	sent               int
}

func newPodFrames() *podFrames {
	pod := testobjects.Ready(testobjects.Pod("shop", "name000000000"))
	pod.UID, pod.ResourceVersion, pod.Spec.NodeName = "uid-000000000", "1000000000000", "node-1"
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet", FieldsV1: &metav1.FieldsV1{Raw: make([]byte, 1500)}}}
	for _, name := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodInitialized, corev1.ContainersReady} {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: name, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	raw, _ := pod.Marshal()
	envelope, _ := (&runtime.Unknown{Raw: raw}).Marshal()
	event, _ := (&metav1.WatchEvent{Type: "MODIFIED", Object: runtime.RawExtension{Raw: append([]byte("k8s\x00"), envelope...)}}).Marshal()
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
	digits := func(text string) []byte { return frame[bytes.Index(frame, []byte(text))+4:][:9] }
	return &podFrames{frame: frame, name: digits(pod.Name), uid: digits(string(pod.UID)), version: digits(pod.ResourceVersion)}
}

func (f *podFrames) next(pod int) []byte {
	f.sent++
	for i, version := 8, f.sent; i >= 0; i, pod, version = i-1, pod/10, version/10 {
		f.name[i], f.uid[i], f.version[i] = '0'+byte(pod%10), '0'+byte(pod%10), '0'+byte(version%10)
	}
	return f.frame
}

// BenchmarkInvariant covers all of an event's way, from the socket to the fold, and the sender too. Run it with -cpu 1.
func BenchmarkInvariant(b *testing.B) {
	for _, rule := range [][2]string{
		{"fields", `object.status.phase != "Running" || has(object.spec.nodeName)`},
		{"change", `oldObject == null || object.spec.nodeName == oldObject.spec.nodeName`},
		{"loop", `object.status.conditions.all(c, c.status == "True")`},
	} {
		for _, pods := range []int{1000, 100_000} {
			b.Run(fmt.Sprint(rule[0], "/pods=", pods), func(b *testing.B) { benchmarkInvariant(b, rule[1], pods) })
		}
	}
}

func benchmarkInvariant(b *testing.B, rule string, pods int) {
	frames, bursts := newPodFrames(), make(chan int)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/api/v1":
			fmt.Fprint(w, `{"resources": [{"name": "pods", "kind": "Pod", "namespaced": true}]}`)
		case !r.URL.Query().Has("watch"):
			fmt.Fprint(w, `{"metadata": {"resourceVersion": "1"}, "items": []}`)
		default:
			w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
			for out := bufio.NewWriterSize(w, 32<<10); out.Flush() == nil && http.NewResponseController(w).Flush() == nil; {
				select {
				case events := <-bursts:
					for range events {
						_, _ = out.Write(frames.next(frames.sent * 7919 % pods)) // Flush reports the error
					}
				case <-r.Context().Done():
					return
				}
			}
		}
	}))
	b.Cleanup(server.Close)
	state := &invariant{}
	m := fold.New(invariantName, InvariantConfig{APIVersion: "v1", Kind: "Pod", Rule: rule}, state)
	resulttest.Start(b, &rest.Config{Host: server.URL}, m)
	handled := 0
	send := func(events int) {
		bursts <- events
		for want := handled + events; handled < want; time.Sleep(5 * time.Millisecond) {
			_ = fold.Peek(m, func() { handled = state.events }) // it was started
		}
	}
	send(pods)
	b.ReportAllocs()
	b.ResetTimer()
	send(b.N)
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "events/s")
	if state.checked != pods || state.errors.Count+state.episodes.Open() > 0 {
		b.Fatalf("%d pods were checked, with %d errors and %d breaches", state.checked, state.errors.Count, state.episodes.Open())
	}
}
