//go:build unix

package cli

import (
	"os"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func loaderFolder(t *testing.T) func(string) string {
	return folderWith(t, map[string]string{
		"config.yaml": `name: pods{{.Nodes}}
tuningSets: [{name: all, parallelismLimitedLoad: {parallelismLimit: 2}}]
steps:
- name: Start
  measurements: [{Identifier: Startup, Method: PodStartupLatency, Params: {action: start, labelSelector: group=loader, threshold: {{DefaultParam .CL2_LIMIT "5m"}}}}]
- name: Create
  phases: [{namespaceRange: {min: 1, max: 1}, replicasPerNamespace: 2, tuningSet: all, objectBundle: [{basename: p, objectTemplatePath: pod.yaml}]}]
- name: Wait
  measurements: [{Identifier: Pods, Method: WaitForRunningPods, Params: {desiredPodCount: 2, labelSelector: group=loader, timeout: 5m}}]
- name: Gather
  measurements: [{Identifier: Startup, Method: PodStartupLatency, Params: {action: gather}}]
- name: Nap
  sleep: 1h
`,
		"pod.yaml":   "{apiVersion: v1, kind: Pod, metadata: {labels: {group: loader}}, spec: {containers: [{name: c, image: pause}]}}",
		"loose.yaml": "CL2_LIMIT: 6m",
		"tight.yaml": "CL2_LIMIT: 1ns",
		"nbsp.yaml":  "CL2_LIMIT:\u00a01s",
		"suite.yaml": "- {identifier: tight, configPath: $DIR/config.yaml, overridePaths: [$DIR/tight.yaml]}\n- {identifier: loose, configPath: $DIR/config.yaml}",
		"lossy.yaml": "- {configPath: $DIR/config.yaml, variableFiles: [$DIR/tight.yaml]}",
		"bad.yaml":   "- {identifier: good, configPath: $DIR/config.yaml}\n- {identifier: bad, configPath: $DIR/absent.yaml}",
	})
}

func TestClusterLoader2CommandLineRunsTestsAndSuites(t *testing.T) {
	t.Parallel()
	in := loaderFolder(t)
	// A stall of the machine widens a time by its length. These pods are slow by more than that, so they surely break a tight limit.
	kubeconfig, err := testcluster.New(t, clusters.Spec{Nodes: 2, PodStartupDelay: 3 * time.Second}).Kubeconfig()
	if err != nil || os.WriteFile(in("kubeconfig"), kubeconfig, 0o600) != nil {
		t.Fatal("no kubeconfig: ", err)
	}
	t.Run("the scenario from init passes", func(t *testing.T) {
		t.Parallel()
		wantOutput(t, 0, "Wrote", "init", in("."))
		wantOutput(t, 0, "PASS", "run", in("scenario.yaml"), "--kubeconfig", in("kubeconfig"), "--report-dir", in("first"), "--set", "REPLICAS=2")
	})
	t.Run("tests and suites", func(t *testing.T) {
		t.Parallel()
		runTestsAndSuites(t, in)
	})
}

func runTestsAndSuites(t *testing.T, in func(string) string) {
	common := []string{"--provider=kind", "--kubeconfig", in("kubeconfig"), "--report-dir", in("out"), "--skip-steps", "Nap", "--testoverrides", in("loose.yaml")}

	wantOutput(t, 0, "PASS", append(common, "--testconfig", in("config.yaml"))...)
	wantFile(t, in("out/report.json"), `"verdict": "pass"`)
	wantFile(t, in("out/junit.xml"), `name="ClusterLoaderV2"`, `failures="0"`, "pods2: [step: 01] Start [00] - Startup")
	wantFile(t, in("out/PodStartupLatency_Startup_pods2_2*.json"), `"Metric": "pod_startup"`, "Perc99")

	// The folder may be used again, and a failed test does not end the suite.
	wantOutput(t, 1, "results of this run are in \\S+junit-2.xml.*FAIL.*PASS", append(common, "--testsuite", in("suite.yaml"))...)
	wantFile(t, in("out/junit.xml"), `failures="0"`, "pods2 overall (")
	wantFile(t, in("out/junit-2.xml"), `failures="2"`, "tight overall (", "loose: [step: 04] Gather [00] - Startup")
	wantFile(t, in("out/PodStartupLatency_Startup_pods2_loose_*.json"))
	wantFile(t, in("out/generatedConfig_pods2_tight.yaml"), "threshold: 1ns")
	wantFile(t, in("out/run-1/report.json"), `"verdict": "fail"`)

	// Another tool's junit.xml stays, and the folder can still be read.
	must(t, os.Mkdir(in("artifacts"), 0o700))
	must(t, os.WriteFile(in("artifacts/junit.xml"), []byte("<testsuite/>"), 0o600))
	wantOutput(t, 0, "PASS", append(common, "--testconfig", in("config.yaml"), "--report-dir", in("artifacts"))...)
	wantContent(t, in("artifacts/junit.xml"), "<testsuite/>")
	wantOutput(t, 0, "^PASS", "report", in("artifacts"))
}

func TestClusterLoader2FlagsAndVariables(t *testing.T) {
	in := loaderFolder(t)
	for name, value := range map[string]string{"KUBECONFIG": "", "PROVIDER": "", "NUM_NODES": "7", "CL2_LIMIT": "9s"} {
		t.Setenv(name, value)
	}
	config, out := "--testconfig="+in("config.yaml"), "--report-dir="+in("out")
	wantOutput(t, 0, "--v is ignored.*--masterip is ignored.*--tear-down-prometheus-server is ignored.*valid",
		"-v", "2", "--masterip", "10.0.0.1", "--enable-prometheus-server", "--tear-down-prometheus-server", config, out, "--dry-run",
		"--overwrite-test-config", "Namespace.Prefix=mine", "--delete-automanaged-namespaces=false")
	wantFile(t, in("out/generatedConfig_pods7.yaml"), "prefix: mine", "deleteAutomanagedNamespaces: false", "threshold: 9s")

	wantOutput(t, 1, "nbsp.yaml:1: .*no-break space", config, "--testoverrides", in("nbsp.yaml"))
	wantOutput(t, 1, "did you mean --kubeconfig", config, "--kubeconfg=x")
	wantOutput(t, 1, "did you mean --enable-prometheus-server", config, "--enable-prometheus")
	for _, flag := range []string{"--override-file=tight.yaml", "--with-prometheus", "--CL2_LIMIT=1s", "--expect=started==2"} {
		wantOutput(t, 1, "a limit may depend on it", config, flag)
	}
	wantOutput(t, 1, `lossy.yaml:1: .*variableFiles`, "--testsuite", in("lossy.yaml"), out)
	wantOutput(t, 1, "there is no --kubeconfig", config, "--provider=gke")
	wantOutput(t, 1, "either --testconfig or --testsuite", config, "--testsuite", in("suite.yaml"))
	wantOutput(t, 1, `bad.yaml:2: \S+absent.yaml`, "--testsuite", in("bad.yaml"), out)
	t.Setenv("KUBECONFIG", in("absent-kubeconfig"))
	wantOutput(t, 1, "absent-kubeconfig", config, out)
}

func TestClusterLoader2VariablesStandInForFlags(t *testing.T) {
	in := folderWith(t, map[string]string{
		"plain.yaml": "name: plain-{{.ImageRegistry}}\nsteps: [{sleep: 1ms}]",
		"keep.yaml":  "name: keep\nnamespace: {deleteAutomanagedNamespaces: false}\nsteps: [{sleep: 1ms}]",
	})
	for name, value := range map[string]string{
		"KUBECONFIG": "", "KUBERNETES_SERVICE_HOST": "", "REGISTRY_K8S_REPO": "mirror", "DELETE_AUTOMANAGED_NAMESPACES": "false", "NODE_PRELOAD_IMAGES": "big",
	} {
		t.Setenv(name, value)
	}
	plain, out := "--testconfig="+in("plain.yaml"), "--report-dir="+in("out")
	wantOutput(t, 0, "NODE_PRELOAD_IMAGES is ignored", plain, out, "--dry-run")
	wantFile(t, in("out/generatedConfig_plain-mirror.yaml"), "deleteAutomanagedNamespaces: false")
	wantOutput(t, 0, "valid", plain, out, "--dry-run", "--registry-k8s-repo=flag")
	wantFile(t, in("out/generatedConfig_plain-flag.yaml"))

	t.Setenv("DELETE_AUTOMANAGED_NAMESPACES", "true")
	wantOutput(t, 0, "valid", "--testconfig="+in("keep.yaml"), out, "--dry-run")
	wantFile(t, in("out/generatedConfig_keep.yaml"), "deleteAutomanagedNamespaces: false")

	t.Setenv("RUN_FROM_CLUSTER", "true")
	wantOutput(t, 1, "KUBERNETES_SERVICE_HOST", plain, out)
	t.Setenv("RUN_FROM_CLUSTER", "perhaps")
	wantOutput(t, 1, `RUN_FROM_CLUSTER.*"perhaps"`, plain, out)
}
