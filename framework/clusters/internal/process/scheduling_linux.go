package process

import (
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// timerSlack is how late the kernel may wake a program. A busy Go program otherwise wakes a thread every 20 µs, only to look around.
const timerSlack = 3 * time.Millisecond

// startInBatchMode starts a program that does not take the core from another each time that it is woken.
// The programs of a cluster wake each other for every request, and each change of program empties the core's caches.
func startInBatchMode(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		// The child inherits both settings from this thread, which is never unlocked and so ends with the goroutine.
		runtime.LockOSThread()
		// A sandbox may refuse either, and the program is then only slower.
		if attributes, err := unix.SchedGetAttr(0, 0); err == nil && attributes.Policy == unix.SCHED_NORMAL {
			attributes.Policy = unix.SCHED_BATCH
			_ = unix.SchedSetAttr(0, attributes, 0)
		}
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0, 0, 0)
		started <- cmd.Start()
	}()
	return <-started
}
