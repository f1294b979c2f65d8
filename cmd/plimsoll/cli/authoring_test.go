package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/scenarios"
)

// wantOutput runs a command, and wants an exit code and a pattern in its output and its errors. It returns the output.
func wantOutput(t *testing.T, code int, pattern string, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	got := Main(t.Context(), Options{Args: args, Stdout: &stdout, Stderr: &stderr})
	if got != code || !regexp.MustCompile("(?s)"+pattern).MatchString(stderr.String()+stdout.String()) {
		t.Fatalf("%q: want exit %d and %q, got exit %d and:\n%s%s", args, code, pattern, got, &stderr, &stdout)
	}
	return stdout.String()
}

// folderWith writes files into a new folder, and returns what gives a path in it.
func folderWith(t *testing.T, files map[string]string) func(name string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(strings.ReplaceAll(text, "$DIR", dir)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return func(name string) string { return filepath.Join(dir, name) }
}

func TestInitWritesAScenarioThatValidatesAndRenders(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "new", "first.yaml")
	wantOutput(t, 0, "Wrote", "init", path)
	wantOutput(t, 2, "is there already", "init", path)
	wantOutput(t, 0, `^\S+first.yaml is valid\n$`, "validate", path)
	wantOutput(t, 0, "replicas: 10\n", "render", path)
	wantOutput(t, 2, "use yaml or json", "render", path, "-o", "xml")
	wantOutput(t, 2, `--set REPLICA has no effect.*did you mean "REPLICAS"`, "validate", path, "--set", "REPLICA=1")
	wantOutput(t, 0, "is valid", "validate", "--strict-warnings", path)
	wantOutput(t, 0, "warning: .*are ignored", "validate", path, "--prometheus-interval=1s")
	wantOutput(t, 2, "are ignored.*warnings count as errors", "validate", "--strict-warnings", path, "--prometheus-interval=1s")
	wantOutput(t, 0, "", append([]string{"validate", "--strict-warnings"}, scenarios.Bundled()...)...)
	var rendered struct {
		Steps []struct{ Scale struct{ Replicas int } }
	}
	err := json.Unmarshal([]byte(wantOutput(t, 0, "", "render", path, "-o", "json", "--set", "REPLICAS=50")), &rendered)
	if err != nil || rendered.Steps[1].Scale.Replicas != 50 {
		t.Errorf("got %+v and %v", rendered, err)
	}
}

func TestValidateListsSkipsAndEveryMistake(t *testing.T) {
	t.Parallel()
	in := folderWith(t, map[string]string{
		"skips.yaml": "steps:\n- measurements: [{method: NegLatency}]",
		"bad.yaml":   "steps:\n- measurements: [{method: LeaseCuont}]\n- {sleep: 1s, cluster: west}",
	})
	wantOutput(t, 0, `skipped: \S+skips.yaml:2: NegLatency: .*cloud`, "validate", in("skips.yaml"))
	wantOutput(t, 1, "1 skipped", "validate", "--fail-on-skip", in("skips.yaml"))
	wantOutput(t, 2, `bad.yaml:2: .*"LeaseCount".*bad.yaml:3: unknown cluster.*skips.yaml is valid`, "validate", in("bad.yaml"), in("skips.yaml"))
}

func TestValidateRefusesAFaultThatTheClusterCannotHave(t *testing.T) {
	t.Parallel()
	scenario := func(cluster string) string {
		return "clusters: [{" + cluster + "}]\nsteps: [fault: {type: stopNodes, count: 1}]"
	}
	kubeconfig := func(server string) string {
		return "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '" + server + "'}}]}"
	}
	in := folderWith(t, map[string]string{
		"pod.yaml":    scenario("inCluster: true"),
		"theirs.yaml": scenario("kubeconfig: theirs"), "theirs": kubeconfig("https://cluster.invalid"),
		"kept.yaml": scenario("kubeconfig: kept"), "kept": kubeconfig("https://127.0.0.1:1"),
		"later.yaml": scenario("kubeconfig: absent"),
	})
	wantOutput(t, 2, "pod.yaml:2: .*not an existing one", "validate", in("pod.yaml"))
	wantOutput(t, 2, "theirs.yaml:2: .*not an existing one", "validate", in("theirs.yaml"))
	wantOutput(t, 0, "is valid", "validate", in("kept.yaml"), in("later.yaml"))
	wantOutput(t, 0, "is valid", "validate", in("pod.yaml"), "--cluster", "local")
}

func TestExplainSchemaAndCompletion(t *testing.T) {
	t.Parallel()
	wantOutput(t, 0, "Pass rule:.*maxRenewalAge +duration.*valid.min", "explain", "LeaseCount")
	wantOutput(t, 0, "stopNodes", "explain", "fault")
	wantOutput(t, 2, `did you mean "LeaseCount"`, "explain", "LeaseCuont")
	wantOutput(t, 0, `"\$schema".*maxRenewalAge`, "schema")
	wantOutput(t, 0, "LeaseCount\nLeaseGarbageCollection\n:", cobra.ShellCompRequestCmd, "explain", "Lease")
	wantOutput(t, 0, "^[^\n]*\nsmoke\n:", cobra.ShellCompRequestCmd, "run", "smo")
	wantOutput(t, 0, "plimsoll run smoke.*Variables", "explain", "smoke")
	wantOutput(t, 0, "LeaseCount\n", cobra.ShellCompRequestCmd, "observe", "--measure", "L")
}

func TestEveryCommandHasAnExample(t *testing.T) {
	t.Parallel()
	for commands := []*cobra.Command{newRootCommand(&app{})}; len(commands) > 0; commands = slices.Concat(commands[1:], commands[0].Commands()) {
		if !strings.Contains(commands[0].Example, commands[0].CommandPath()) {
			t.Errorf("%s has no example", commands[0].CommandPath())
		}
	}
}
