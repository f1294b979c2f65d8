//go:build unix

package programs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

func script(t *testing.T, dir, name, body string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body), 0o700)); err != nil {
		t.Error(err)
	}
}

func TestProgramsAreInstalledOnceAndAgainIfDamaged(t *testing.T) {
	var installs atomic.Int32
	var fail error
	s := source{key: "tool", doing: "making tool", names: []string{"tool"}, install: func(_ context.Context, dir string) error {
		installs.Add(1)
		script(t, filepath.Join(dir, "bin"), "tool", "")
		time.Sleep(50 * time.Millisecond)
		return fail
	}}
	opts := clusters.Options{CacheDir: t.TempDir()}

	fail = errors.New("cut short")
	if _, err := s.get(t.Context(), opts); !errors.Is(err, fail) || !errors.Is(err, clusters.ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	fail = nil
	for _, want := range []int32{2, 3} {
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				if _, err := s.get(t.Context(), opts); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		paths, _ := s.cached(opts)
		if err := os.Remove(paths["tool"]); err != nil || installs.Load() != want {
			t.Fatalf("%d installs, want %d: %v", installs.Load(), want, err)
		}
	}
}

func TestTheRouteTaken(t *testing.T) {
	const make3 = `PATH=/bin:/usr/bin; mkdir -p "$d"; for p in kube-apiserver kube-controller-manager kube-scheduler; do : >"$d/$p"; chmod +x "$d/$p"; done`
	const conda, goTool, broken = `d=$5/bin; ` + make3, `d=bin; ` + make3, `echo no network; exit 1`
	for name, c := range map[string]struct {
		tools                map[string]string
		version, in, outcome string
	}{
		"conda is quickest":  {map[string]string{"mamba": conda, "go": goTool}, "", "conda-kubernetes-1.34.3", "chose Kubernetes 1.34.3"},
		"only Go":            {map[string]string{"go": goTool}, "", "/kubernetes-1.37.2", "chose Kubernetes 1.37.2"},
		"conda fails":        {map[string]string{"conda": broken, "go": goTool}, "", "/kubernetes-1.37.2", "no network"},
		"1.37 is asked for":  {map[string]string{"micromamba": conda, "go": goTool}, "1.37", "/kubernetes-1.37.2", "building Kubernetes 1.37.2"},
		"1.34 without conda": {map[string]string{"go": goTool}, "1.34", "", "none of micromamba, mamba and conda is on PATH"},
		"nothing":            {nil, "", "", "go is not on PATH"},
		"another patch":      {nil, "1.34.1", "", `not "1.34.1"`},
	} {
		t.Run(name, func(t *testing.T) {
			tools := t.TempDir()
			for tool, body := range c.tools {
				script(t, tools, tool, body)
			}
			t.Setenv("PATH", tools)
			var said string
			opts := clusters.Options{CacheDir: t.TempDir(), Progress: func(line string) { said += line + "\n" }}
			paths, err := kubernetes(t.Context(), c.version, opts)
			if err != nil {
				said += err.Error()
			}
			if (err != nil) != (c.in == "") || !strings.Contains(paths[Scheduler], c.in) || !strings.Contains(said, c.outcome) {
				t.Errorf("got %v, and: %s", paths, said)
			}
		})
	}
}

func TestShippedProgramsNeedNoToolAndNoCache(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(filepath.Dir(self), "plimsoll-programs")
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	for _, name := range append(kubernetesNames(), Etcd) {
		script(t, dir, name, "echo Kubernetes v1.34.3")
	}
	t.Setenv("PATH", t.TempDir())
	opts := clusters.Options{CacheDir: t.TempDir()}
	for _, version := range []string{"", "1.34"} {
		if paths, err := All(t.Context(), version, opts); err != nil || !strings.HasSuffix(paths[APIServer], "plimsoll-programs/kube-apiserver") {
			t.Errorf("version %q: got %v, %v", version, paths, err)
		}
	}
	if _, err := All(t.Context(), "1.37", opts); err == nil || !strings.Contains(err.Error(), "go is not on PATH") {
		t.Errorf("another version: got %v", err)
	}
}

func TestBinDirMustHoldTheVersionAskedFor(t *testing.T) {
	opts := clusters.Options{BinDir: t.TempDir(), CacheDir: t.TempDir()}
	for _, name := range append(kubernetesNames(), Etcd) {
		script(t, opts.BinDir, name, "echo Kubernetes v1.35.1")
	}
	if paths, err := All(t.Context(), "v1.35", opts); err != nil || paths[Etcd] != filepath.Join(opts.BinDir, Etcd) {
		t.Errorf("got %v, %v", paths, err)
	}
	if _, err := All(t.Context(), "1.34", opts); err == nil || !strings.Contains(err.Error(), "holds Kubernetes 1.35.1, not 1.34") {
		t.Errorf("got %v", err)
	}
}

func TestTheStampedVersionIsThePinnedOne(t *testing.T) {
	if !strings.Contains(kubernetesMod, "k8s.io/kubernetes v"+builtVersion+" ") {
		t.Errorf("modules/kubernetes.mod does not pin %s", builtVersion)
	}
}
