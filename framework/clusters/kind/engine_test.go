//go:build unix

package kind

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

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
		"no such version":    {engines: map[engine]string{docker: empty}, spec: clusters.Spec{KubernetesVersion: "1.36.2"}, want: "node:v1.36.2.*has an image, but .*1.36.4"},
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
	if testing.Short() {
		t.Skip("kind takes seconds to give up on the fake engines")
	}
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

func TestAFailedCreationKeepsTheNodesLogs(t *testing.T) {
	opts, calls := fakeEngines(t, map[engine]string{docker: `
info*json*) echo '{}';;
"network ls"*) echo 1;;
run*) echo made >"$0.nodes";;
rm*) : >"$0.nodes";;
"ps -a "*|"ps --all "*) ! test -s "$0.nodes" || echo some-node;;
inspect*role*) echo control-plane;;
"logs -f"*) echo 'Reached target Multi-User System';;
logs*) echo 'Failed to create control group inotify object';;
exec*) echo 'Error: the node is dead' >&2; exit 1;;`})
	for _, dir := range []string{"", filepath.Join(t.TempDir(), "logs")} {
		opts.LogDir = dir
		_, err := Create(t.Context(), clusters.Spec{Nodes: 1}, opts)
		_, named, _ := strings.Cut(err.Error(), "the nodes' logs are in ")
		log, _ := os.ReadFile(filepath.Join(named, "some-node", "serial.log"))
		if !errors.Is(err, clusters.ErrUnavailable) || !strings.Contains(string(log), "inotify object") || dir != "" && named != dir {
			t.Errorf("got %q, and the log %q", err, log)
		}
		if names, _ := List(opts); len(names) > 0 || !strings.HasSuffix(calls(), "docker rm --force --volumes some-node\n") {
			t.Errorf("left %q, after the calls:\n%s", names, calls())
		}
	}
}

func TestAnImageIsSavedForItsOwnPlatform(t *testing.T) {
	const platform, plain = "save --platform linux/arm64 --output a.tar app:1\n", "save --output a.tar app:1\n"
	for _, test := range []struct {
		engine         engine
		branches, want string
	}{
		{docker, "", "docker " + platform},
		{docker, `*--platform*) echo 'unknown flag: --platform' >&2; exit 125;;`, "docker " + platform + "docker " + plain},
		{podman, "", "podman " + plain},
	} {
		_, calls := fakeEngines(t, map[engine]string{test.engine: "inspect*) echo linux/arm64;;\n" + test.branches})
		if err := test.engine.save(t.Context(), "app:1", "a.tar"); err != nil || !strings.HasSuffix(calls(), test.want) {
			t.Errorf("got %v, after the calls:\n%s", err, calls())
		}
	}
}

func TestLowLimitsAreNamed(t *testing.T) {
	for want, values := range map[string][2]string{
		"^$": {"512\n", "524288\n"},
		"^fs.inotify.max_user_instances is 128, .*`sudo sysctl fs.inotify.max_user_instances=512`$": {"128\n", "1048576\n"},
		"is 128 and fs.inotify.max_user_watches is 8192, .*=512 fs.inotify.max_user_watches=524288": {"128\n", "8192\n"},
	} {
		got := lowLimits(fstest.MapFS{"max_user_instances": {Data: []byte(values[0])}, "max_user_watches": {Data: []byte(values[1])}})
		if !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%q: got %q", values, got)
		}
	}
	if got := lowLimits(fstest.MapFS{}); got != "" {
		t.Errorf("on a system with no such limits: %q", got)
	}
}

// Any other image would be pulled by every node, and the pull timed as start-up.
func TestOurScenariosUseThePauseImageThatKindPreloads(t *testing.T) {
	source, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kind").Output()
	if err != nil {
		t.Fatal(err)
	}
	pause := regexp.MustCompile(`/pause:[\d.]+`)
	settings, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(source)), "images/base/files/etc/containerd/config.toml"))
	files, _ := filepath.Glob("../../../scenarios/bundled/*/*")
	if err != nil || len(files) == 0 {
		t.Fatalf("%d files, %v", len(files), err)
	}
	for _, file := range append(files, "../../../cmd/plimsoll/cli/starter.yaml", "../../../deploy/job.yaml") {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, image := range pause.FindAllString(string(text), -1) {
			if want := string(pause.Find(settings)); image != want {
				t.Errorf("%s has %s, but kind's nodes hold %s", file, image, want)
			}
		}
	}
}
