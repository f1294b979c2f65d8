//go:build unix

package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

// clusterCommand runs `plimsoll cluster ARGS`, and wants an exit code and a pattern in the output.
func clusterCommand(t *testing.T, code int, pattern string, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	got := Main(t.Context(), Options{Args: append([]string{"cluster"}, args...), Stdout: &out, Stderr: &out})
	if got != code || !regexp.MustCompile(pattern).Match(out.Bytes()) {
		t.Fatalf("cluster %v: want exit %d and %q, got exit %d and:\n%s", args, code, pattern, got, &out)
	}
	return out.String()
}

func TestClusterUpListDown(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, name, file := t.Context(), fmt.Sprint("test-", os.Getpid()), filepath.Join(t.TempDir(), "kube config")
	t.Cleanup(func() { _ = provision.Down(context.Background(), name, clusters.Options{}) }) // gone, unless the test failed
	clusterCommand(t, 0, "is up", "up", "--name", name, "--nodes", "2", "--kubeconfig", file)
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the kubeconfig: %v, %v", info, err)
	}
	clusterCommand(t, 2, "exists already", "up", "--name", name, "--kubeconfig", file)
	clusterCommand(t, 2, "kubeconfig of the kept cluster "+name, "up", "--name", name+"-other", "--kubeconfig", file)
	clusterCommand(t, 0, name+` +local +running +v1\.\S+ +2 +https://127`, "list")

	// With its own kubeconfig the cluster is recognised, also by whoever finds its API server stopped.
	reach := func(file string) clusters.Cluster {
		t.Helper()
		cluster, err := provision.Start(ctx, clusters.Spec{Provider: clusters.Existing, Kubeconfig: file}, clusters.Options{})
		check(err)
		return cluster
	}
	first := reach(file)
	if first.Info().Provider != clusters.Local || first.Disposable() {
		t.Fatalf("got %+v", first.Info())
	}
	outage, err := faults.Plan(ctx, first, faults.Spec{Type: faults.StopComponent, Component: clusters.APIServer}, "run")
	check(err)
	check(outage.Apply(ctx, first))
	check(first.Close(ctx))
	clusterCommand(t, 0, name+" +local +broken", "list")
	second := reach(file)
	check(outage.Undo(ctx, second))
	check(second.Close(ctx))

	// Lesser credentials must not be swapped for the administrator's.
	config, err := clientcmd.LoadFromFile(file)
	check(err)
	config.AuthInfos[config.CurrentContext].Impersonate = "guest"
	check(clientcmd.WriteToFile(*config, file+".guest"))
	if info := reach(file + ".guest").Info(); info.Provider != clusters.Existing {
		t.Errorf("as a guest: %+v", info)
	}

	clusterCommand(t, 2, "no kept kind cluster", "down", "--name", name, "--cluster", "kind")
	clusterCommand(t, 0, "is gone", "down", "--name", name)
	clusterCommand(t, 2, "no kept cluster is named", "down", "--name", name)
	if list := clusterCommand(t, 0, `^\[`, "list", "--format", "json"); strings.Contains(list, name) {
		t.Errorf("still listed: %s", list)
	}
	_, err = reserveKubeconfig(ctx, file, name+"-other")
	check(err)
	if _, err := provision.Start(ctx, clusters.Spec{Kubeconfig: file}, clusters.Options{}); exitCodeOf(err) != exitInconclusive {
		t.Errorf("the cluster is still there: %v", err)
	}
}

func TestClusterUpRefusesBeforeItStarts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	theirs, fresh := filepath.Join(dir, "config"), filepath.Join(dir, "fresh")
	if err := os.WriteFile(theirs, []byte("current-context: production\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	clusterCommand(t, 2, "^plimsoll: .* Plimsoll did not write it", "up", "--kubeconfig", theirs)
	clusterCommand(t, 2, "^plimsoll: .* not a plain file", "up", "--kubeconfig", dir)
	clusterCommand(t, 2, "^plimsoll: .* cannot be written", "up", "--kubeconfig", filepath.Join(dir, "no", "such"))
	clusterCommand(t, 2, "^plimsoll: cluster name", "up", "--kubeconfig", fresh, "--name", "../x")
	clusterCommand(t, 2, "use local or kind", "up", "--kubeconfig", fresh, "--cluster", "existing")
	clusterCommand(t, 2, "unknown command", "upp")
	if files, _ := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("left %v", files)
	}
}
