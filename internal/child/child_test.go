//go:build unix

package child

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/redact"
)

// start runs a script that prints a line when it is ready. The reader ends only once every process of the script has.
func start(t *testing.T, script string) (*Process, *bufio.Reader) {
	t.Helper()
	output, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { output.Close() })
	defer input.Close()
	command := exec.Command("sh", "-c", script)
	command.Stdout = input
	process, err := Start(command)
	if err != nil {
		t.Fatal(err)
	}
	if err := output.SetReadDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	reader := bufio.NewReader(output)
	if _, err := reader.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return process, reader
}

func TestWhatACommandLeavesRunningEndsWithIt(t *testing.T) {
	t.Parallel()
	process, output := start(t, "sleep 600 & echo; exit 7")
	if exit, ok := errs.As[*exec.ExitError](process.Wait(t.Context())); !ok || exit.ExitCode() != 7 {
		t.Errorf("got %v, want exit status 7", exit)
	}
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("a process survived: %v", err)
	}
}

func TestCancellingAsksFirstAndThenKills(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out the grace period")
	}
	t.Parallel()
	process, output := start(t, "trap 'echo asked' TERM; echo; while :; do sleep 1; done")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := process.Wait(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if rest, err := io.ReadAll(output); err != nil || string(rest) != "asked\n" {
		t.Errorf("got %q, %v", rest, err)
	}
}

func TestAMissingProgramIsAnError(t *testing.T) {
	t.Parallel()
	if _, err := Start(exec.Command("no-such-program")); !errors.Is(err, exec.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestAPausedCommandDoesNotOutliveAKilledOwner(t *testing.T) {
	t.Parallel()
	if os.Getenv("PLIMSOLL_TEST_OWNER") != "" {
		command := exec.Command("sh", "-c", "trap '' HUP; sleep 600")
		command.Stdout = os.Stdout
		process, err := Start(command)
		if err != nil || process.Pause(true) != nil {
			t.Fatal(err)
		}
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	owner := exec.Command(os.Args[0], "-test.run="+t.Name())
	owner.Env = append(os.Environ(), "PLIMSOLL_TEST_OWNER=1")
	output, err := owner.StdoutPipe()
	if err != nil || owner.Start() != nil {
		t.Fatal(err)
	}
	_ = output.(*os.File).SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("a process survived: %v", err)
	}
	if err := owner.Wait(); err == nil || err.Error() != "signal: killed" {
		t.Errorf("the owner ended with %v", err)
	}
}

func TestALogIsPrivateAndRedactedAndReplacesNothing(t *testing.T) {
	t.Parallel()
	g, redactor := gomega.NewWithT(t), redact.New()
	redactor.Add("hunter2-canary")
	taken := filepath.Join(t.TempDir(), "a.log")
	g.Expect(os.WriteFile(taken, []byte("theirs"), 0o644)).To(gomega.Succeed())
	log, err := CreateLog(taken, redactor)
	g.Expect(err).NotTo(gomega.HaveOccurred())

	// The sleep holds the output's pipe open after the command has ended.
	process, err := StartLogged(exec.Command("sh", "-c", "printf hunter2; echo -canary >&2; sleep 600 & printf last"), log)
	g.Expect(err).NotTo(gomega.HaveOccurred())
	g.Expect(process.Wait(t.Context())).To(gomega.Succeed())
	g.Expect(log.Close()).To(gomega.Succeed())

	g.Expect(log.Tail()).To(gomega.Equal([]string{"(withheld)", "last"}))
	g.Expect(os.Stat(log.Path())).To(gomega.HaveField("Mode()", os.FileMode(0o600)))
	g.Expect(os.ReadFile(taken)).To(gomega.BeEquivalentTo("theirs"))
}
