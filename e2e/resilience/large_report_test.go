package resilience

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/reports/store"
)

// The test runs the built program, as the race detector makes parsing thirty times slower.
func TestALargeReportOpensInEveryCommand(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the program, and reads 65 MiB five times")
	}
	t.Parallel()
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.CopyFS(dir, os.DirFS("../../cmd/plimsoll/testdata/released/recordings/smoke"))).To(Succeed())
	path := filepath.Join(dir, store.FileName)
	report, err := store.Read(path)
	g.Expect(err).NotTo(HaveOccurred())
	data, err := store.Marshal(report)
	g.Expect(err).NotTo(HaveOccurred())
	// The padding is white space, which is the quickest to parse.
	g.Expect(os.WriteFile(path, append(data, bytes.Repeat([]byte(" "), 65<<20)...), 0o600)).To(Succeed())
	for _, command := range [][]string{
		{"report", dir}, {"replay", dir}, {"history", dir, "Deployment/web"}, {"trend", dir},
		{"compare", "absent", dir, "--allow-missing-base"},
	} {
		output, err := plimsoll(t, command...).CombinedOutput()
		g.Expect(err).NotTo(HaveOccurred(), "%s: %s", command[0], output)
	}

	g.Expect(os.Truncate(path, 1<<30+1)).To(Succeed())
	output, err := plimsoll(t, "report", dir).CombinedOutput()
	g.Expect(err).To(MatchError("exit status 2"))
	g.Expect(string(output)).To(ContainSubstring("over the limit of 1024 MiB"))
}
