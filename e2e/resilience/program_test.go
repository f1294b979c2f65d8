package resilience

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
)

// program is the one build of plimsoll that the tests share. It has no race detector, as a user's has none.
var program struct {
	once   sync.Once
	dir    string
	output []byte
	err    error
}

// plimsoll returns a command that runs the program with a cache of its own.
func plimsoll(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	program.once.Do(func() {
		program.dir, program.err = os.MkdirTemp("", "plimsoll-test-")
		if program.err == nil {
			program.output, program.err = exec.Command("go", "build", "-o", program.dir, "../../cmd/plimsoll").CombinedOutput()
		}
	})
	NewWithT(t).Expect(program.err).NotTo(HaveOccurred(), "%s", program.output)
	command := exec.CommandContext(t.Context(), filepath.Join(program.dir, "plimsoll"), args...)
	command.Env = append(command.Environ(), "PLIMSOLL_CACHE="+t.TempDir())
	return command
}
