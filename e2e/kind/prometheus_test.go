//go:build kind

package kind_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/reports"
)

// gateOnPodMonitor runs one config twice side by side: with a healthy operator, and with one that has a bug.
func gateOnPodMonitor(s site) {
	const folder = "testdata/prometheus/"
	s.run(0, folder+"setup.yaml", "--keep")
	begin := func(flags ...string) func(code int) outcome {
		dir := GinkgoT().TempDir()
		session := start(append([]string{
			"--testconfig=" + folder + "config.yaml", "--provider=kind", "--kubeconfig=" + s.kubeconfig, "--report-dir=" + dir,
			"--enable-prometheus-server=true", "--prometheus-additional-monitors-path=" + folder + "monitors",
			"--prometheus-interval=10s", // two servers and a hot loop share the machine
		}, flags...)...)
		return func(code int) outcome {
			GinkgoHelper()
			Expect(session.Wait(patience).ExitCode()).To(Equal(code))
			return readOutcome(dir)
		}
	}
	healthy, looping := begin("--set=Prefix=healthy"), begin("--set=Prefix=looping", "--set=Bug=hot-loop")

	Expect(healthy(0).Measurements).To(HaveEach(HaveField("Verdict", reports.Pass)))
	o := looping(1)
	Expect(o.result("Operator")).To(And(HaveField("Verdict", reports.Fail), HaveField("Reason", MatchRegexp(`^value{query=most} is \d+, above 10$`))))
	Expect(o.result("Cluster").Verdict).To(Equal(reports.Pass))
}
