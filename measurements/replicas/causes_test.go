package replicas_test

// The core looks up causes for every wait. They are tested here, where the cluster has workloads to break.

import (
	"fmt"
	"html"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/conditions"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/measurements/pods"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
)

var markup = regexp.MustCompile(`<wbr>|\\`)

// printsCause requires that every summary of a result has the phrases.
func printsCause(result reports.Result, phrases ...string) error {
	report := &reports.Report{Verdict: result.Verdict, Run: reports.Run{Scenario: "causes", Finished: true}, Measurements: []reports.Result{result}}
	for _, format := range []string{"text", "junit", "markdown", "html"} {
		var out strings.Builder
		if err := render.Write(&out, format, report); err != nil {
			return err
		}
		text := strings.Join(strings.Fields(html.UnescapeString(markup.ReplaceAllString(out.String(), ""))), " ")
		for _, phrase := range phrases {
			if !strings.Contains(text, phrase) {
				return fmt.Errorf("%s: the %s lacks %q: %s", result.Method, format, phrase, result.Reason)
			}
		}
	}
	return nil
}

func TestEveryWaitPrintsItsCause(t *testing.T) {
	t.Parallel()
	const group, moment = "causes.example.com", time.Millisecond
	objects.NewClient(t, testcluster.Shared(t).Config()).Define(group, "App")
	for name, c := range map[string]struct {
		plant func(*objects.Client, string, *corev1.PodSpec)
		says  []string
	}{
		"unschedulable": {func(_ *objects.Client, _ string, spec *corev1.PodSpec) {
			spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("9000")}
		}, []string{"0/6 nodes are available: 6 Insufficient cpu"}},
		"quota": {func(client *objects.Client, namespace string, _ *corev1.PodSpec) {
			quota := &corev1.ResourceQuota{ObjectMeta: objects.Meta(namespace, "none"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"pods": resource.MustParse("0")}}}
			client.Create(quota)
			client.Patch(quota, `status: {hard: {pods: "0"}, used: {pods: "0"}}`, "status")
		}, []string{"exceeded quota: none"}},
		"account": {func(_ *objects.Client, _ string, spec *corev1.PodSpec) { spec.ServiceAccountName = "robot" }, []string{`serviceaccount "robot" not found`}},
		"claim": {func(client *objects.Client, namespace string, spec *corev1.PodSpec) {
			client.Create(&corev1.PersistentVolumeClaim{ObjectMeta: objects.Meta(namespace, "data"), Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: ptr.To("gold"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			}})
			spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
		}, []string{`/data unbound: storageclass.storage.k8s.io "gold" not found`}},
	} {
		t.Run(name, func(t *testing.T) {
			config, client, namespace := onCluster(t)
			startup := pods.NewStartupLatency(pods.StartupConfig{Namespace: namespace, LabelSelector: "app=web", Threshold: moment})
			env := resulttest.Start(t, config, startup)
			app, web, db, job := objects.Custom(group, "App", namespace, "shop", 1), objects.Deployment(namespace, "web", 2), objects.StatefulSet(namespace, "db", 1), objects.Job(namespace, "import", 1, 1)
			c.plant(client, namespace, &web.Spec.Template.Spec)
			db.Spec.Template.Spec, job.Spec.Template.Spec = web.Spec.Template.Spec, web.Spec.Template.Spec
			job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
			app.SetLabels(map[string]string{"in": namespace})
			client.Create(app)
			objects.Own(app, group+"/v1", "App", web)
			client.Create(web, db, job)

			in := "timeout: 1ms, namespace: " + namespace
			waits := map[framework.Measurement]string{
				startup: "web",
				conditions.New(conditions.Config{APIVersion: group + "/v1", Kind: "App", Namespace: namespace, Timeout: moment}): "web",
				replicas.New(replicas.Config{Kind: "StatefulSet", Namespace: namespace, Timeout: moment}):                        "db",
				byName(t, running, "{desiredPodCount: 2, labelSelector: app=web, "+in+"}"):                                       "web",
				byName(t, "WaitForFinishedJobs", "{"+in+"}"):                                                                     "import",
				byName(t, "WaitForGenericK8sObjects", "{objectGroup: "+group+", objectVersion: v1, objectResource: apps, minDesiredObjectCount: 1, "+
					"successfulConditions: [Ready=True], namespaceRange: {allNamespaces: true}, timeout: 1ms, labelSelector: in="+namespace+"}"): "web",
			}
			if name == "claim" {
				waits[byName(t, "WaitForBoundPVCs", "{desiredPVCCount: 1, "+in+"}")] = "data"
			}
			for m, culprit := range waits {
				if err := m.Start(t.Context(), env); err != nil {
					t.Fatal(err)
				}
				var result reports.Result
				testcluster.Eventually(t, func() error {
					result = resulttest.Gather(t, m)
					return printsCause(result, append([]string{namespace + "/" + culprit}, c.says...)...)
				})
				t.Logf("%s: %s", result.Method, result.Reason)
				for _, stranger := range []string{"web", "db", "import"} {
					if result.Verdict == reports.Pass || stranger != culprit && strings.Contains(result.Reason, namespace+"/"+stranger) {
						t.Errorf("%s passed, or blames %s: %s", result.Method, stranger, result.Reason)
					}
				}
			}
		})
	}
}
