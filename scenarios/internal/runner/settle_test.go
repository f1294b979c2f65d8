//go:build unix

package runner_test

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// puppet starts a process whose requests the test makes, with [bench.puppetClient].
const puppet = head + `steps:
- process: {name: puppet, command: [sh, -c, 'cp "$KUBECONFIG" k; echo $$ >pid; exec sleep 600']}
`

func (b *bench) puppetClient() corev1client.ConfigMapInterface {
	return corev1client.NewForConfigOrDie(b.puppetConfig()).ConfigMaps(b.ns)
}

func (b *bench) puppetConfig() *rest.Config {
	_, err := b.numberIn(b.Context(), "pid")
	b.must(err)
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(b.dir, "k"))
	b.must(err)
	return config
}

func TestTheReportAndTheHistoryNameTheRequestThatAFaultHit(t *testing.T) {
	b, g := newBench(t), NewWithT(t)
	b.options.ReportDir = filepath.Join(b.dir, "report")
	var lost error
	work := b.probe(func() {
		client, ctx := b.puppetClient(), t.Context()
		parent, err := client.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "parent"}}, metav1.CreateOptions{})
		b.must(err)
		owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "parent", UID: parent.UID}}
		child := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "child", OwnerReferences: owners}}
		_, lost = client.Create(ctx, child, metav1.CreateOptions{})
		_, _ = client.Create(ctx, child, metav1.CreateOptions{})
		_ = client.Delete(ctx, "child", metav1.DeleteOptions{})
	})
	report := b.run(puppet+`- fault: {type: apiTraffic, process: puppet, match: {verb: create, resource: configmaps, nth: 2}, loseReply: true}
- fault: {type: killProcess, process: puppet, after: {verb: delete, resource: configmaps}}
`+work, reports.Pass)

	g.Expect(lost).To(Satisfy(apierrors.IsTimeout))
	g.Expect(report.Faults).To(ConsistOf(
		HaveField("Request", b.expand("create configmaps $NS/child")), HaveField("Request", b.expand("delete configmaps $NS/child")),
	))
	histories, _, err := scenarios.History(t.Context(), b.options.ReportDir, reports.Object{Kind: "configmaps", Name: "parent"})
	b.must(err)
	var text string
	for _, entry := range histories[0].Entries {
		text += entry.What + " " + entry.Text + "\n"
	}
	b.mentions(text,
		"write puppet-0 create configmaps $NS/parent: 201\n",
		"fault apiTraffic puppet-0 at create configmaps $NS/child",
		"write puppet-0 create configmaps $NS/child: taken, but the process heard 504 (hit by apiTraffic)\n",
		"refused puppet-0 create configmaps $NS/child: 409 AlreadyExists\n",
		"write puppet-0 delete configmaps $NS/child: 200 (hit by killProcess)\n",
	)
}

func TestAFaultWhoseRequestNeverComesDoesNotPass(t *testing.T) {
	b := newBench(t)
	work := b.probe(func() {
		_, err := b.puppetClient().Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, metav1.CreateOptions{})
		b.must(err)
	})
	report := b.run(puppet+`- fault: {type: apiTraffic, process: puppet, match: {verb: create, resource: configmaps, nth: 2}, code: 500}
- fault: {type: apiTraffic, process: puppet, match: {verb: create, resource: configmaps}, watchDelay: 1h}
- fault: {type: killProcess, process: puppet, after: {resource: configmaps, name: b}}
`+work, reports.Inconclusive, "never happened")
	NewWithT(t).Expect(report.UnmetClaims()).To(HaveLen(3))
	NewWithT(t).Expect(report.Faults).To(BeEmpty())
}

func TestSettleWaitsForReactions(t *testing.T) {
	b, g := newBench(t), NewWithT(t)
	scenario := func(after, timeout time.Duration) string {
		return head + "steps:\n" + reader +
			fmt.Sprintf("- react: {kind: ConfigMap, name: a, after: %s, patch: {data: {done: 'yes'}}}\n", after) +
			applying("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}") +
			fmt.Sprintf("- settle: {process: reader, quiet: 1s, timeout: %s}\n", timeout)
	}
	report := b.run(scenario(1500*time.Millisecond, time.Minute)+b.probe(func() { b.holds("v1/configmaps", "data.done", "a=yes") }), reports.Pass)
	g.Expect(report.Claims).To(ContainElement(And(HaveField("What", "process reader settles"), HaveField("Met", true))))
	report = b.run(scenario(time.Hour, 1100*time.Millisecond), reports.Fail, "process reader did not settle in 1.1s", "still to act")
	g.Expect(report.UnmetClaims()).To(ContainElement(HaveField("Reason", "it did not settle")))
}

func TestMistakesInSettleAndInAMatchAreFoundAtLoad(t *testing.T) {
	b := newBench(t)
	const kill = "- fault: {type: killProcess, process: puppet, after: {resource: %s}}\n"
	defineGeese := "- apply: {path: " + b.write("geese.yaml", geese) + "}\n"
	for step, want := range map[string]string{
		"- settle: {}":                                "settle needs a process",
		"- settle: {process: pupet}":                  `did you mean "puppet"`,
		"- settle: {process: puppet, timeout: 1s}":    "must be longer than quiet",
		"- settle: {process: puppet, quiet: -1s}":     "negative",
		fmt.Sprintf(kill, "configmap"):                `did you mean "configmaps"`,
		defineGeese + fmt.Sprintf(kill, "gese/scale"): `did you mean "geese"`,
		defineGeese + fmt.Sprintf(kill, "geese"):      "<nil>",
		fmt.Sprintf(kill, "rules.example.com"):        "<nil>",
	} {
		_, err := scenarios.Load(b.write("s.yaml", puppet+step), scenarios.LoadOptions{})
		b.mentions(fmt.Sprint(err), want)
	}
}
