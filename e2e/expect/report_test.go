package expect_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/frameworktest"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// suiteDir, when set, makes this test binary run as a Ginkgo suite, with its kubeconfig and report in that folder.
const suiteDir = "PLIMSOLL_TEST_SUITE_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(suiteDir); dir != "" {
		os.Exit(runSuite(dir))
	}
	testcluster.Main(m)
}

type exitCode int

func (c *exitCode) Fail() { *c = 1 }

func runSuite(dir string) int {
	flag.Parse()
	RegisterFailHandler(ginkgo.Fail)
	for i := range 4 {
		ginkgo.It(fmt.Sprint("counts leases ", i), func(ctx ginkgo.SpecContext) {
			config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(dir, "kubeconfig"))
			Expect(err).NotTo(HaveOccurred())
			k := expect.New(ginkgo.GinkgoT(), config)
			nodes := k.Start(leases.New(leases.Config{Namespace: "kube-node-lease", Count: leases.Exactly(testcluster.SharedNodes)}))
			Expect(nodes.Gather(ctx)).To(expect.Pass())
		})
	}
	ginkgo.It("fails", ginkgo.Label("planted"), func() { ginkgo.Fail("on purpose") })
	ginkgo.ReportAfterSuite("Plimsoll", func(suite ginkgo.Report) {
		Expect(expect.WriteReport(filepath.Join(dir, "report.json"), suite)).To(Succeed())
	})
	var code exitCode
	ginkgo.RunSpecs(&code, "Shop")
	return int(code)
}

func TestOneReportForAGinkgoSuite(t *testing.T) {
	t.Parallel()
	kubeconfig, err := testcluster.Shared(t).Kubeconfig()
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for name, c := range map[string]struct {
		command []string
		verdict reports.Verdict
	}{
		"serial, with a failed spec": {[]string{os.Args[0], "-ginkgo.v"}, reports.Fail},
		"parallel":                   {[]string{"go", "tool", "ginkgo", "--procs=2", "-v", "--label-filter=!planted", os.Args[0]}, reports.Pass},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, dir := NewWithT(t), t.TempDir()
			g.Expect(os.WriteFile(filepath.Join(dir, "kubeconfig"), kubeconfig, 0o600)).To(Succeed())
			command := exec.CommandContext(t.Context(), c.command[0], c.command[1:]...)
			command.Env = append(os.Environ(), suiteDir+"="+dir)
			output, err := command.CombinedOutput()
			g.Expect(err == nil).To(Equal(c.verdict == reports.Pass), "%v\n%s", err, output)
			g.Expect(string(output)).To(ContainSubstring(`LeaseCount "counts leases 3": pass`))

			report, err := store.Read(dir)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(report.Verdict).To(Equal(c.verdict))
			g.Expect(report.Run.Scenario).To(Equal("Shop"))
			g.Expect(report.Steps).To(HaveLen(5))
			g.Expect(report.Measurements).To(HaveLen(4))
			g.Expect(report).To(expect.HaveMetric(fmt.Sprint("valid == ", testcluster.SharedNodes)))
		})
	}
}

// fixed is a measurement that always finds the same latency.
type fixed float64

func (fixed) Start(context.Context, *framework.Env) error { return nil }

func (f fixed) Gather(context.Context) (reports.Result, error) {
	result := reports.Result{Method: "Fixed"}
	result.Add(reports.Metric{Name: "latency", Value: float64(f), Unit: reports.Seconds, Better: reports.Lower, Samples: 1})
	limit, _ := reports.ParseExpectation("latency < 10s")
	result.Expect(limit)
	return result, nil
}

func latency(t *testing.T, recorder *expect.Recorder, seconds float64) reports.Result {
	result, err := expect.OnEnv(t, frameworktest.New(t).Env(), expect.RecordTo(recorder)).Start(fixed(seconds)).As("checkout").Gather(t.Context())
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return result
}

func storeLatency(t *testing.T, path string, seconds float64) {
	var recorder expect.Recorder
	latency(t, &recorder, seconds)
	NewWithT(t).Expect(recorder.WriteReport(path, "shop")).To(Succeed())
}

func TestRecorder(t *testing.T) {
	g := NewWithT(t)
	var recorder expect.Recorder
	g.Expect(recorder.Report("shop").Verdict).To(Equal(reports.Inconclusive))
	t.Run("first", func(t *testing.T) { latency(t, &recorder, 1) })
	g.Expect(recorder.Report("shop")).To(expect.Pass())
	t.Run("nobody asserts on this one", func(t *testing.T) { latency(t, &recorder, 11) })

	report := recorder.Report("shop")
	g.Expect(report).NotTo(expect.Pass())
	g.Expect(report.Steps).To(HaveExactElements(HaveField("Name", "TestRecorder/first"), HaveField("Verdict", reports.Pass)))
	g.Expect(report.Measurements).To(HaveExactElements(HaveField("Ordinal", 1), HaveField("Ordinal", 2)))
}

func TestNotRegress(t *testing.T) {
	g, base := NewWithT(t), t.TempDir()
	storeLatency(t, filepath.Join(base, "report.json"), 1)
	var same, slower expect.Recorder
	g.Expect(latency(t, &same, 1.01)).To(expect.NotRegress(base))
	g.Expect(same.Report("shop")).To(expect.NotRegress(base))
	g.Expect(latency(t, &slower, 5)).NotTo(expect.NotRegress(base))
	g.Expect(slower.Report("shop")).NotTo(expect.NotRegress(base))
	g.Expect(expect.NotRegress(base).Match(latency(t, nil, 1.5))).Error().To(MatchError(ContainSubstring("too few runs")))

	policy := filepath.Join(t.TempDir(), "policy.yaml")
	g.Expect(os.WriteFile(policy, []byte("tolerance: 500%"), 0o600)).To(Succeed())
	g.Expect(slower.Report("shop")).To(expect.NotRegress(base, policy))
	g.Expect(expect.NotRegress(filepath.Join(base, "none")).Match(same.Report("shop"))).Error().To(HaveOccurred())
}

func TestLinksNeitherKindNorCobraNorTheRenderers(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "../../measurements/...").Output()
	g.Expect(err).NotTo(HaveOccurred())
	packages := strings.Fields(string(output))
	g.Expect(packages).To(ContainElement(HaveSuffix("/measurements/replicas")))
	g.Expect(packages).NotTo(ContainElement(MatchRegexp(`^sigs\.k8s\.io/kind|spf13/cobra|^html/template$|/reports/render|/reports/internal/page|^k8s\.io/client-go/kubernetes$`)))
}

func TestDoesNotLinkCEL(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(strings.Fields(string(output))).To(And(ContainElement(HaveSuffix("/framework/fold")), Not(ContainElement(ContainSubstring("cel-go")))))
}
