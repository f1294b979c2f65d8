//go:build unix

package load_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kuberuntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

const stubVariable = "PLIMSOLL_TEST_STUB_SERVER"

// TestMain is also the stub server, which has a process of its own so that its CPU is not counted.
func TestMain(m *testing.M) {
	if os.Getenv(stubVariable) == "" {
		m.Run()
		return
	}
	info, _ := kuberuntime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), kuberuntime.ContentTypeProtobuf)
	// It has the metadata that a real server gives every object.
	small := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: "a", UID: "8f2b6c1e-5d0a-4c7e-9b3f-1a2d4e6f8a0c", ResourceVersion: "12345", CreationTimestamp: metav1.Now(),
		Labels: map[string]string{"app": "a"}, Annotations: map[string]string{"payload": strings.Repeat("x", 200)},
		ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubectl", Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: "v1", Time: ptr.To(metav1.Now())}},
	}}
	reply := []byte(kuberuntime.EncodeOrDie(scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion), small))
	stub := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", info.MediaType)
		_, _ = w.Write(reply)
	}))
	stub.EnableHTTP2 = true
	stub.StartTLS()
	fmt.Println(stub.URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startStub(b *testing.B) *rest.Config {
	command := exec.Command(os.Args[0])
	command.Env = append(os.Environ(), stubVariable+"=1", "GOMAXPROCS=1")
	leash, err := command.StdinPipe()
	must(b, err)
	output, err := command.StdoutPipe()
	must(b, err)
	must(b, command.Start())
	b.Cleanup(func() {
		leash.Close()
		_ = command.Wait() // it has served
	})
	address, err := bufio.NewReader(output).ReadString('\n')
	must(b, err)
	return &rest.Config{Host: strings.TrimSpace(address), QPS: -1, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
}

func ownCPU() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail for these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// BenchmarkReads sends small gets over HTTP/2 and TLS from one core, as fast as they go, with RequestLatency measuring.
// Beside it, a plain client-go loop sends the same, as many at a time, and measures nothing.
func BenchmarkReads(b *testing.B) {
	const inFlight = 64
	config := startStub(b)
	measure := func(name string, prepare func(*testing.B) (send func(n int))) {
		b.Run(name, func(b *testing.B) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
			send := prepare(b)
			send(1)
			b.ReportAllocs()
			b.ResetTimer()
			before := ownCPU()
			send(b.N)
			b.ReportMetric(1e6*(ownCPU()-before)/float64(b.N), "cpu-µs/op")
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "reads/s")
		})
	}
	measure("plimsoll", func(b *testing.B) func(int) {
		r := newRig(b, config, ownCPU)
		return func(n int) {
			result := r.meter.Stream("reads").Run(b.Context(), pacing.Steady(1e6).Open(inFlight), n, r.mix.Action(b.Context()))
			if result.Pace.Requests != n || len(result.Errors) > 0 {
				b.Fatalf("got %+v", result)
			}
		}
	})
	measure("client-go", func(b *testing.B) func(int) {
		nodes := corev1client.NewForConfigOrDie(config).Nodes()
		return func(n int) {
			pacing.Parallel(inFlight).Run(b.Context(), n, func(pacing.Turn) {
				if _, err := nodes.Get(b.Context(), "a", metav1.GetOptions{}); err != nil {
					b.Error(err)
				}
			})
		}
	})
}
