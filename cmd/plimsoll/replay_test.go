//go:build unix

package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
)

const recordedSteps = `record:
- {apiVersion: v1, kind: Secret, namespace: $NS}
- {apiVersion: v1, kind: ConfigMap, namespace: $NS}
- {apiVersion: apps/v1, kind: Deployment, namespace: $NS}
- {apiVersion: apps/v1, kind: ReplicaSet, namespace: $NS}
measurements:
- {method: PodStartupLatency, params: {namespace: $NS, threshold: 10m}}
steps:
- apply: {manifest: {apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {copy: hunter2}}, stringData: {password: hunter2}}}
- apply: {manifest: {apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {password: hunter2}, binaryData: {also: aHVudGVyMg==}}}
- measurements: [{method: Exec, params: {command: ["true", hunter2]}}]
- name: deploy
  apply:
    manifest:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec: {replicas: 2, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: pause}]}}}
- measurements: [{method: ReplicaExpectations, params: {kind: Deployment, namespace: $NS, name: web}}]
- {name: grow, scale: {kind: Deployment, name: web, replicas: 3}}
- measurements: [{method: ReplicaExpectations, params: {kind: Deployment, namespace: $NS, name: web}}]
`

// recordable writes s.yaml, and returns its namespace.
func (d *desk) recordable(more string) string {
	prefix := d.namespace()
	d.write("s.yaml", strict+"namespace: {prefix: "+prefix+", enableExistingNamespaces: true}\n"+strings.ReplaceAll(recordedSteps+more, "$NS", prefix+"-1"))
	return prefix + "-1"
}

func (d *desk) replay(code int, args ...string) (report reports.Report) {
	d.Helper()
	d.must(json.Unmarshal(d.start(append([]string{"replay", "--format", "json"}, args...)...).ends(code).stdout.Bytes(), &report))
	return report
}

func TestARecordedRunAnswersNewQuestions(t *testing.T) {
	d := newDesk(t).withCluster()
	ns := d.recordable("")
	d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out", "--record", "on").ends(0)

	live, again := d.report("out"), d.replay(0, "out")
	for i, result := range live.Measurements {
		if diff := cmp.Diff(result.Metrics, again.Measurements[i].Metrics); diff != "" {
			t.Errorf("%s (-live +replay):\n%s", result.Method, diff)
		}
		if kept := strings.Contains(strings.Join(again.Measurements[i].Notes, " "), "not replayed"); kept != (result.Method == "Exec") {
			t.Errorf("%s has the notes %q", result.Method, again.Measurements[i].Notes)
		}
	}

	d.start("replay", "out", "--expect", "started == 3").ends(0)
	d.start("replay", "out", "--expect", "started <= 2", "--report-dir", "stricter").ends(1, "found 3", "plimsoll history out Pod/web-")
	if page, err := os.ReadFile(d.path("stricter/report.html")); err != nil || !strings.Contains(string(page), "status.phase: Pending → Running") {
		t.Errorf("the page has no history of the slowest pod: %v", err)
	}
	d.start("replay", "out", "--expect", "startd == 3").ends(2, `no measurement has the metric "startd"`)
	workload := "ReplicaExpectations:kind=Deployment,name=web,namespace=" + ns
	d.start("replay", "out", "--measure", workload+",maxPods=3").ends(0)
	d.start("replay", "out", "--measure", workload+",maxPods=2").ends(1, "pods.max <= 2")
	d.start("replay", "out", "--measure", workload+",replicas=4").ends(3, "would have changed the run")
	d.start("replay", "out", "--measure", "ConditionLatency:apiVersion=v1,kind=Pod,labelSelector=app=web,namespace="+ns, "--expect", "ready == 3").ends(0)
	d.start("replay", "out", "--measure", "LeaseCount").ends(3, "record: [{apiVersion: coordination.k8s.io/v1, kind: Lease}]")
	d.start("replay", "out", "--measure", "ClusterReadiness").ends(3, "ClusterReadiness")

	d.start("history", "out", "deployments/web", "-n", ns).ends(0, "Deployment "+ns+"/web", "step    grow", "spec.replicas: 2 → 3", "child   Pod/web-")
	d.start("history", "out", "Secret/s", "-o", "json").ends(0, `"what": "change"`)
	d.start("history", "out", "Pod/absent").ends(2, "has no Pod absent")

	file, err := os.ReadFile(d.path("out/recording.zst"))
	d.must(err)
	decoder, err := zstd.NewReader(nil)
	d.must(err)
	defer decoder.Close()
	plain, err := decoder.DecodeAll(file, nil)
	d.must(err)
	for text, wanted := range map[string]bool{"password": true, "hunter2": false, "aHVudGVyMg": false, "PRIVATE KEY": false} {
		if strings.Contains(string(plain), text) != wanted {
			t.Errorf("the recording holds %q: %t", text, !wanted)
		}
	}
	if info, err := os.Stat(d.path("out/recording.zst")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the recording is not private: %v, %v", info.Mode(), err)
	}

	d.write("out/recording.zst", string(file[:len(file)-20]))
	d.start("replay", "out").ends(3, "the recording ends early")
	d.write("out/recording.zst", "text")
	d.start("replay", "out").ends(2, "not a Plimsoll recording")
}

func TestATighterTimeoutDoesNotPassOnTheRunsOwnWait(t *testing.T) {
	d := newDesk(t).withCluster()
	prefix := d.namespace()
	d.write("s.yaml", strict+"namespace: {prefix: "+prefix+`, enableExistingNamespaces: true}
setup:
- leases: {count: 1, duration: 6s}
measurements:
- {method: LeaseCount, params: {namespace: `+prefix+`-1, count: 0, timeout: 2m}}
steps:
- leases: {abandon: 1}
`)
	d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out", "--record", "on").ends(0)
	expired := "LeaseCount:count=0,namespace=" + prefix + "-1"
	d.start("replay", "out", "--measure", expired+",timeout=1m").ends(0)
	d.start("replay", "out", "--measure", expired+",timeout=10ms").ends(3, "its timeout ran out")
}

func TestAKilledRunReplaysAsInconclusive(t *testing.T) {
	d := newDesk(t).withCluster()
	d.recordable("- sleep: 1h\n")
	run := d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out", "--record", "on")
	d.await("out/recording.zst")
	started := func() error {
		for _, result := range d.replay(3, "out").Measurements {
			if m, _ := result.Metric("started"); result.Method == "PodStartupLatency" && m.Value == 3 && result.Verdict == reports.Inconclusive {
				return nil
			}
		}
		return os.ErrNotExist
	}
	testcluster.Eventually(d, started)
	d.must(run.Process.Kill())
	run.ends(-1)
	d.must(started())
	d.start("cleanup", d.report("out").Run.ID).ends(0)
}

func TestTheLimitEndsTheRecordingAndNotTheRun(t *testing.T) {
	d := newDesk(t).withCluster()
	d.recordable("")
	d.start("run", "s.yaml", "--kubeconfig", "k", "--report-dir", "out", "--record", "on", "--record-limit", "2Ki").ends(0, "its limit of 2KiB")
	for _, result := range d.replay(3, "out").Measurements {
		if result.Method == "PodStartupLatency" && result.Verdict != reports.Inconclusive {
			t.Errorf("got %s past the end of the recording", result.Verdict)
		}
	}
}
