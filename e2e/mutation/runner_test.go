package mutation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/cmd/plimsoll/cli"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

const (
	// sideBySide is high, as a run spends most of its time waiting.
	sideBySide = 24
	// runTimeout cuts short a mutant that has lost its own short timeout, and would wait for minutes.
	runTimeout = "30s"
)

// runner runs inputs on the shared cluster.
type runner struct {
	t          *testing.T
	kubeconfig string
	prometheus string
	// sandboxes are the namespace prefixes that no run is using.
	sandboxes []string
}

// result is how a run ended.
type result struct {
	input  input
	exit   int
	output string
}

func newRunner(t *testing.T) *runner {
	cluster := testcluster.Shared(t)
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		const reply = `{"status":"success","data":{"resultType":"vector","result":[{"metric":{},"value":[%d,"100"]}]}}`
		fmt.Fprintf(w, reply, time.Now().Unix())
	}))
	t.Cleanup(prometheus.Close)
	r := &runner{t: t, kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), prometheus: prometheus.URL}
	kubeconfig, err := cluster.Kubeconfig()
	if err == nil {
		err = os.WriteFile(r.kubeconfig, kubeconfig, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}

	// To make and delete a namespace for each run would cost more than all the rest.
	config := cluster.Config()
	config.QPS = -1
	namespaces := corev1client.NewForConfigOrDie(config).Namespaces()
	for i := range sideBySide {
		sandbox := fmt.Sprintf("%sx%dx", strings.ToLower(t.Name()), i)
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: sandbox + "-1"}}
		if _, err := namespaces.Create(t.Context(), namespace, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_ = namespaces.Delete(context.WithoutCancel(t.Context()), namespace.Name, metav1.DeleteOptions{})
		})
		r.sandboxes = append(r.sandboxes, sandbox)
	}
	return r
}

// runAll returns the results in the order of the inputs.
func (r *runner) runAll(inputs []input) []result {
	results := make([]result, len(inputs))
	next := make(chan int)
	var workers sync.WaitGroup
	for _, sandbox := range r.sandboxes {
		workers.Go(func() {
			for i := range next {
				results[i] = r.run(inputs[i], sandbox)
			}
		})
	}
	for i := range inputs {
		next <- i
	}
	close(next)
	workers.Wait()
	return results
}

func (r *runner) run(in input, sandbox string) result {
	dir := r.t.TempDir()
	defer os.RemoveAll(dir) // thousands of reports would fill the disk
	for name, text := range in.files() {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(text, "sandbox", sandbox)), 0o600); err != nil {
			r.t.Error(err)
		}
	}
	args := []string{
		"run", filepath.Join(dir, "scenario.yaml"), "--kubeconfig", r.kubeconfig,
		"--report-dir", filepath.Join(dir, "report"), "--timeout", runTimeout, "--quiet",
	}
	if in.scenario.prometheus {
		args = append(args, "--prometheus-url", r.prometheus)
	}
	for _, flag := range in.flags {
		if flag.text == "overrides.yaml" {
			flag.text = filepath.Join(dir, flag.text)
		}
		args = append(args, flag.text)
	}
	exit, output := r.plimsoll(args)
	return result{input: in, exit: exit, output: output}
}

func (r *runner) plimsoll(args []string) (exit int, output string) {
	var stdout, stderr bytes.Buffer
	binary := os.Getenv("PLIMSOLL_MUTATION_BINARY")
	if binary == "" {
		exit = cli.Main(r.t.Context(), cli.Options{Args: args, Stdout: &stdout, Stderr: &stderr})
		return exit, stderr.String() + stdout.String()
	}
	command := exec.CommandContext(r.t.Context(), binary, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	var exited *exec.ExitError
	if err := command.Run(); err != nil && !errors.As(err, &exited) {
		r.t.Error(err)
	}
	return command.ProcessState.ExitCode(), stderr.String() + stdout.String()
}
