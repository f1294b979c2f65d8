package scenarios_test

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/plimsoll/plimsoll/e2e/suite"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// refuseSlices keeps EndpointSlices from being made, until allow is called.
func refuseSlices(ctx SpecContext, client kubernetes.Interface) (allow func() error) {
	GinkgoHelper()
	name, admission := metav1.ObjectMeta{Name: "no-slices"}, client.AdmissionregistrationV1()
	rule := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{discoveryv1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"endpointslices"}},
	}
	Expect(admission.ValidatingAdmissionPolicies().Create(ctx, &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: rule}}},
		Validations:      []admissionv1.Validation{{Expression: "false"}},
	}}, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
	Expect(admission.ValidatingAdmissionPolicyBindings().Create(ctx, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}, metav1.CreateOptions{})).Error().NotTo(HaveOccurred())
	Eventually(ctx, func() error {
		probe := &discoveryv1.EndpointSlice{ObjectMeta: name, AddressType: discoveryv1.AddressTypeIPv4}
		_, err := client.DiscoveryV1().EndpointSlices("default").Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}).WithPolling(100 * time.Millisecond).Should(MatchError(ContainSubstring(name.Name)))
	return func() error {
		return admission.ValidatingAdmissionPolicyBindings().Delete(ctx, name.Name, metav1.DeleteOptions{})
	}
}

// runWithLaggingEndpoints runs a scenario on a cluster whose first EndpointSlice comes well after its six pods.
func runWithLaggingEndpoints(ctx SpecContext, scenario suite.Scenario) *reports.Report {
	cluster := suite.Start(ctx, GinkgoT(), local())
	client := kubernetes.NewForConfigOrDie(cluster.Config())
	allow, allowed := refuseSlices(ctx, client), make(chan struct{})
	go func() {
		defer GinkgoRecover()
		defer close(allowed)
		Eventually(ctx, func() (any, error) {
			return client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: "app=web", FieldSelector: "status.phase=Running"})
		}).WithPolling(100 * time.Millisecond).Should(HaveField("Items", HaveLen(6)))
		Expect(allow()).To(Succeed()) // the controller's next try is a second away
	}()
	defer func() { <-allowed }()
	return cluster.Run(ctx, GinkgoT(), scenario)
}

func replayFindsTheHealedEndpoint(ctx SpecContext, dir string, live *reports.Report) {
	namespace, _, _ := strings.Cut(measured("EndpointsConsistency", live).Violations[0].Object, "/")
	added := scenarios.Observation{Measure: []string{"EndpointsConsistency:identifier=added,grace=3s,namespace=" + namespace}}
	again, err := scenarios.Replay(ctx, dir, scenarios.ReplayOptions{Checks: added})
	Expect(err).NotTo(HaveOccurred())
	Expect(measured("added", again)).To(And(HaveField("Verdict", reports.Fail), HaveField("Violations", ContainElement(HaveField("Kind", "extra")))))
}
