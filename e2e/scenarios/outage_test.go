package scenarios_test

import (
	"context"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

const pollPeriod = 100 * time.Millisecond

// refuseSlices keeps EndpointSlices from being made, until allow is called.
func refuseSlices(ctx context.Context, g Gomega, client kubernetes.Interface) (allow func(context.Context) error) {
	name, admission := metav1.ObjectMeta{Name: "no-slices"}, client.AdmissionregistrationV1()
	rule := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{discoveryv1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"endpointslices"}},
	}
	g.Expect(admission.ValidatingAdmissionPolicies().Create(ctx, &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: rule}}},
		Validations:      []admissionv1.Validation{{Expression: "false"}},
	}}, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
	g.Expect(admission.ValidatingAdmissionPolicyBindings().Create(ctx, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
	probe := func(ctx context.Context) error {
		slice := &discoveryv1.EndpointSlice{ObjectMeta: name, AddressType: discoveryv1.AddressTypeIPv4}
		_, err := client.DiscoveryV1().EndpointSlices("default").Create(ctx, slice, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	g.Eventually(ctx, probe).WithPolling(pollPeriod).Should(MatchError(ContainSubstring(name.Name)))
	return func(ctx context.Context) error {
		if err := admission.ValidatingAdmissionPolicyBindings().Delete(ctx, name.Name, metav1.DeleteOptions{}); err != nil {
			return err
		}
		return wait.PollUntilContextCancel(ctx, pollPeriod, true, func(ctx context.Context) (bool, error) { return probe(ctx) == nil, nil })
	}
}

// allowSlicesLate lets the Service web have its EndpointSlices, a second after its six pods run.
func allowSlicesLate(ctx context.Context, client kubernetes.Interface, allow func(context.Context) error) error {
	var pods *corev1.PodList
	running := metav1.ListOptions{LabelSelector: "app=web", FieldSelector: "status.phase=Running"}
	err := wait.PollUntilContextCancel(ctx, pollPeriod, true, func(ctx context.Context) (done bool, err error) {
		pods, err = client.CoreV1().Pods("").List(ctx, running)
		return err == nil && len(pods.Items) == 6, err
	})
	if err != nil {
		return err
	}
	time.Sleep(time.Second)
	if err := allow(ctx); err != nil {
		return err
	}
	// After so many refusals, the controller's own next try can be minutes away. A change of the Service brings it on.
	change := []byte(`{"metadata": {"annotations": {"slices": "allowed"}}}`)
	_, err = client.CoreV1().Services(pods.Items[0].Namespace).Patch(ctx, "web", types.MergePatchType, change, metav1.PatchOptions{})
	return err
}

// runWithLaggingEndpoints runs a scenario on a cluster whose first EndpointSlice comes well after its six pods.
func runWithLaggingEndpoints(ctx context.Context, t *testing.T, scenario suite.Scenario) *reports.Report {
	cluster := suite.Start(ctx, t, local())
	client := kubernetes.NewForConfigOrDie(cluster.Config())
	allow := refuseSlices(ctx, NewWithT(t), client)

	waiting, stop := context.WithCancel(ctx)
	defer stop()
	allowed := make(chan error, 1)
	go func() { allowed <- allowSlicesLate(waiting, client, allow) }()
	report := cluster.Run(ctx, t, scenario)
	stop()
	if err := <-allowed; err != nil {
		t.Errorf("EndpointSlices were never allowed: %v", err)
	}
	return report
}

func replayFindsTheHealedEndpoint(ctx context.Context, g Gomega, dir string, live *reports.Report) {
	namespace, _, _ := strings.Cut(measured(g, "EndpointsConsistency", live).Violations[0].Object, "/")
	added := scenarios.Observation{Measure: []string{"EndpointsConsistency:identifier=added,grace=3s,namespace=" + namespace}}
	again, err := scenarios.Replay(ctx, dir, scenarios.ReplayOptions{Checks: added})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(measured(g, "added", again)).To(And(HaveField("Verdict", reports.Fail), HaveField("Violations", ContainElement(HaveField("Kind", "extra")))))
}
