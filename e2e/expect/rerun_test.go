package expect_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/reports/store"
)

func TestASuitesReportLosesNoFile(t *testing.T) {
	t.Parallel()
	g, dir := NewWithT(t), t.TempDir()
	var recorder expect.Recorder
	for _, name := range []string{"first", "second", "third"} {
		g.Expect(recorder.WriteReport(filepath.Join(dir, "suite.json"), name)).To(Succeed())
	}
	g.Expect(store.ReadRuns(dir)).To(ConsistOf(HaveField("Run.Scenario", "third")))
	copies, _ := filepath.Glob(filepath.Join(dir, "suite.json.*.old"))
	g.Expect(copies).To(ConsistOf(
		WithTransform(store.Read, HaveField("Run.Scenario", "first")),
		WithTransform(store.Read, HaveField("Run.Scenario", "second")),
	))

	theirs := filepath.Join(dir, "ginkgo.json")
	g.Expect(os.WriteFile(theirs, []byte("[]"), 0o600)).To(Succeed())
	g.Expect(recorder.WriteReport(theirs, "fourth")).To(MatchError(fs.ErrExist))
	g.Expect(os.ReadFile(theirs)).To(BeEquivalentTo("[]"))
}
