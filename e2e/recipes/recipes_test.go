package recipes

import (
	"context"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsv1client "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/internal/testing/manual"
	"github.com/plimsoll/plimsoll/reports"
)

// operatorPrefix starts the name of a link to the test binary, which then runs as an operator. The rest of the name is its pods' image.
const operatorPrefix = "operator-"

func TestMain(m *testing.M) {
	if image, isOperator := strings.CutPrefix(filepath.Base(os.Args[0]), operatorPrefix); isOperator {
		if err := runOperator(image); err != nil {
			log.Fatal(err)
		}
		return
	}
	m.Run()
}

// runOperator applies one Deployment, and waits for its end.
func runOperator(image string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	deployment := `{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 2, selector: {matchLabels: {app: shop}},
		template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: shop, image: ` + image + `}]}}}}`
	_, err = appsv1client.NewForConfigOrDie(config).Deployments("default").
		Patch(ctx, "shop", types.ApplyPatchType, []byte(deployment), metav1.PatchOptions{FieldManager: "operator"})
	if err == nil {
		<-ctx.Done()
	}
	return err
}

func testedVersion() clusters.Spec {
	return clusters.Spec{KubernetesVersion: os.Getenv("PLIMSOLL_TEST_KUBERNETES")}
}

// recipe returns the scenario that the manual's page has under that file name. replace has pairs of old and new texts.
func recipe(t *testing.T, file string, replace ...string) suite.Scenario {
	t.Helper()
	for _, block := range manual.Read(t, "../../docs/recipes.md").Blocks {
		if block.File == file {
			return suite.Scenario{Path: writeScenario(t, strings.NewReplacer(replace...).Replace(block.Text)), ReportDir: t.TempDir()}
		}
	}
	t.Fatalf("the page has no %s", file)
	return suite.Scenario{}
}

func TestFailingPods(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	g := NewWithT(t)
	report := suite.Run(t.Context(), t, testedVersion(), recipe(t, "failing-pods.yaml"))
	g.Expect(report.Verdict).To(Equal(reports.Pass), report.Reason)
	// Two of the first 40 pods fail. Their replacements begin a third 20, and one of those may be chosen too.
	g.Expect(report.Steps[0].Rates).To(ConsistOf(HaveField("Actions", BeElementOf(2, 3))))
}

func TestLostNode(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	// If a stall hides the loss for a while, the recovery looks shorter by that much. So the pods stay for longer than a stall lasts.
	g, scenario := NewWithT(t), recipe(t, "lost-node.yaml", "tolerationSeconds: 1}", "tolerationSeconds: 4}")
	report := suite.Run(t.Context(), t, testedVersion(), scenario)
	g.Expect(report.Verdict).To(Equal(reports.Pass), report.Reason)
	recovery, _ := report.Measurements[1].Metric("latency.mean")
	g.Expect(recovery.Samples).To(Equal(1))
	g.Expect(recovery.Value).To(BeNumerically(">", 0.9), "the pods tolerate the lost node for over a second")
	expectSameReplay(t, scenario.ReportDir, report)
}

func TestQuietUpgrade(t *testing.T) {
	testcluster.SkipIfShort(t)
	t.Parallel()
	build := func(t *testing.T, image string) string {
		self, err := os.Executable()
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		link := filepath.Join(t.TempDir(), operatorPrefix+image)
		NewWithT(t).Expect(os.Symlink(self, link)).To(Succeed())
		return link
	}
	for image, want := range map[string]reports.Verdict{"same": reports.Pass, "other": reports.Fail} {
		t.Run("to the "+image+" image", func(t *testing.T) {
			g := NewWithT(t)
			scenario := recipe(t, "quiet-upgrade.yaml", "[make,", "[ls,", "bin/manager-old", build(t, "same"), "bin/manager-new", build(t, image))
			report := suite.Run(t.Context(), t, testedVersion(), scenario)
			g.Expect(report.Verdict).To(Equal(want), report.Reason)
			if want == reports.Fail {
				g.Expect(report.Reason).To(ContainSubstring("created == 0"))
			}
		})
	}
}
