package processes_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "toy" {
		toy()
	}
	testcluster.Main(m)
}

// toy prints what it was given, and serves a probe and webhooks. The tests make its requests for it.
func toy() {
	fmt.Println("kubeconfig", os.Getenv("KUBECONFIG"))
	fmt.Println("arguments", os.Args[2:], os.Getenv("GREETING"))
	if file, err := os.ReadFile(filepath.Join(os.Getenv("FILES_DIR"), "config")); err == nil {
		fmt.Println("file", string(file))
	}
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	go func() {
		fmt.Println("signal", <-terminated)
		os.Exit(0) // with no regard for the calls in flight
	}()
	if address := os.Getenv("ALSO_LISTEN"); address != "" {
		listener, _ := net.Listen("tcp", address)
		defer listener.Close()
	}
	http.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/exit", func(http.ResponseWriter, *http.Request) { os.Exit(7) })
	http.HandleFunc("/deny", func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "denied by replica " + os.Getenv("REPLICA") + os.Getenv("GREETING")}}
		time.Sleep(10 * time.Millisecond) // so that an upgrade finds calls in flight
		_ = json.NewEncoder(w).Encode(review)
	})
	http.HandleFunc("/convert", func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			Request struct {
				UID, DesiredAPIVersion string
				Objects                []*unstructured.Unstructured
			}
		}
		_ = json.NewDecoder(r.Body).Decode(&review)
		for _, object := range review.Request.Objects {
			object.SetAPIVersion(review.Request.DesiredAPIVersion)
			object.SetLabels(map[string]string{"converted": "yes"})
		}
		objects, _ := json.Marshal(review.Request.Objects)
		fmt.Fprintf(w, `{"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview",
			"response": {"uid": %q, "result": {"status": "Success"}, "convertedObjects": %s}}`, review.Request.UID, objects)
	})
	certs := filepath.Join(os.TempDir(), "k8s-webhook-server", "serving-certs")
	go func() {
		panic(http.ListenAndServeTLS("127.0.0.1:"+os.Getenv("PORT_WEB_HOOK"), filepath.Join(certs, "tls.crt"), filepath.Join(os.Getenv("CERT_DIR"), "tls.key"), nil))
	}()
	panic(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT_HEALTH"), nil))
}

func toySpec() processes.Spec {
	return processes.Spec{
		Name: "toy", Command: []string{os.Args[0], "toy"}, Ports: []string{"health", "web-hook"},
		Ready: &processes.Probe{Port: "health", Path: "/readyz"},
	}
}

// rig is one test's set of processes on the shared cluster.
type rig struct {
	testing.TB
	*processes.Set
	cluster   clusters.Cluster
	namespace string
	logs      string
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, cluster: testcluster.Shared(t), logs: t.TempDir()}
	r.namespace = testcluster.Namespace(t, r.cluster)
	private := t.TempDir()
	r.Set = processes.NewSet(r.cluster, processes.Options{LogDir: r.logs, PrivateDir: private})
	t.Cleanup(func() {
		r.check(r.Close(context.Background()))
		if left, _ := os.ReadDir(private); len(left) > 0 {
			t.Errorf("credentials are left: %v", left)
		}
	})
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) wants(err error, text string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		r.Fatalf("got %v, want %q", err, text)
	}
}

func (r *rig) start(spec processes.Spec) *processes.Process {
	r.Helper()
	p, err := r.Start(r.Context(), spec)
	r.check(err)
	return p
}

// logged returns the rest of the latest line in a replica's log that starts with word.
func (r *rig) logged(replica int, word string) string {
	r.Helper()
	return r.awaitLines(replica, word, 1)
}

// awaitLines is logged, once there are that many such lines. Output goes through a pipe, so a process can be ready before its log shows anything.
func (r *rig) awaitLines(replica int, word string, count int) (rest string) {
	r.Helper()
	err := wait.PollUntilContextTimeout(r.Context(), 5*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		log, err := os.ReadFile(filepath.Join(r.logs, processes.LogName("toy", replica)))
		found := 0
		for line := range strings.Lines(string(log)) {
			if after, ok := strings.CutPrefix(line, word+" "); ok && strings.HasSuffix(line, "\n") {
				rest = strings.TrimSpace(after)
				found++
			}
		}
		return found >= count, err
	})
	if err != nil {
		r.Fatalf("replica %d has not logged %q %d times: %v", replica, word, count, err)
	}
	return rest
}

// config is what a replica's current run was given.
func (r *rig) config(replica int) *rest.Config {
	r.Helper()
	runs := 0
	for _, run := range r.Runs("toy") {
		if run.Replica == replica {
			runs++
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", r.awaitLines(replica, "kubeconfig", runs))
	r.check(err)
	config.QPS = -1
	return config
}
