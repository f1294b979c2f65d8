//go:build unix

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
)

// namespace makes PREFIX-1, and returns the prefix.
func (d *desk) namespace() string {
	d.Helper()
	prefix := fmt.Sprint("given", rand.Uint32())
	_, err := d.core.Namespaces().Create(d.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: prefix + "-1"}}, metav1.CreateOptions{})
	d.must(err)
	return prefix
}

// traces counts the namespaces, ConfigMaps and marks on nodes of the run whose report is in dir.
func (d *desk) traces(dir string) (objects, marks int) {
	d.Helper()
	id := d.report(dir).Run.ID
	ofRun := metav1.ListOptions{LabelSelector: "plimsoll.dev/run=" + id}
	namespaces, err := d.core.Namespaces().List(d.Context(), ofRun)
	d.must(err)
	configMaps, err := d.core.ConfigMaps("").List(d.Context(), ofRun)
	d.must(err)
	nodes, err := d.core.Nodes().List(d.Context(), metav1.ListOptions{})
	d.must(err)
	for _, node := range nodes.Items {
		marks += strings.Count(fmt.Sprint(node.Annotations), id)
	}
	return len(namespaces.Items) + len(configMaps.Items), marks
}

func (d *desk) leftNothing(dir string) {
	d.Helper()
	if objects, marks := d.traces(dir); objects+marks > 0 {
		d.Errorf("the run in %s left %d objects and %d faults", dir, objects, marks)
	}
	if listed := d.start("cleanup").ends(0).stdout.String(); strings.Contains(listed, d.report(dir).Run.ID) {
		d.Errorf("the run in %s is still listed", dir)
	}
}

// busy writes a scenario that makes objects in and outside its namespace, has a fault, and starts a
// grandchild process. Then it touches the file ready, and goes on making objects.
// The result waits until no process that the run started is alive.
func (d *desk) busy(fault string) (awaitNoChild func()) {
	d.Helper()
	d.write("cm.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: x}}")
	d.write("s.yaml", strict+countsLeases+`tuningSets: [{name: t, qpsLoad: {qps: 20}}]
steps:
- exec: {command: "exec 3> pipe; sleep 600 & touch forked; wait", background: true}
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: outside-, namespace: default}}}
- fault: `+fault+`
- exec: {command: "until test -e forked; do sleep 0.01; done; touch ready"}
- phases: [{namespaceList: [`+d.namespace()+`-1], replicasPerNamespace: 5000, tuningSet: t, objectBundle: [{basename: a, objectTemplatePath: cm.yaml}]}]
teardown:
- exec: {command: touch torn-down}
`)
	d.must(syscall.Mkfifo(d.path("pipe"), 0o600))
	pipe, err := os.OpenFile(d.path("pipe"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	d.must(err)
	d.Cleanup(func() { pipe.Close() })
	return func() {
		d.Helper()
		d.must(pipe.SetReadDeadline(time.Now().Add(time.Minute)))
		if _, err := io.ReadAll(pipe); err != nil {
			d.Errorf("a child process survived: %v", err)
		}
	}
}

func taint(key string) string {
	return "{type: taintNodes, count: 1, taint: 'example.com/" + key + ":PreferNoSchedule'}"
}

func TestASignalGathersReportsAndCleansUp(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143} {
		t.Run(signal.String(), func(t *testing.T) {
			d := newDesk(t).withCluster()
			awaitNoChild := d.busy(taint(strconv.Itoa(code)))
			p := d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out")
			d.await("ready")
			if objects, marks := d.traces("out"); objects < 2 || marks != 1 {
				t.Errorf("before the signal there are %d objects and %d faults", objects, marks)
			}
			d.start("cleanup", "out").ends(2, "still running")
			d.must(p.Process.Signal(signal))
			p.ends(code)

			report := d.report("out")
			if report.Verdict != reports.Inconclusive || !report.Run.Interrupted || len(report.Measurements) != 1 || !report.Faults[0].Undone {
				t.Errorf("got %+v", report)
			}
			d.await("torn-down")
			d.leftNothing("out")
			awaitNoChild()
		})
	}
}

func TestCleanupAfterSIGKILLAtAnyMoment(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d := newDesk(t).withCluster()
			awaitNoChild := d.busy(taint(fmt.Sprint("kill", seed)))
			p := d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out")
			// Each seed counts from another stage, so that the machine's speed does not decide which are covered.
			d.await([]string{"out/report.json", "out/exec-1-sh.log", "forked", "ready"}[seed%4])
			time.Sleep(time.Duration(rand.New(rand.NewPCG(seed, 0)).Int64N(int64(100 * time.Millisecond))))
			d.must(p.Process.Kill())
			p.ends(-1)

			report := d.report("out")
			if logged := strings.Count(p.stderr.String(), "] pass "); report.Verdict != reports.Inconclusive || report.Run.Finished || len(report.Steps) < logged {
				t.Errorf("after %d steps: %+v", logged, report)
			}
			awaitNoChild()
			d.start("cleanup", report.Run.ID).ends(0)
			d.leftNothing("out")
			d.start("cleanup", report.Run.ID).ends(0)
		})
	}
}

func TestCleanupRestartsANodeAndTouchesNothingOfAnotherRun(t *testing.T) {
	d := newDesk(t).withCluster()
	other := &desk{T: t, dir: t.TempDir()}
	other.withCluster().write("s.yaml", strict+`steps:
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: outside-, namespace: default}}}
- fault: `+taint("other")+`
- exec: {command: "touch ready; until test -e go-on; do sleep 0.1; done"}
`)
	d.busy("{type: stopNodes, name: " + spareNode + "}")
	killed, spared := d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out"), other.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out")
	d.await("ready")
	other.await("ready")
	d.must(killed.Process.Kill())
	killed.ends(-1)

	d.start("cleanup").ends(0, d.report("out").Run.ID)
	d.start("cleanup", "out").ends(0, "undone: stopNodes "+spareNode)
	d.leftNothing("out")
	if objects, marks := other.traces("out"); objects != 2 || marks != 1 {
		t.Errorf("the other run has %d objects and %d faults, want 2 and 1", objects, marks)
	}
	other.write("go-on", "")
	spared.ends(0)
	other.leftNothing("out")
}

func TestCleanupWithNoRecordGoesByTheLabel(t *testing.T) {
	d := newDesk(t).withCluster()
	d.inPlace("steps:\n- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}")
	// A cache that cannot be written stands for another machine.
	d.launch("env", "PLIMSOLL_CACHE="+d.path("k"), d.self(), "run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out", "--keep").ends(0, "no record of this run is kept")
	if objects, _ := d.traces("out"); objects != 1 {
		t.Fatalf("--keep left %d objects", objects)
	}
	d.start("cleanup", "out", "--kubeconfig", "k").ends(0, "deleted 1 objects")
	d.leftNothing("out")
	d.start("cleanup", "../x,a!=b", "--kubeconfig", "k").ends(2, "neither a report nor")
}

func (d *desk) self() string {
	self, err := os.Executable()
	d.must(err)
	return self
}

func TestAFullDiskEndsTheRunAndKeepsTheLastReport(t *testing.T) {
	d := newDesk(t).withCluster()
	// A limit on the size of files fails a write just as a full disk does, and needs no root. The long name outgrows it.
	d.inPlace("steps:\n- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}\n" +
		"- {sleep: 1ms, name: " + strings.Repeat("x", 40_000) + "}\n- sleep: 1h")
	d.launch("sh", "-c", `ulimit -f 32; exec "$0" run s.yaml --kubeconfig k --report-dir out`, d.self()).ends(3, "the report could not be saved")
	if report := d.report("out"); report.Verdict != reports.Inconclusive || len(report.Steps) != 1 {
		t.Errorf("got %+v", report)
	}
	d.leftNothing("out")
}

// descendants maps the id of each process under a parent to its command line.
func descendants(d *desk, parent int) map[int]string {
	table, err := exec.Command("ps", "-A", "-ww", "-o", "pid=,ppid=,args=").Output()
	d.must(err)
	found := map[int]string{}
	for queue := []string{strconv.Itoa(parent)}; len(queue) > 0; queue = queue[1:] {
		for line := range strings.Lines(string(table)) {
			if fields := strings.Fields(line); len(fields) > 2 && fields[1] == queue[0] {
				pid, _ := strconv.Atoi(fields[0])
				found[pid], queue = strings.Join(fields[2:], " "), append(queue, fields[0])
			}
		}
	}
	return found
}

func TestADeadControlPlaneEndsTheRun(t *testing.T) {
	testcluster.SkipIfShort(t)
	d := newDesk(t)
	d.write("s.yaml", strict+countsLeases+`chaosMonkey:
  nodeFailure: {failureRate: 0.5, interval: 10ms, simulatedDowntime: 10ms}
  excludedNodes: {node-0: {}}
steps:
- exec: {command: touch ready}
- sleep: 1h
`)
	p := d.start("run", "s.yaml", "--nodes", "3", "--report-dir", "out")
	d.await("ready")
	testcluster.Eventually(t, func() error {
		if faults := d.report("out").Faults; len(faults) < 2 {
			return fmt.Errorf("the chaos monkey has made only %v", faults)
		}
		return nil
	})
	started := descendants(d, p.Process.Pid)
	for pid, command := range started {
		if program, _, _ := strings.Cut(command, " "); strings.HasSuffix(program, "etcd") {
			d.must(syscall.Kill(pid, syscall.SIGKILL))
		}
	}
	p.ends(3, "cluster main died", "etcd")

	var hit []string
	for _, fault := range d.report("out").Faults {
		hit = append(hit, fault.Targets...)
	}
	if slices.Sort(hit); !slices.Equal(hit, []string{"node-1", "node-2"}) {
		t.Errorf("the chaos monkey stopped %v", hit)
	}
	d.await("out/logs/main")
	d.awaitEnd(started)
}

// awaitEnd takes what descendants returned.
func (d *desk) awaitEnd(started map[int]string) {
	for pid, command := range started {
		testcluster.Eventually(d, func() error {
			if state, err := exec.Command("ps", "-o", "stat=", "-p", strconv.Itoa(pid)).Output(); err == nil && !strings.Contains(string(state), "Z") {
				return fmt.Errorf("%s survived", command)
			}
			return nil
		})
	}
}

func TestCleanupTakesTheFolderOfASearch(t *testing.T) {
	d := newDesk(t).withCluster()
	d.inPlace(`steps:
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}
- exec: {command: 'test {{.N}} = 1 || { touch ready; sleep 600; }'}
`)
	search := d.start("search", "s.yaml", "--vary", "N=1..100", "--kubeconfig", "k", "--report-dir", "all/out")
	d.await("ready")
	d.must(search.Process.Kill())
	search.ends(-1)
	if objects, _ := d.traces("all/out/trial-2"); objects != 1 {
		t.Fatalf("the trial left %d objects", objects)
	}

	// A report that is broken is named, and the other runs are cleaned up all the same.
	d.write("all/out/trial-1/report.json", "{")
	d.start("cleanup", "all/out").ends(2, "trial-1", "truncated")
	d.leftNothing("all/out/trial-2")
	d.must(os.RemoveAll(d.path("all/out/trial-1")))
	for _, path := range []string{"all", "all/out/report.json", "all/out/search.json"} {
		d.start("cleanup", path).ends(0, "left of run "+d.report("all/out/trial-2").Run.ID)
	}
}
