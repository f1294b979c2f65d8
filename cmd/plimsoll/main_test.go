//go:build unix

package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// asProgram makes the test binary act as plimsoll, which spares a second link.
const asProgram = "PLIMSOLL_TEST_AS_PROGRAM"

// spareNode is the one node that a test may stop. No test's pod is scheduled to it, which a stop would refuse to lose or would hold up.
const spareNode = "spare-0"

// kept is the tests' cluster. It is a kept one, so that another process can undo a killed run's faults.
var kept struct {
	once    sync.Once
	name    string
	cluster clusters.Cluster
	err     error
}

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	_ = flag.Set("test.parallel", "16") // the tests mostly wait; the command line still overrides this
	m.Run()
	if kept.cluster != nil {
		ctx := context.Background()
		_ = kept.cluster.Close(ctx) // only lets go
		if err := provision.Down(ctx, kept.name, clusters.Options{}); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
}

// desk is a folder that a test works in.
type desk struct {
	*testing.T
	dir  string
	core corev1client.CoreV1Interface
}

func newDesk(t *testing.T) *desk {
	t.Parallel()
	return &desk{T: t, dir: t.TempDir()}
}

// withCluster puts the kept cluster's kubeconfig on the desk, as the file k.
func (d *desk) withCluster() *desk {
	testcluster.SkipIfShort(d.T)
	kept.once.Do(func() {
		kept.name = fmt.Sprint("test-", os.Getpid())
		spare := clusters.NodeGroup{Name: "spare", Count: 1, Taints: []string{"spare:NoSchedule"}}
		spec := clusters.Spec{Nodes: 5, NodeGroups: []clusters.NodeGroup{spare}, KubernetesVersion: os.Getenv("PLIMSOLL_TEST_KUBERNETES")}
		kept.cluster, kept.err = provision.Start(context.Background(), spec, clusters.Options{KeepAs: kept.name})
	})
	d.must(kept.err)
	kubeconfig, err := kept.cluster.Kubeconfig()
	d.must(err)
	d.write("k", string(kubeconfig))
	d.core = corev1client.NewForConfigOrDie(kept.cluster.Config())
	return d
}

func (d *desk) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *desk) path(name string) string { return filepath.Join(d.dir, name) }

func (d *desk) write(name, text string) {
	d.Helper()
	d.must(os.WriteFile(d.path(name), []byte(text), 0o600))
}

// await waits for a file that a scenario's command makes.
func (d *desk) await(name string) {
	d.Helper()
	testcluster.Eventually(d, func() error { _, err := os.Stat(d.path(name)); return err })
}

func (d *desk) report(dir string) *reports.Report {
	d.Helper()
	report, err := store.Read(filepath.Join(d.dir, dir, store.FileName))
	d.must(err)
	return report
}

type process struct {
	*exec.Cmd
	desk           *desk
	stdout, stderr bytes.Buffer
}

func (d *desk) start(args ...string) *process {
	d.Helper()
	return d.launch(d.self(), args...)
}

func (d *desk) launch(program string, args ...string) *process {
	d.Helper()
	ctx, cancel := context.WithTimeout(d.Context(), 5*time.Minute)
	d.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, program, args...), desk: d}
	p.Dir, p.Stdout, p.Stderr = d.dir, &p.stdout, &p.stderr
	p.Env = append(os.Environ(), asProgram+"=1", "GITHUB_STEP_SUMMARY="+d.path("summary.md"))
	d.must(p.Start())
	d.Cleanup(p.explainFailure)
	return p
}

// explainFailure shows the output of a process whose end a failed test did not reach. The end of the test has killed it.
func (p *process) explainFailure() {
	if p.desk.Failed() && p.ProcessState == nil {
		_ = p.Wait() // the state says it all
		p.desk.Logf("%q in %s ended with %s:\n%s%s", p.Args[1:], p.Dir, p.ProcessState, &p.stdout, &p.stderr)
	}
}

// ends checks the exit code, which is -1 after SIGKILL, and that the output holds each of the parts.
func (p *process) ends(code int, parts ...string) *process {
	p.desk.Helper()
	_ = p.Wait() // the code says it all
	output := p.stdout.String() + p.stderr.String()
	if got := p.ProcessState.ExitCode(); got != code {
		p.desk.Fatalf("%q exited with %d, want %d:\n%s", p.Args[1:], got, code, output)
	}
	for _, part := range parts {
		if !strings.Contains(output, part) {
			p.desk.Errorf("%q does not mention %q:\n%s", p.Args[1:], part, output)
		}
	}
	return p
}

const strict = "apiVersion: plimsoll/v1\nname: test\n"

// countsLeases is a top-level measurement that passes on any cluster with nodes.
const countsLeases = "measurements: [{method: LeaseCount, params: {namespace: kube-node-lease}}]\n"
