//go:build unix

package process

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sleeper() Program {
	return Program{Name: "sleeper", Path: "/bin/sh", Args: []string{"-c", "exec sleep 300"}}
}

func TestAnotherHandleStopsAndResumes(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first, second := Detached(dir), Detached(dir)
	destroyLater(t, first)
	check(t, first.Start(sleeper()))
	check(t, second.Stop("sleeper"))
	if restarted, err := first.Revive("sleeper", func() {}); restarted || err != nil || first.Running("sleeper") || first.Died("sleeper") {
		t.Fatalf("a program that was stopped on purpose must stay so, and is no death: %v, %v", restarted, err)
	}
	check(t, second.Resume("sleeper"))
	if !first.Running("sleeper") || first.Stopped("sleeper") {
		t.Fatal("it did not resume")
	}
}

func TestDestroyWhileAnotherHandleSupervises(t *testing.T) {
	t.Parallel()
	for range 50 {
		dir := t.TempDir()
		owner, supervisor := Detached(dir), Detached(dir)
		check(t, owner.Start(sleeper()))
		supervising, stop := context.WithCancel(t.Context())
		revived := make(chan bool)
		go func() {
			var restarted bool
			for supervising.Err() == nil && !restarted {
				again, err := supervisor.Revive("sleeper", func() {})
				restarted = again && err == nil
			}
			revived <- restarted
		}()
		err := owner.Destroy()
		stop()
		if <-revived {
			t.Error("a program of a destroyed group was started again")
		}
		check(t, err)
		if _, err := os.Stat(dir); !os.IsNotExist(err) {
			t.Fatalf("the folder: %v", err)
		}
	}
}

func TestAReusedProcessIDIsLeftAlone(t *testing.T) {
	t.Parallel()
	bystander := Detached(t.TempDir())
	destroyLater(t, bystander)
	check(t, bystander.Start(sleeper()))
	pid, err := os.ReadFile(bystander.file("sleeper", ".pid"))
	check(t, err)
	stale := Detached(t.TempDir())
	check(t, os.WriteFile(stale.file("etcd", ".pid"), pid, 0o600))
	check(t, stale.Destroy())
	if !bystander.Running("sleeper") {
		t.Fatal("the bystander was killed")
	}
}

func TestScratchSweepsOnlyWhatHasNoOwner(t *testing.T) {
	t.Parallel()
	parent := filepath.Join(t.TempDir(), "a b's $HOME, é")
	owned, err := Scratch(parent)
	check(t, err)
	destroyLater(t, owned)
	check(t, owned.Start(sleeper()))
	orphan := Detached(filepath.Join(parent, "orphan"))
	destroyLater(t, orphan)
	check(t, os.Mkdir(orphan.Dir(), 0o700))
	check(t, orphan.Start(sleeper()))

	next, err := Scratch(parent)
	check(t, err)
	check(t, next.Destroy())
	if status := orphan.exitStatus("sleeper"); status != "signal: killed" {
		t.Errorf("the orphan's program: %q", status)
	}
	if _, err := os.Stat(orphan.Dir()); !os.IsNotExist(err) {
		t.Errorf("the orphan's folder: %v", err)
	}
	if !owned.Running("sleeper") {
		t.Error("a live run was swept")
	}
}

func TestTheUsersSettingsDoNotReachAProgram(t *testing.T) {
	t.Setenv("ETCD_LISTEN_CLIENT_URLS", "secret")
	g := Detached(t.TempDir())
	check(t, g.Start(Program{Name: "env", Path: "/bin/sh", Args: []string{"-c", `echo "[$ETCD_LISTEN_CLIENT_URLS]"; exit 3`}}))
	err := g.Await(t.Context(), func(context.Context) error { return errors.New("not yet") }, "env")
	if want := "env ended unasked (exit status 3); its log ends:\n  []"; err == nil || err.Error() != want {
		t.Errorf("got %q, want %q", err, want)
	}
}

func TestRunEndsGrandchildrenWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	// Run returns only once the grandchild has let go of the output too.
	if err := Run(ctx, exec.Command("/bin/sh", "-c", "sleep 3600 & wait")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	if err := Run(t.Context(), exec.Command("/bin/sh", "-c", "echo why >&2; exit 1")); err == nil || !strings.HasSuffix(err.Error(), "exit status 1:\n  why") {
		t.Errorf("got %v", err)
	}
}

func destroyLater(t *testing.T, g *Group) {
	t.Cleanup(func() { check(t, g.Destroy()) })
}
