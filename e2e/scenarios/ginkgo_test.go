package scenarios_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

func TestScenariosInGinkgo(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	RegisterFailHandler(Fail)
	RunSpecs(t, "Bundled scenarios")
}

var _ = Describe("a bundled scenario", func() {
	It("passes on a cluster of its own: smoke", SpecTimeout(5*time.Minute), func(ctx SpecContext) {
		Expect(suite.Run(ctx, GinkgoT(), local(), suite.Scenario{Path: "smoke"})).To(expect.Pass())
	})

	It("fails when its fault is planted: rolling-update", SpecTimeout(5*time.Minute), func(ctx SpecContext) {
		spec := local()
		spec.Nodes = 2
		report := suite.Run(ctx, GinkgoT(), spec, suite.Scenario{Path: "rolling-update", Set: []string{"MaxUnavailable=100%"}})
		Expect(report).NotTo(expect.Pass())
		Expect(measured(Default, "update", report)).To(expect.HaveMetric("ready.min < 3"))
	})
})

var _ = ReportAfterSuite("the scenarios' results reach the suite's report", func(ran Report) {
	dir, err := os.MkdirTemp("", "plimsoll-suite-")
	Expect(err).NotTo(HaveOccurred())
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "report.json")
	Expect(expect.WriteReport(path, ran)).To(Succeed())
	report, err := store.Read(path)
	Expect(err).NotTo(HaveOccurred())
	smokePassed := slices.ContainsFunc(report.Steps, func(s reports.Step) bool {
		return s.Name == "a bundled scenario passes on a cluster of its own: smoke" && s.Verdict == reports.Pass
	})
	if smokePassed { // a focus may have left it out
		Expect(measured(Default, "smoke/PodStartupLatency", report)).To(expect.Pass())
	}
})
