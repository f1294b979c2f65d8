package telemetry_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	_ "net/http/pprof"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "toy" {
		toy()
	}
	testcluster.Main(m)
}

var hoard []byte

// toy counts calls of /work. It serves that on two ports, of which one speaks HTTPS and wants a token.
func toy() {
	var jobs atomic.Int64
	hoard = make([]byte, 32<<20)
	// A heap profile is up to two collections behind.
	runtime.GC()
	runtime.GC()
	http.HandleFunc("/work", func(http.ResponseWriter, *http.Request) { jobs.Add(1) })
	http.HandleFunc("/exit", func(http.ResponseWriter, *http.Request) { os.Exit(1) })
	http.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "jobs_total %d\nworkers 2\nbacklog %d\n", jobs.Load(), 10+jobs.Load())
	})
	secure := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+os.Getenv("TOKEN") {
			http.Error(w, "who?", http.StatusUnauthorized)
			return
		}
		http.DefaultServeMux.ServeHTTP(w, r)
	}))
	secure.Listener, _ = net.Listen("tcp", "127.0.0.1:"+os.Getenv("PORT_SECURE"))
	secure.StartTLS()
	panic(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT_PLAIN"), nil))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func envOn(t *testing.T, config *rest.Config, options framework.EnvOptions) *framework.Env {
	env, err := framework.NewEnv(config, options)
	must(t, err)
	t.Cleanup(env.Close)
	return env
}

func noCluster(t *testing.T) *framework.Env {
	return envOn(t, &rest.Config{Host: "http://127.0.0.1:0"}, framework.EnvOptions{})
}

// gives gathers, and checks the verdict, a part of the reason, and metrics as they are shown. "" is one that is absent.
func gives(t *testing.T, m framework.Measurement, verdict reports.Verdict, reason string, shown map[string]string) reports.Result {
	t.Helper()
	r, err := m.Gather(t.Context())
	must(t, err)
	if r.Verdict != verdict || !strings.Contains(r.Reason, reason) {
		t.Errorf("got %s (%s), want %s (%s)", r.Verdict, r.Reason, verdict, reason)
	}
	for id, want := range shown {
		if metric, ok := r.Metric(id); ok != (want != "") || ok && metric.Text() != want {
			t.Errorf("%s is %s (present: %t), want %q", id, metric.Text(), ok, want)
		}
	}
	return r
}

type shown = map[string]string
