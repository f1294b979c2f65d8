//go:build unix

package child

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// watchdogScript waits for the end of its input, which the kernel brings about when the owner dies, then removes the
// folder and kills its own process group. The line that it prints says that a signal to the group no longer ends it.
const watchdogScript = `trap '' HUP INT TERM; echo; read -r _; [ -z "$1" ] || rm -rf -- "$1"; kill -s KILL 0`

// Watchdog is a shell that leads a process group, and kills it when this process ends. Unlike a parent-death signal it works
// on macOS, and covers grandchildren. The group also keeps a terminal's Ctrl-C from programs that are still to be measured.
type Watchdog struct {
	shell *exec.Cmd
	input io.Closer
	once  sync.Once
}

// NewWatchdog starts the shell. It keeps the held files open for as long as it lives, and at its end removes dir, if one is named.
func NewWatchdog(dir string, held ...*os.File) (*Watchdog, error) {
	shell := exec.Command("/bin/sh", "-c", watchdogScript, "plimsoll-watchdog", dir)
	shell.Env = []string{"PATH=/bin:/usr/bin:" + os.Getenv("PATH")}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.ExtraFiles = held
	input, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	ready, err := shell.StdoutPipe()
	if err == nil {
		err = shell.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the shell that cleans up after a kill: %w", err)
	}
	_, _ = io.ReadFull(ready, make([]byte, 1)) // a shell that has died still holds the group's id
	return &Watchdog{shell: shell, input: input}, nil
}

// Adopt makes a command start in the watchdog's group or, if that is nil, in a session of its own.
func (l *Watchdog) Adopt(command *exec.Cmd) {
	if l == nil {
		command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		return
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: l.shell.Process.Pid}
}

// Release kills everything in the watchdog's group, which may be nil.
func (l *Watchdog) Release() {
	if l == nil {
		return
	}
	l.once.Do(func() {
		_ = l.input.Close()
		_ = l.shell.Wait() // it kills itself
	})
}
