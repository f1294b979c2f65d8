//go:build unix

package main

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/e2e/expect"
	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/promtext"
	"github.com/plimsoll/plimsoll/measurements/apicalls"
	"github.com/plimsoll/plimsoll/measurements/conditions"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/scenarios"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "16") // the tests mostly wait; the command line still overrides this
	m.Run()
}

func TestOperator(t *testing.T) {
	testcluster.SkipIfShort(t)
	g, program := NewWithT(t), filepath.Join(t.TempDir(), "operator")
	output, err := exec.Command("go", "build", "-o", program, ".").CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", output)
	cluster := suite.Start(t.Context(), t, clusters.Spec{Nodes: 1, KubernetesVersion: os.Getenv("PLIMSOLL_TEST_KUBERNETES")})
	client := dynamic.NewForConfigOrDie(cluster.Config())
	var definition unstructured.Unstructured
	text, err := os.ReadFile("../../scenarios/bundled/operator/crd.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(yaml.Unmarshal(text, &definition)).To(Succeed())
	definitions := client.Resource(definition.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions"))
	g.Expect(definitions.Create(t.Context(), &definition, metav1.CreateOptions{})).NotTo(BeNil())
	widgets := client.Resource(schema.GroupVersionResource{Group: "example.plimsoll.dev", Version: "v1", Resource: "widgets"})
	g.Eventually(widgets.List, time.Minute).WithArguments(t.Context(), metav1.ListOptions{}).ShouldNot(BeNil())

	// The scenario has limits on time, so it does not share the API server with the planted hot loop.
	t.Run("the bundled scenario", func(t *testing.T) {
		set := []string{"Program=" + program, "Widgets=20"}
		report := cluster.Run(t.Context(), t, suite.Scenario{Path: "operator", Set: set})
		NewWithT(t).Expect(report).To(And(expect.Pass(), HaveField("Faults", HaveExactElements(HaveField("Targets", HaveLen(1))))))
	})
	t.Run("an upgrade", func(t *testing.T) {
		g, dir := NewWithT(t), t.TempDir()
		live := cluster.Run(t.Context(), t, suite.Scenario{Path: "testdata/upgrade.yaml", Set: []string{"Program=" + program}, ReportDir: dir})
		g.Expect(live).To(expect.Pass())
		replayed, err := scenarios.Replay(t.Context(), dir, scenarios.ReplayOptions{})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(replayed).To(And(expect.Pass(), HaveField("Claims", live.Claims)))
	})
	t.Run("each bug", func(t *testing.T) {
		t.Parallel()
		eachBugIsCaught(t, cluster, program)
	})
	t.Run("a lost reply", func(t *testing.T) {
		t.Parallel()
		aLostReplyAndSettleCatchBugs(t, cluster, program)
	})
	t.Run("its own count", func(t *testing.T) {
		t.Parallel()
		countsAgree(t, cluster, program, widgets)
	})
}

func eachBugIsCaught(t *testing.T, cluster *suite.Cluster, program string) {
	run := func(t *testing.T, b bug) (report *reports.Report, broken []string) {
		report = cluster.Run(t.Context(), t, suite.Scenario{
			Path: "testdata/gate.yaml", Set: []string{"Program=" + program, "Bug=" + string(b), "Prefix=bug" + string(b)},
		})
		for _, result := range report.Measurements {
			for _, check := range result.Checks {
				if check.Verdict == reports.Fail {
					broken = append(broken, check.Expect)
				}
			}
		}
		return report, broken
	}
	healthy, _ := run(t, "")
	NewWithT(t).Expect(healthy).To(expect.Pass())
	for b, line := range map[bug]string{
		listBug:      "calls{verb=list} <= 5",
		hotLoopBug:   "calls{resource=widgets/status} <= 30",
		leakBug:      "memory.max < 80Mi",
		duplicateBug: "calls{resource=configmaps,code=201} == 30",
		rbacBug:      "calls{code=403} == 0",
	} {
		t.Run(string(b), func(t *testing.T) {
			t.Parallel()
			g := NewWithT(t)
			report, broken := run(t, b)
			g.Expect(broken).To(Equal([]string{line}))
			if b == listBug {
				comparison, err := compare.Runs([]*reports.Report{healthy}, []*reports.Report{report}, compare.Options{})
				g.Expect(err).NotTo(HaveOccurred())
				g.Expect(comparison.Changes).To(ContainElement(And(HaveField("Subject.Metric", "lists"), HaveField("Status", compare.Regressed))))
			}
		})
	}
}

// countsAgree compares APICalls with the operator's own metric, while some of its requests are made to fail.
func countsAgree(t *testing.T, cluster *suite.Cluster, program string, widgets dynamic.NamespaceableResourceInterface) {
	g, ctx, k := NewWithT(t), t.Context(), cluster.Expect(t)
	const count = 25
	calls := k.Start(apicalls.New(apicalls.Config{Process: "operator"}))
	ready := k.Start(conditions.New(conditions.Config{APIVersion: "example.plimsoll.dev/v1", Kind: "Widget", Namespace: "default", Count: ptr.To(count), Timeout: 2 * time.Minute}))
	cluster.StartProcess(ctx, t, processes.Spec{
		Name: "operator", Command: []string{program, "--lease-duration=0", "--metrics-address=127.0.0.1:$(PORT_METRICS)"},
		Ports: []string{"metrics"}, Ready: &processes.Probe{Port: "metrics"},
	})
	cluster.Inject(ctx, t, faults.Spec{Type: faults.APITraffic, Process: "operator", FailRate: 0.2})
	for range count {
		widget := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.plimsoll.dev/v1", "kind": "Widget"}}
		widget.SetGenerateName("widget-")
		g.Expect(widgets.Namespace("default").Create(ctx, widget, metav1.CreateOptions{})).NotTo(BeNil())
	}
	g.Expect(ready.Gather(ctx)).To(expect.Pass())
	cluster.Settle(ctx, t, "operator", processes.SettleOptions{Quiet: 100 * time.Millisecond, Shared: true})

	url := fmt.Sprintf("http://127.0.0.1:%d/metrics", k.Env().Options().Processes.Runs("operator")[0].Ports["metrics"])
	g.Eventually(func(g Gomega) { // the last answer may be on its way
		response, err := http.Get(url)
		g.Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		families, err := promtext.Decode(response.Body)
		g.Expect(err).NotTo(HaveOccurred())
		result, err := calls.Gather(ctx)
		g.Expect(err).NotTo(HaveOccurred())
		var total float64
		var codes []string
		for _, own := range families["rest_client_requests_total"].GetMetric() {
			total, codes = total+own.GetCounter().GetValue(), append(codes, own.GetLabel()[0].GetValue())
			g.Expect(result).To(expect.HaveMetric(fmt.Sprintf("calls{code=%s} == %v", codes[len(codes)-1], own.GetCounter().GetValue())))
		}
		g.Expect(result).To(expect.HaveMetric(fmt.Sprint("calls.total == ", total)))
		g.Expect(slices.Sorted(slices.Values(codes))).To(Equal([]string{"200", "201", "503"}))
	}, time.Minute, 200*time.Millisecond).Should(Succeed())
}
