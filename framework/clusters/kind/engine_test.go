//go:build unix

package kind

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/kind/pkg/apis/config/defaults"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// fakeEngines makes the given shell `case` branches the only engines on PATH.
// A call that no branch takes succeeds in silence. It returns a function that reads the calls so far.
func fakeEngines(t *testing.T, branches map[engine]string) (clusters.Options, func() string) {
	t.Helper()
	dir := t.TempDir()
	for e, text := range branches {
		script := "#!/bin/sh\necho \"${0##*/} $*\" >>\"${0%/*}/calls\"\ncase \"$*\" in\n" + text +
			"\n--version|-v) echo '" + string(e) + " version 4.9.0';;\nesac\n"
		if err := os.WriteFile(filepath.Join(dir, string(e)), []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
	for _, name := range []string{engineVariable, imageVariable, configVariable} {
		t.Setenv(name, "")
	}
	return clusters.Options{CacheDir: t.TempDir()}, func() string {
		calls, _ := os.ReadFile(filepath.Join(dir, "calls")) // absent until the first
		return string(calls)
	}
}

func TestUnavailable(t *testing.T) {
	const (
		denied  = `ps*) printf 'permission denied while trying to connect\nRun docker --help\n' >&2; exit 1;;`
		stopped = `ps*) echo 'Cannot connect to the Docker daemon' >&2; exit 1;;`
		empty   = `inspect*|pull*) printf 'Trying to pull\nError: manifest unknown\n' >&2; exit 1;;`
	)
	for name, test := range map[string]struct {
		engines map[engine]string
		asked   string
		spec    clusters.Spec
		want    string
	}{
		"no engine":          {want: "install Docker or Podman"},
		"not the one asked":  {engines: map[engine]string{docker: ""}, asked: "podman", want: "podman is not installed"},
		"unknown engine":     {asked: "nerdctl", want: "set it to docker or podman"},
		"podman in disguise": {engines: map[engine]string{docker: `--version) echo podman version 4.9.0;;`}, want: "install Docker or Podman"},
		"no permission":      {engines: map[engine]string{docker: denied}, want: "join the docker group.*permission denied"},
		"no daemon":          {engines: map[engine]string{docker: stopped}, want: "cannot use docker: start it.*Cannot connect"},
		"no node image":      {engines: map[engine]string{docker: empty}, want: "node image kindest/node:v.*`docker load`.*manifest unknown"},
		"podman steps in":    {engines: map[engine]string{docker: stopped, podman: empty}, want: "node image docker.io/kindest/node@sha256:.*`podman load`"},
		"no image to load":   {engines: map[engine]string{docker: empty}, spec: clusters.Spec{Images: []string{"app:1"}}, want: "no image app:1.*build or pull it"},
		"no archive":         {engines: map[engine]string{docker: ""}, spec: clusters.Spec{Images: []string{"app.tar"}}, want: "`docker save`.*app.tar"},
	} {
		t.Run(name, func(t *testing.T) {
			opts, _ := fakeEngines(t, test.engines)
			t.Setenv(engineVariable, test.asked)
			_, err := Create(t.Context(), test.spec, opts)
			if !errors.Is(err, clusters.ErrUnavailable) || !regexp.MustCompile(`^.*`+test.want+`.*$`).MatchString(err.Error()) {
				t.Errorf("got %q, want one line with %q", err, test.want)
			}
		})
	}
}

func TestBadInputCallsNoEngine(t *testing.T) {
	for want, spec := range map[string]clusters.Spec{
		"nodes is -1":                 {Nodes: -1},
		"nodeGracePeriod is 1ns":      {NodeGracePeriod: 1},
		`"latest", not a version`:     {KubernetesVersion: "latest"},
		`"--all" is not the name`:     {Images: []string{"--all"}},
		`node image: "a b"`:           {NodeImage: "a b"},
		`kind.yaml:3: .*nodez.*nodes`: {KindConfig: configFile(t, header+"nodez: []\n")},
		"needs `kind: Cluster`":       {KindConfig: configFile(t, "")},
		`node 1 has the role "boss"`:  {KindConfig: configFile(t, header+"nodes: [{role: boss}]\n")},
		"absent.yaml":                 {KindConfig: "absent.yaml"},
	} {
		opts, calls := fakeEngines(t, map[engine]string{docker: ""})
		_, err := Create(t.Context(), spec, opts)
		if err == nil || errors.Is(err, clusters.ErrUnavailable) || !regexp.MustCompile(want).MatchString(err.Error()) || calls() != "" {
			t.Errorf("got %v after the calls %q, want %q", err, calls(), want)
		}
	}
}

// This follows kind itself as far as its `run` commands, on the default path of each engine.
func TestDefaultImageIsTheOneThatKindRuns(t *testing.T) {
	for _, e := range []engine{docker, podman} {
		t.Run(string(e), func(t *testing.T) {
			opts, calls := fakeEngines(t, map[engine]string{e: `
info*json*) echo '{}';;
"network ls"*) echo 1;;
run*) printf 'noise\nError: no space left on device\n' >&2; exit 1;;`})
			_, err := Create(t.Context(), clusters.Spec{}, opts)
			if !errors.Is(err, clusters.ErrUnavailable) || !strings.HasSuffix(err.Error(), "no space left on device") || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %q", err)
			}
			image := regexp.QuoteMeta(e.nodeImageName(defaults.Image))
			if runs := regexp.MustCompile(`(?m) run --name plimsoll-.* `+image+`$`).FindAllString(calls(), -1); len(runs) != 3 {
				t.Errorf("%d containers of %s in the calls:\n%s", len(runs), image, calls())
			}
			if names, err := List(opts); len(names) > 0 || err != nil {
				t.Errorf("left %q, %v", names, err)
			}
		})
	}
}

func TestDeletesOnlyItsOwn(t *testing.T) {
	opts, calls := fakeEngines(t, map[engine]string{docker: `ps*) echo some-node;;`})
	for _, name := range []string{"dev", "kind/dev", "../dev", ""} {
		if err := Delete(t.Context(), name, opts); err == nil || calls() != "" {
			t.Errorf("deleting %q: %v, after the calls %q", name, err, calls())
		}
	}

	c, err := claim(docker, clusters.Spec{}, opts)
	if err != nil {
		t.Fatal(err)
	}
	if names, _ := List(opts); len(names) > 0 || Delete(t.Context(), c.KindName, opts) == nil {
		t.Errorf("the cluster of a live run was listed (%q) or deleted", names)
	}
	if err := c.owner.Close(); err != nil { // as when the run is killed
		t.Fatal(err)
	}
	if names, _ := List(opts); len(names) != 1 || names[0] != c.KindName {
		t.Errorf("listed %q, want %s", names, c.KindName)
	}
	if err := Delete(t.Context(), c.KindName, opts); err != nil || !strings.HasSuffix(calls(), "="+c.KindName+"\ndocker rm --force --volumes some-node\n") {
		t.Errorf("got %v, after the calls %q", err, calls())
	}
	if _, err := Attach(t.Context(), c.KindName, opts); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("attaching to a deleted cluster: %v", err)
	}
}

func TestFailedDeletionKeepsTheRecord(t *testing.T) {
	opts, _ := fakeEngines(t, map[engine]string{docker: `ps*) echo some-node;; rm*) echo busy >&2; exit 1;;`})
	c, err := claim(docker, clusters.Spec{}, opts)
	if err != nil {
		t.Fatal(err)
	}
	err = c.Close(context.Background())
	if names, _ := List(opts); len(names) != 1 || err == nil || !strings.Contains(err.Error(), "cluster down --name "+names[0]) {
		t.Errorf("got %v, and the list %q", err, names)
	}
}

func TestReleasedRecordOpens(t *testing.T) {
	opts, calls := fakeEngines(t, map[engine]string{docker: `ps*) echo some-node;;`})
	if err := os.CopyFS(filepath.Join(opts.CacheDir, "kind", "clusters", "released"), os.DirFS("testdata/released")); err != nil {
		t.Fatal(err)
	}
	if c, err := open("released", opts); err != nil || c.Spec.Nodes != 2 {
		t.Fatalf("got %+v, %v", c, err)
	}
	if err := Delete(t.Context(), "released", opts); err != nil || !strings.HasSuffix(calls(), "=plimsoll-3vj6z44w\ndocker rm --force --volumes some-node\n") {
		t.Errorf("got %v, after the calls %q", err, calls())
	}
}
