//go:build unix

package process

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// Supported says why programs cannot be run on this system, or returns nil.
func Supported() error { return nil }

// leashScript waits for the end of its input, which the kernel brings about when the owner dies,
// then removes the folder and kills its own process group.
const leashScript = `trap '' HUP INT TERM; read -r _; [ -z "$1" ] || rm -rf -- "$1"; kill -s KILL 0`

// leash is a shell that leads the programs' process group. Unlike a parent-death signal it works on macOS,
// and covers grandchildren. The group also keeps a terminal's Ctrl-C from a cluster that is still to be measured.
type leash struct {
	shell *exec.Cmd
	input io.Closer
	once  sync.Once
}

// newLeash starts the shell, which keeps the held files open for as long as it lives.
func newLeash(dir string, held ...*os.File) (*leash, error) {
	shell := exec.Command("/bin/sh", "-c", leashScript, "plimsoll-leash", dir)
	shell.Env = []string{"PATH=/bin:/usr/bin:" + os.Getenv("PATH")}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.ExtraFiles = held
	input, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := shell.Start(); err != nil {
		return nil, fmt.Errorf("starting the shell that cleans up after a kill: %w", err)
	}
	return &leash{shell: shell, input: input}, nil
}

// hold makes cmd start on the leash or, if that is nil, in a session of its own.
func (l *leash) hold(cmd *exec.Cmd) {
	if l == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		return
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: l.shell.Process.Pid}
}

// release kills everything on the leash.
func (l *leash) release() {
	if l == nil {
		return
	}
	l.once.Do(func() {
		_ = l.input.Close()
		_ = l.shell.Wait() // it kills itself
	})
}

// lockForChild returns an empty, locked file. The lock lasts while any process has that handle open.
func lockForChild(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		_ = f.Close()
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return f, nil
}
