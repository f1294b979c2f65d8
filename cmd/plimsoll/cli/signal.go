package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// echoWindow is how long a repeat counts as the same signal: wrappers such
// as timeout(1) signal both the process and its group.
const echoWindow = time.Second

// signalError is the cause of a context that a signal ended.
type signalError struct{ signal syscall.Signal }

func (e signalError) Error() string { return "received signal: " + e.signal.String() }

func (e signalError) exitCode() int { return 128 + int(e.signal) }

// cancelOnSignal ends the context at the first signal. A later one has its usual effect, and ends the process.
func cancelOnSignal(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// A reader that goes away, as with `| head`, must not end a run before it has cleaned up.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	stopped := make(chan struct{})
	go func() {
		defer signal.Stop(signals)
		select {
		case received := <-signals:
			cancel(signalError{received.(syscall.Signal)})
		case <-stopped:
		}
		select {
		case <-time.After(echoWindow):
		case <-stopped:
		}
	}()
	return ctx, func() {
		signal.Stop(brokenPipes)
		close(stopped)
		cancel(nil)
	}
}
