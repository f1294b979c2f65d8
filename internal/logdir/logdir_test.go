package logdir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/internal/redact"
)

func TestLogsAreRedactedPrivateAndReplaceNothing(t *testing.T) {
	g := NewWithT(t)
	scratch, wanted := t.TempDir(), t.TempDir()
	g.Expect(os.WriteFile(filepath.Join(wanted, "a.log"), []byte("theirs"), 0o644)).To(Succeed())
	redactor := redact.New()
	redactor.Add("hunter2-planted")
	broken := errors.New("one node is broken")

	dir, err := Save(redactor, scratch, wanted, func(dir string) error {
		g.Expect(os.WriteFile(filepath.Join(dir, "a.log"), []byte("refused hunter2-planted"), 0o644)).To(Succeed())
		return broken
	})

	g.Expect(err).To(MatchError(broken))
	g.Expect(os.ReadFile(filepath.Join(wanted, "a.log"))).To(BeEquivalentTo("theirs"))
	g.Expect(os.ReadFile(filepath.Join(dir, "a.log"))).To(BeEquivalentTo("refused " + redact.Mark))
	g.Expect(os.Stat(filepath.Join(dir, "a.log"))).To(HaveField("Mode()", os.FileMode(0o600)))
	g.Expect(os.ReadDir(scratch)).To(BeEmpty())
}
