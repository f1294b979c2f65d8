package local

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

// The test data is a kept cluster's folder without its keys and its store. The test gives it new keys and free ports.
func TestReleasedKeptClusterStartsAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts etcd and an API server")
	}
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, opts := t.Context(), clusters.Options{CacheDir: t.TempDir()}
	paths, err := programs.All(ctx, os.Getenv("PLIMSOLL_TEST_KUBERNETES"), clusters.Options{})
	must(err)
	free, err := freeAddresses()
	must(err)
	here := []string{"127.0.0.1:27867", free[programs.Etcd], "127.0.0.1:16049", free[etcdPeer], "12874", strings.TrimPrefix(free[programs.APIServer], "127.0.0.1:")}
	for name, path := range paths {
		here = append(here, "/programs/"+name, path)
	}
	dir := filepath.Join(opts.CacheDir, "local", "kept", "released")
	must(os.MkdirAll(dir, 0o700))
	stored, err := filepath.Glob("testdata/released/*")
	must(err)
	for _, file := range stored {
		text, err := os.ReadFile(file)
		must(err)
		must(os.WriteFile(filepath.Join(dir, filepath.Base(file)), []byte(strings.NewReplacer(here...).Replace(string(text))), 0o600))
	}
	must(writeCredentials(dir, "plimsoll-released", free.url(programs.APIServer)))
	// The release had one user, in the supervisor's group.
	must(os.Rename(filepath.Join(dir, supervisorKubeconfig), filepath.Join(dir, adminKubeconfig)))
	must(os.Remove(filepath.Join(dir, loadKubeconfig)))
	must(os.Remove(filepath.Join(dir, observerKubeconfig)))
	t.Cleanup(func() { must(Delete(ctx, "released", opts)) })
	group, err := keptGroup("released", opts)
	must(err)
	must(group.Resume(programs.Etcd))
	for _, name := range []string{programs.APIServer, programs.ControllerManager, programs.Scheduler, "kwok"} {
		must(os.WriteFile(filepath.Join(dir, name+".stopped"), nil, 0o600))
	}

	if names, err := List(opts); err != nil || !slices.Equal(names, []string{"released"}) {
		t.Fatalf("the kept clusters are %q, %v", names, err)
	}
	attached, err := Attach(ctx, "released", opts)
	must(err)
	defer attached.Close(ctx)
	c := attached.(*cluster)
	if info, spec := c.Info(), c.state.Spec; info.KubernetesVersion != "v1.34.3" || info.Nodes != 3 || c.Disposable() ||
		spec.Zones != 2 || spec.PodsPerNode != 50 || spec.JobDuration != 2*time.Second {
		t.Errorf("it opened as %+v, with %+v", info, spec)
	}
	must(c.StartComponent(ctx, clusters.APIServer))
}
