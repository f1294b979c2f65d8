//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
)

func TestBadInputExitsWith2AndTouchesNothing(t *testing.T) {
	const phase = "tuningSets: [{name: t, qpsLoad: {qps: 1}}]\nsteps:\n- phases: [{tuningSet: t, replicasPerNamespace: 1, objectBundle: [{basename: a, objectTemplatePath: gone.yaml}]}]"
	const fine = "steps: [sleep: 1ms]"
	for name, c := range map[string]struct{ scenario, args, want string }{
		"method":            {"steps:\n- measurements: [{method: LeaseCuont}]", "", `s.yaml:4: unknown method "LeaseCuont"`},
		"metric":            {"steps:\n- measurements: [{method: LeaseCount, expect: [vaild > 0]}]", "", `s.yaml:4: LeaseCount has no metric "vaild"`},
		"key":               {"steps:\n- slep: 1s", "", "s.yaml:4:"},
		"template":          {phase, "", "s.yaml:5:"},
		"division":          {"steps:\n- sleep: {{DivideInt 1 0}}s", "", "s.yaml:4:"},
		"gather":            {"steps:\n- measurements: [{method: PodStartupLatency, params: {action: gather}}]", "", "s.yaml:4:"},
		"flag":              {fine, "--nodez 3", "unknown flag"},
		"provider":          {fine, "--cluster gke", "local or kind"},
		"two clusters":      {fine, "--cluster kind --kubeconfig k", "one or the other"},
		"empty kubeconfig":  {fine, "--kubeconfig=", "--kubeconfig is empty"},
		"absent kubeconfig": {fine, "--kubeconfig absent", "absent"},
		"repeat":            {fine, "--repeat 0", "--repeat"},
		"format":            {fine, "--format pdf", "--format"},
		"report folder":     {fine, "--report-dir s.yaml/out", "cannot be written"},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.write("s.yaml", strict+c.scenario)
			p := d.start(strings.Fields("run s.yaml "+c.args)...).ends(2, c.want)
			left, _ := filepath.Glob(d.path("plimsoll-reports/*"))
			if strings.Contains(p.stderr.String(), "starting") || p.stdout.Len() > 0 || len(left) > 0 {
				t.Errorf("something was done: %v\n%s%s", left, &p.stdout, &p.stderr)
			}
		})
	}
}

func TestAnUnreachableClusterExitsWith3(t *testing.T) {
	if testing.Short() {
		t.Skip("the run keeps trying to connect for ten seconds")
	}
	d := newDesk(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	d.must(err)
	defer listener.Close()
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			connection.Close()
		}
	}()
	d.write("k", fmt.Sprintf("{kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'https://%s'}}]}", listener.Addr()))
	d.write("s.yaml", strict+"steps: [sleep: 1ms]")
	d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out").ends(3, listener.Addr().String())
	if report := d.report("out"); report.Verdict != reports.Inconclusive || !report.Run.Finished {
		t.Errorf("got %+v", report)
	}
}

func TestAnUnschedulableDeploymentExitsWith1AndSaysWhy(t *testing.T) {
	d := newDesk(t).withCluster()
	d.write("s.yaml", strict+`namespace: {prefix: stuck, deleteAutomanagedNamespaces: false}
steps:
- apply:
    manifest: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}},
      template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {no-such: label}, containers: [{name: c, image: registry.k8s.io/pause:3.10}]}}}}
- measurements: [{method: ReplicaExpectations, params: {kind: Deployment, namespace: stuck-1, name: web, timeout: 8s}}]
`)
	d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out").ends(1, "Unschedulable", "didn't match")
	for _, name := range []string{"out/junit.xml", "out/report.html", "out/logs/main", "summary.md"} {
		_, err := os.Stat(d.path(name))
		d.must(err)
	}
	d.start("cleanup", "out", "--kubeconfig", "k").ends(0)
	d.leftNothing("out")
}

func TestAFaultThatTheClusterCannotHaveIsRefusedBeforeTheRun(t *testing.T) {
	d := newDesk(t).withCluster()
	d.write("s.yaml", strict+"steps:\n- exec: {command: touch ran}\n- fault: {type: stopNodes, count: 1}")
	d.start("run", "s.yaml", "--kubeconfig", faultproxy.New(t, kept.cluster.Config()).Kubeconfig()).ends(2, "s.yaml:5:", "not an existing one")
	if _, err := os.Stat(d.path("ran")); err == nil {
		t.Error("a step ran")
	}
}

// inPlace is a scenario that makes no namespace.
func (d *desk) inPlace(steps string) {
	d.Helper()
	d.write("s.yaml", strict+"namespace: {prefix: "+d.namespace()+", enableExistingNamespaces: true}\n"+steps)
}

func TestRepeatsTakeTheNextFreeFolderAndTheWorstVerdictStands(t *testing.T) {
	d := newDesk(t).withCluster()
	d.inPlace("steps:\n- exec: {command: 'echo >> count; test $(wc -l < count) -ne 2'}")
	run := []string{"run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out", "--repeat"}
	d.start(append(run, "1")...).ends(0)
	d.start(append(run, "2")...).ends(1)
	for i, want := range []reports.Verdict{reports.Pass, reports.Fail, reports.Pass} {
		if got := d.report(fmt.Sprint("out/run-", i+1)).Verdict; got != want {
			t.Errorf("run %d: got %s, want %s", i+1, got, want)
		}
	}
	d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out/run-1").ends(2, "holds a report already")
}

func TestStrictWarningsExitWith2BeforeOrAfterTheRun(t *testing.T) {
	d := newDesk(t).withCluster()
	d.inPlace("steps: [exec: {command: 'echo >> ran; exit {{DefaultParam .CODE 0}}'}]") // it measures nothing, which the run warns of
	run := []string{"run", "s.yaml", "--kubeconfig", "k", "--strict-warnings", "--report-dir"}
	d.start(append(run, "before", "--set", "COED=1")...).ends(2, "--set COED has no effect")
	if _, err := os.Stat(d.path("ran")); err == nil {
		t.Error("the scenario ran")
	}
	d.start(append(run, "after")...).ends(2, "no measurements", "warnings count as errors")
	d.start(append(run, "failed", "--set", "CODE=1")...).ends(1)
}

func TestObserve(t *testing.T) {
	d := newDesk(t).withCluster()
	observe := func(args ...string) *process {
		return d.start(append([]string{"observe", "--kubeconfig", "k", "--measure", "LeaseCount:namespace=kube-node-lease"}, args...)...)
	}
	p := observe("--for", "10ms", "--expect", "malformed == 0", "--format", "json", "--quiet").ends(0)
	var report reports.Report
	d.must(json.Unmarshal(p.stdout.Bytes(), &report))
	if valid, _ := report.Measurements[0].Metric("valid"); valid.Value < 1 || p.stderr.Len() > 0 {
		t.Errorf("got %v valid leases, and the progress %q", valid.Value, &p.stderr)
	}
	observe("--for", "10ms", "--expect", "valid == 1000").ends(1, "expected valid == 1000")
	observe("--report-dir", "out", "--", "sh", "-c", `grep server: "$KUBECONFIG"; exit 9`).ends(1, kept.cluster.Config().Host, "exit status 9")
	d.leftNothing("out")
	observe().ends(2, "--for")
	observe("--", "no-such-program").ends(2, "no-such-program")
}

func TestKeepSaysHowToReachAndDeleteTheCluster(t *testing.T) {
	testcluster.SkipIfShort(t)
	d := newDesk(t)
	d.write("s.yaml", strict+"namespace: {prefix: kept}\nsteps: [sleep: 1ms]")
	said := d.start("run", "s.yaml", "--keep", "--nodes", "1").ends(0).stderr.String()
	down := regexp.MustCompile(`plimsoll (cluster down .*)`).FindStringSubmatch(said)
	kubeconfig := regexp.MustCompile(`KUBECONFIG=(.*)`).FindStringSubmatch(said)
	if down == nil || kubeconfig == nil {
		t.Fatal(said)
	}
	defer func() {
		d.start(strings.Fields(down[1])...).ends(0)
		if _, err := os.Stat(kubeconfig[1]); err == nil {
			t.Error("the kubeconfig outlived its cluster")
		}
	}()
	d.start("run", "s.yaml", "--kubeconfig", kubeconfig[1]).ends(1, "Namespace kept-1: it exists already")
}
