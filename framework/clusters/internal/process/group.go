// Package process runs the programs of a cluster, so that they end with this process or, if asked, outlive it.
//
// All state is in a folder, so any process can take over. A running program holds a lock on its NAME.pid file,
// which tells a live program from a reused process id.
package process

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll/plimsoll/framework/clusters/internal/poll"
	"github.com/plimsoll/plimsoll/internal/filelock"
)

// Program is a command line. It runs in its group's folder, with its output in NAME.log.
type Program struct {
	Name string   `json:"name"`
	Path string   `json:"path"`
	Args []string `json:"args"`
	// Env has the variables, as NAME=VALUE, that it gets beside the group's.
	Env []string `json:"env,omitempty"`
	// Inherit starts the program in this process's environment and working folder, and leaves it to enter the group's.
	// It is for this executable itself, in which a user's packages may need both to initialise.
	Inherit bool `json:"inherit,omitempty"`
}

// Group is the programs that run in one folder.
type Group struct {
	dir      string
	watchdog *watchdog // nil if the programs outlive this process

	mu    sync.Mutex
	exits map[string]chan string // how each child of this process ended
}

// Detached returns a group whose programs outlive this process. The folder may hold running ones already.
func Detached(dir string) *Group {
	return &Group{dir: dir, exits: map[string]chan string{}}
}

// Dir returns the group's folder.
func (g *Group) Dir() string { return g.dir }

func (g *Group) file(name, ext string) string { return filepath.Join(g.dir, name+ext) }

// control is a lock on the folder itself. A lock file could be made anew while the folder is being removed.
func (g *Group) control() *flock.Flock { return flock.New(g.dir, flock.SetFlag(os.O_RDONLY)) }

// exclusively keeps other goroutines and processes from starting or stopping programs meanwhile.
func (g *Group) exclusively(do func() error) error {
	lock := g.control()
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return do()
}

// Start records a program and starts it, unless one of that name runs.
func (g *Group) Start(p Program) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	if err := os.WriteFile(g.file(p.Name, ".command"), data, 0o600); err != nil {
		return err
	}
	return g.Resume(p.Name)
}

// Resume starts a recorded program again, unless it runs.
func (g *Group) Resume(name string) error {
	return g.exclusively(func() error {
		if err := g.spawn(name); err != nil {
			return err
		}
		return g.Unstop(name)
	})
}

// Unstop forgets that a program was stopped on purpose, and leaves its start to Revive.
func (g *Group) Unstop(name string) error { return os.RemoveAll(g.file(name, ".stopped")) }

// Revive calls prepare and starts a recorded program again, unless it runs or was stopped on purpose.
func (g *Group) Revive(name string, prepare func()) (restarted bool, err error) {
	err = g.exclusively(func() error {
		if g.Stopped(name) || g.Running(name) {
			return nil
		}
		prepare()
		restarted = true
		return g.spawn(name)
	})
	return restarted, err
}

func (g *Group) spawn(name string) error {
	if g.Running(name) {
		return nil
	}
	var p Program
	data, err := os.ReadFile(g.file(name, ".command"))
	if err == nil {
		err = json.Unmarshal(data, &p)
	}
	if err != nil {
		return fmt.Errorf("starting %s: %w", name, err)
	}
	log, err := os.OpenFile(g.file(name, ".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	pidFile, err := lockForChild(g.file(name, ".pid"))
	if err != nil {
		return err
	}
	defer pidFile.Close()

	cmd := exec.Command(p.Path, p.Args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = g.dir, log, log
	// The user's ETCD_* settings, proxies and home folder must not reach the programs.
	cmd.Env = []string{"HOME=" + g.dir, "TMPDIR=" + g.dir, "PATH=" + os.Getenv("PATH")}
	if p.Inherit {
		cmd.Dir, cmd.Env = "", os.Environ()
	}
	cmd.Env = append(cmd.Env, p.Env...)
	cmd.ExtraFiles = []*os.File{pidFile}
	g.watchdog.Adopt(cmd)
	if err := startInBatchMode(cmd); err != nil {
		return fmt.Errorf("starting %s: %w", name, err)
	}
	exit := make(chan string, 1)
	g.mu.Lock()
	g.exits[name] = exit
	g.mu.Unlock()
	go func() {
		_ = cmd.Wait() // the state says it all
		exit <- cmd.ProcessState.String()
		close(exit)
	}()
	if _, err := pidFile.WriteString(strconv.Itoa(cmd.Process.Pid)); err != nil {
		return errors.Join(err, cmd.Process.Kill())
	}
	return nil
}

// Programs names the programs that the folder records, running or not.
func (g *Group) Programs() (names []string) {
	entries, _ := os.ReadDir(g.dir) // no folder, no programs
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".command"); ok {
			names = append(names, name)
		}
	}
	return names
}

// Running reports whether the program is alive.
func (g *Group) Running(name string) bool { return filelock.MayBeHeld(g.file(name, ".pid")) }

// Stopped reports whether the program was stopped on purpose.
func (g *Group) Stopped(name string) bool {
	_, err := os.Stat(g.file(name, ".stopped"))
	return err == nil
}

// Died reports whether the program has ended unasked.
func (g *Group) Died(name string) bool {
	if g.Running(name) {
		return false
	}
	died := true // stands if the folder has gone
	_ = g.exclusively(func() error {
		died = !g.Running(name) && !g.Stopped(name)
		return nil
	})
	return died
}

// Stop kills a program and waits until it is gone.
func (g *Group) Stop(name string) error {
	return g.exclusively(func() error { return g.stop(name) })
}

func (g *Group) stop(name string) error {
	// On a full disk the marker cannot be written, and the program must go all the same.
	return errors.Join(os.WriteFile(g.file(name, ".stopped"), nil, 0o600), g.kill(name))
}

func (g *Group) kill(name string) error {
	if !g.Running(name) {
		return nil
	}
	data, err := os.ReadFile(g.file(name, ".pid"))
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(string(data))
	if err != nil || pid <= 1 {
		return fmt.Errorf("%s holds no process id", g.file(name, ".pid"))
	}
	if p, err := os.FindProcess(pid); err == nil {
		_ = p.Kill() // the wait below tells whether it worked
		_ = p.Release()
	}
	gone := func(context.Context) (bool, error) { return !g.Running(name), nil }
	if wait.PollUntilContextTimeout(context.Background(), 2*time.Millisecond, 30*time.Second, true, gone) != nil {
		return fmt.Errorf("%s (process %d) does not end", name, pid)
	}
	g.exitStatus(name) // a dying program frees its lock before its ports
	return nil
}

// exitStatus waits briefly for a child of this process to be reaped, and says how it ended.
func (g *Group) exitStatus(name string) string {
	g.mu.Lock()
	exit := g.exits[name]
	g.mu.Unlock()
	if exit == nil {
		return ""
	}
	select {
	case status := <-exit:
		return status
	case <-time.After(2 * time.Second):
		return ""
	}
}

// ExitError describes the end of a program, with the last lines of its log.
func (g *Group) ExitError(name string) error {
	status := g.exitStatus(name)
	if status == "signal: killed" { // its log knows nothing of that
		return fmt.Errorf("%s ended unasked (%s), as happens when the machine runs out of memory", name, status)
	}
	if status != "" {
		status = " (" + status + ")"
	}
	return fmt.Errorf("%s ended unasked%s; %s", name, status, g.LogTail(name))
}

// Await polls ready until it returns nil. It gives up when ctx ends or one of the named programs dies.
func (g *Group) Await(ctx context.Context, ready func(context.Context) error, names ...string) error {
	var exitErr error
	err := poll.Until(ctx, 20*time.Millisecond, func(ctx context.Context) error {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		if i := slices.IndexFunc(names, g.Died); i >= 0 {
			exitErr = g.ExitError(names[i])
			return nil // there is nothing more to wait for
		}
		return err
	})
	return cmp.Or(exitErr, err)
}

// Destroy kills every program and removes the folder. It may be repeated.
func (g *Group) Destroy() error {
	// It is held to the end, or a supervisor would revive a program whose marker has just been removed.
	lock := g.control()
	_ = lock.Lock() // fails if the folder has gone, or on a system that runs no programs
	defer lock.Close()
	// They end side by side, as the system takes a while to free a large program's memory.
	var stops errgroup.Group
	for _, name := range g.Programs() {
		stops.Go(func() error {
			err := g.stop(name)
			if g.Running(name) {
				return err
			}
			return nil
		})
	}
	err := stops.Wait()
	g.watchdog.Release()
	if err != nil {
		return err // keep the process ids for another attempt
	}
	return os.RemoveAll(g.dir)
}
