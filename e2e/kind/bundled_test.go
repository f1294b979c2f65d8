//go:build kind

package kind_test

import (
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Each of these makes a cluster of its own, which takes too long for CI: run `make test-kind-bundled`.
var _ = Describe("On kind", Label("bundled"), func() {
	AfterEach(expectNothingLeft)
	passes := func(scenario string, flags ...string) outcome {
		dir := GinkgoT().TempDir()
		plimsoll(0, append([]string{"run", scenario, "--report-dir", dir}, flags...)...)
		return readOutcome(dir)
	}

	entries, err := os.ReadDir("../../scenarios/bundled")
	if err != nil {
		panic(err)
	}
	for _, entry := range entries {
		if entry.IsDir() {
			It("the bundled scenario "+entry.Name()+" passes unchanged", func() {
				Expect(passes(entry.Name(), "--cluster", "kind", "--nodes", "2").Run.Clusters[0].Provider).To(Equal("kind"))
			})
		}
	}

	It("one scenario has two clusters", func() {
		Expect(passes("testdata/two-clusters.yaml").Run.Clusters).To(HaveEach(HaveField("Provider", "kind")))
	})
})
