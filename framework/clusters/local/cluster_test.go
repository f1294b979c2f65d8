//go:build unix

package local_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/framework/clusters/local"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

// folderOf finds the data folder of the cluster at a server, and the addresses of its listeners.
func folderOf(t *testing.T, server string) (string, map[string]string) {
	t.Helper()
	cache := must(programs.CacheDir(clusters.Options{}))(t)
	for _, file := range must(filepath.Glob(filepath.Join(cache, "local", "running", "*", "state.json")))(t) {
		var state struct{ Addresses map[string]string }
		data, _ := os.ReadFile(file) // other tests' clusters come and go
		if json.Unmarshal(data, &state) == nil && "https://"+state.Addresses[programs.APIServer] == server {
			return filepath.Dir(file), state.Addresses
		}
	}
	t.Fatalf("no folder belongs to %s", server)
	return "", nil
}

func pidOf(t *testing.T, dir, program string) int {
	t.Helper()
	return must(strconv.Atoi(string(must(os.ReadFile(filepath.Join(dir, program+".pid")))(t))))(t)
}

func TestNodesAreSpreadOverZones(t *testing.T) {
	t.Parallel()
	core, _ := sharedNamespace(t)
	zones := map[string]int{}
	for _, node := range must(core.Nodes().List(t.Context(), metav1.ListOptions{}))(t).Items {
		zones[node.Labels[corev1.LabelTopologyZone]]++
		if len(node.Spec.Taints) > 0 || node.Status.NodeInfo.KubeletVersion != testcluster.Shared(t).Info().KubernetesVersion {
			t.Errorf("node %s: taints %v, info %+v", node.Name, node.Spec.Taints, node.Status.NodeInfo)
		}
	}
	if diff := cmp.Diff(map[string]int{"zone-0": 2, "zone-1": 2, "zone-2": 2}, zones); diff != "" {
		t.Error(diff)
	}
}

func TestEveryListenerWantsCredentials(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	dir, addresses := folderOf(t, cluster.Config().Host)
	roots := x509.NewCertPool()
	for _, file := range []string{"ca.crt", "etcd-ca.crt"} {
		roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(dir, file)))(t))
	}
	served := func(address, path string, cert tls.Certificate) bool {
		transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
			RootCAs:              roots,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil },
		}}
		resp, err := transport.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+address+path, nil))(t))
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	}
	config := must(clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "supervisor.kubeconfig")))(t)
	supervisor := must(tls.X509KeyPair(config.CertData, config.KeyData))(t)
	store := must(tls.LoadX509KeyPair(filepath.Join(dir, "etcd.crt"), filepath.Join(dir, "etcd.key")))(t)
	if len(addresses) != 5 {
		t.Fatalf("listeners: %v", addresses)
	}
	for name, address := range addresses {
		path, right, wrong := "/metrics", supervisor, store
		if strings.HasPrefix(name, "etcd") {
			path, right, wrong = "/version", store, supervisor
		}
		got := [3]bool{served(address, path, right), served(address, path, wrong), served(address, path, tls.Certificate{})}
		if got != [3]bool{true, false, false} || !strings.HasPrefix(address, "127.0.0.1:") {
			t.Errorf("%s at %s serves the right, the wrong and no certificate: %v", name, address, got)
		}
	}
	stranger := rest.AnonymousClientConfig(config)
	stranger.BearerToken = "not-one-of-the-tokens"
	if _, err := corev1client.NewForConfigOrDie(stranger).Nodes().List(t.Context(), metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
		t.Errorf("an unknown token gets %v", err)
	}
	if mode := must(os.Stat(dir))(t).Mode().Perm(); mode != 0o700 {
		t.Errorf("the folder with the keys and etcd's socket has mode %v", mode)
	}
}

func TestMetricsAndLogs(t *testing.T) {
	t.Parallel()
	cluster := testcluster.Shared(t)
	for component, metric := range map[clusters.Component]string{
		clusters.APIServer: "apiserver_request_total", clusters.ControllerManager: "workqueue_adds_total", clusters.Scheduler: "scheduler_pending_pods",
	} {
		if text := must(cluster.(clusters.ComponentReader).ReadComponent(t.Context(), component, "/metrics"))(t); !strings.Contains(string(text), metric) {
			t.Errorf("the %s has no %s", component, metric)
		}
	}
	dir := filepath.Join(t.TempDir(), "logs")
	must(0, cluster.(clusters.LogCollector).CollectLogs(t.Context(), dir))(t)
	if files := must(os.ReadDir(dir))(t); len(files) != 5 || len(must(os.ReadFile(filepath.Join(dir, "kube-apiserver.log")))(t)) == 0 {
		t.Errorf("want five logs and nothing else, got %v", files)
	}
}

func TestReadingAComponentKeepsNoConnection(t *testing.T) {
	t.Parallel()
	reader := testcluster.Shared(t).(clusters.ComponentReader)
	for _, component := range []clusters.Component{clusters.APIServer, clusters.ControllerManager, clusters.Scheduler, clusters.Etcd} {
		var reused []bool
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { reused = append(reused, c.Reused) }})
		for range 2 {
			must(reader.ReadComponent(ctx, component, "/metrics"))(t)
		}
		if !slices.Equal(reused, []bool{false, false}) {
			t.Errorf("the %s: want two new connections, got reused = %v", component, reused)
		}
	}
}

func TestDelayRestartAndDeath(t *testing.T) {
	t.Parallel()
	const delay = 400 * time.Millisecond
	cluster := testcluster.New(t, clusters.Spec{Nodes: 1, PodStartupDelay: delay})
	dir, _ := folderOf(t, cluster.Config().Host)
	pods := corev1client.NewForConfigOrDie(cluster.Config()).Pods(metav1.NamespaceDefault)

	began := time.Now()
	must(pods.Create(t.Context(), newPod("slow"), metav1.CreateOptions{}))(t)
	awaitPod(t, pods, "slow", isReady)
	if took := time.Since(began); took < delay {
		t.Errorf("Ready after %s, before the delay of %s", took, delay)
	}

	must(0, syscall.Kill(pidOf(t, dir, programs.Scheduler), syscall.SIGKILL))(t)
	must(pods.Create(t.Context(), newPod("later"), metav1.CreateOptions{}))(t)
	awaitPod(t, pods, "later", isReady)
	died := cluster.(clusters.Supervised).Died()
	if len(died) > 0 {
		t.Fatalf("a scheduler that came back counts as a death: %v", <-died)
	}

	must(0, syscall.Kill(pidOf(t, dir, programs.Etcd), syscall.SIGKILL))(t)
	select {
	case err := <-died:
		if !errors.Is(err, clusters.ErrUnavailable) || !strings.Contains(err.Error(), "etcd ended unasked (signal: killed)") {
			t.Errorf("got %v", err)
		}
	case <-time.After(time.Minute):
		t.Fatal("the death of etcd went unnoticed")
	}
	must(0, cluster.Close(t.Context()))(t)
	if _, err := os.Stat(dir); !os.IsNotExist(err) {
		t.Errorf("the folder is left: %v", err)
	}
}

func TestNothingSurvivesSIGKILL(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	const role = "PLIMSOLL_TEST_OWNER"
	if os.Getenv(role) != "" {
		fmt.Println("server", testcluster.New(t, clusters.Spec{Nodes: 1}).Config().Host)
		must(io.Copy(io.Discard, os.Stdin))(t)
		return
	}
	owner := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	owner.Env = append(os.Environ(), role+"=1")
	defer must(owner.StdinPipe())(t).Close()
	output := bufio.NewReader(must(owner.StdoutPipe())(t))
	must(0, owner.Start())(t)
	line, _ := output.ReadString('\n')
	server, ok := strings.CutPrefix(strings.TrimSpace(line), "server ")
	if !ok {
		t.Fatalf("the owner says: %s%s", line, must(io.ReadAll(output))(t))
	}
	dir, _ := folderOf(t, server)
	// Each program holds a lock on its file for as long as it lives.
	var pidFiles []*os.File
	for _, name := range must(filepath.Glob(filepath.Join(dir, "*.pid")))(t) {
		pidFiles = append(pidFiles, must(os.Open(name))(t))
	}
	alive := func() (n int) {
		for _, f := range pidFiles {
			if syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil {
				n++
			}
		}
		return n
	}
	if n := alive(); n != 5 {
		t.Fatalf("%d programs run, not 5", n)
	}

	must(0, owner.Process.Kill())(t)
	_ = owner.Wait() // killed
	testcluster.Eventually(t, func() error {
		if _, err := os.Stat(filepath.Join(dir, "ca.key")); alive() > 0 || err == nil {
			return fmt.Errorf("%d programs live on, or %s is left", alive(), dir)
		}
		return nil
	})
}

func TestAProgramThatCannotStartIsQuoted(t *testing.T) {
	opts := clusters.Options{BinDir: t.TempDir(), CacheDir: t.TempDir()}
	for _, name := range []string{programs.Etcd, programs.APIServer, programs.ControllerManager, programs.Scheduler} {
		must(0, os.WriteFile(filepath.Join(opts.BinDir, name), []byte("#!/bin/sh\necho no space left on device >&2\nexit 7\n"), 0o700))(t)
	}
	for _, opts.KeepAs = range []string{"", "kept"} {
		_, err := local.Create(t.Context(), clusters.Spec{}, opts)
		if !errors.Is(err, clusters.ErrUnavailable) || !strings.Contains(err.Error(), "etcd ended unasked (exit status 7); its log ends:\n  no space left") {
			t.Errorf("got %v", err)
		}
	}
	if left := must(filepath.Glob(filepath.Join(opts.CacheDir, "local", "*", "*", "*")))(t); len(left) > 0 {
		t.Errorf("left over: %v", left)
	}
}

func TestBadInputStartsNothing(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		spec clusters.Spec
		opts clusters.Options
	}{
		"nodes (-1)":                 {spec: clusters.Spec{Nodes: -1}},
		"may not be negative":        {spec: clusters.Spec{PodStartupDelay: -1}},
		"not the name of a gate":     {spec: clusters.Spec{FeatureGates: map[string]bool{"A=true,B": true}}},
		"with true or false":         {spec: clusters.Spec{RuntimeConfig: map[string]string{"api/all": "maybe"}}},
		"other nodes have that name": {spec: clusters.Spec{NodeGroups: []clusters.NodeGroup{{Name: "node"}}}},
		"must end in :NoSchedule":    {spec: clusters.Spec{NodeGroups: []clusters.NodeGroup{{Name: "a", Taints: []string{"a=b"}}}}},
		"not a quantity":             {spec: clusters.Spec{NodeGroups: []clusters.NodeGroup{{Name: "a", Capacity: map[string]string{"cpu": "many"}}}}},
		"at least 1s":                {spec: clusters.Spec{NodeGracePeriod: time.Millisecond}},
		`not "1.3"`:                  {spec: clusters.Spec{KubernetesVersion: "1.3"}},
		"GiB of memory":              {opts: clusters.Options{Pods: 1e9}},
		"no usable kube-apiserver":   {opts: clusters.Options{BinDir: t.TempDir()}},
		`cluster name "../up"`:       {opts: clusters.Options{KeepAs: "../up"}},
	} {
		c.opts.CacheDir = t.TempDir()
		_, err := local.Create(t.Context(), c.spec, c.opts)
		if err == nil || errors.Is(err, clusters.ErrUnavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("want bad input with %q, got %v", want, err)
		}
		if files := must(os.ReadDir(c.opts.CacheDir))(t); len(files) > 0 {
			t.Errorf("%s: wrote %v", want, files)
		}
	}
}
