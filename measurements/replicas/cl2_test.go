package replicas_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/measurements/cl2"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

const controlled, running = "WaitForControlledPodsRunning", "WaitForRunningPods"

func byName(t *testing.T, name, params string) framework.Measurement {
	t.Helper()
	for _, method := range cl2.Methods() {
		if method.Name == name {
			decode := func(config any) error { return userfile.Decode("params", []byte(params), config) }
			bound, err := method.Bind(framework.ParamSource{Decode: decode})
			if err != nil {
				t.Fatal(err)
			}
			return bound.New()
		}
	}
	t.Fatalf("no method %s", name)
	return nil
}

func TestClusterLoaderRules(t *testing.T) {
	extra := func(edit func(*corev1.Pod)) func(*web) {
		return func(w *web) {
			for i := range 2 {
				pod := w.pods[0].DeepCopy()
				pod.Name, pod.UID = fmt.Sprint("extra-", i), ""
				edit(pod)
				w.Apply(pod)
			}
		}
	}
	failed := extra(func(p *corev1.Pod) { p.Status = corev1.PodStatus{Phase: corev1.PodFailed} })
	terminating := extra(func(p *corev1.Pod) { p.DeletionTimestamp = ptr.To(metav1.Now()) })
	lost := func(w *web) { w.Delete(w.pods[0]) }
	notRolled := func(w *web) {
		w.edit()
		w.deployment.Status.ObservedGeneration++
		w.Apply(w.deployment)
	}
	for name, c := range map[string]struct {
		method, params string
		change         func(*web)
		verdict        reports.Verdict
		waited         time.Duration
	}{
		"Failed pods do not block":       {controlled, "{kind: Deployment}", failed, reports.Pass, 0},
		"terminating pods block":         {controlled, "{kind: Deployment}", terminating, reports.Fail, 10 * time.Minute},
		"one short":                      {controlled, "{kind: Deployment, operationTimeout: 1m}", lost, reports.Fail, time.Minute},
		"one short, within the margin":   {controlled, "{kind: Deployment, countErrorMargin: 1}", lost, reports.Pass, 0},
		"old revision":                   {controlled, "{kind: Deployment}", notRolled, reports.Fail, 10 * time.Minute},
		"old revision, not checked":      {controlled, "{kind: Deployment, checkIfPodsAreUpdated: false}", notRolled, reports.Pass, 0},
		"nothing selected":               {controlled, "{kind: Deployment, labelSelector: app=other}", lost, reports.Inconclusive, 0},
		"the timeout runs from a change": {controlled, "{kind: Deployment}", func(w *web) { notRolled(w); w.Advance(9 * time.Minute) }, reports.Fail, time.Minute},
		"complete, but too late": {controlled, "{kind: Deployment}", func(w *web) {
			set, pods := w.edit()
			w.Advance(11 * time.Minute)
			w.Apply(set, pods[0], pods[1], pods[2], objects.Complete(w.deployment))
			w.Delete(w.pods[0], w.pods[1], w.pods[2])
		}, reports.Fail, 0},
		"a lost pod came back":          {controlled, "{kind: Deployment}", func(w *web) { w.flap(w.pods[0], time.Hour) }, reports.Pass, 0},
		"a cluster that dies":           {controlled, "{kind: Deployment, operationTimeout: 0s}", func(w *web) { lost(w); w.Disconnect() }, reports.Inconclusive, 10 * time.Minute},
		"pods beside Failed ones":       {running, "{desiredPodCount: 3}", failed, reports.Pass, 0},
		"pods beside terminating ones":  {running, "{desiredPodCount: 3}", terminating, reports.Fail, time.Minute},
		"too many pods":                 {running, "{desiredPodCount: 2, timeout: 5s}", failed, reports.Fail, 5 * time.Second},
		"no pods, as asked for":         {running, "{desiredPodCount: 0, namespace: other}", failed, reports.Pass, 0},
		"pods on an unreadable cluster": {running, "{desiredPodCount: 3}", func(w *web) { w.Stall() }, reports.Inconclusive, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w, m := newWeb(t), byName(t, c.method, c.params)
			w.Start(m)
			c.change(w)
			began := w.Now()
			resulttest.Check(t, w.Gather(m), c.verdict)
			if waited := w.Now().Sub(began); waited != c.waited {
				t.Errorf("waited %v, want %v", waited, c.waited)
			}
		})
	}
}

func TestClusterLoaderWaitsBehindADelayedWatch(t *testing.T) {
	config, client, namespace := onCluster(t)
	proxy := faultproxy.New(t, config)
	proxy.DelayWatches(time.Second)
	m := byName(t, controlled, "{apiVersion: apps/v1, kind: Deployment, namespace: "+namespace+"}")
	resulttest.Start(t, proxy.Config(), m)
	for _, stage := range []struct {
		act  func(objects.Object)
		pods int
	}{
		{func(d objects.Object) { client.Create(d) }, 20},
		{func(d objects.Object) { client.Patch(d, "spec: {replicas: 8}") }, 40},
		{client.Delete, 0},
	} {
		for i := range 5 {
			stage.act(objects.Deployment(namespace, fmt.Sprint("web-", i), 4))
		}
		ready := fmt.Sprint("ready == ", stage.pods)
		resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, ready)
		pods := byName(t, running, fmt.Sprintf("{desiredPodCount: %d, namespace: %s}", stage.pods, namespace))
		resulttest.Start(t, config, pods)
		resulttest.Check(t, resulttest.Gather(t, pods), reports.Pass, ready)
	}
}

const mirrored = "mirror.example/pause"

// mirrorImages has a webhook rewrite the image of each new pod in the namespace.
func mirrorImages(t *testing.T, client *objects.Client, namespace string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: ptr.To(admissionv1.PatchTypeJSONPatch),
			Patch: []byte(`[{"op": "replace", "path": "/spec/containers/0/image", "value": "` + mirrored + `"}]`),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	client.Create(&registrationv1.MutatingWebhookConfiguration{ObjectMeta: objects.Meta("", namespace), Webhooks: []registrationv1.MutatingWebhook{{
		Name: "mirror.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: ptr.To(registrationv1.SideEffectClassNone),
		ClientConfig:      registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
		}},
	}}})
	attempt := 0
	testcluster.Eventually(t, func() error {
		attempt++
		probe := objects.Pod(namespace, fmt.Sprint("probe-", attempt))
		client.Create(probe)
		if image := imageOf(client.List(probe, "app="+probe.Name)[0]); image != mirrored {
			return fmt.Errorf("the image is still %s", image)
		}
		return nil
	})
}

func imageOf(pod unstructured.Unstructured) any {
	containers, _, _ := unstructured.NestedSlice(pod.Object, "spec", "containers")
	return containers[0].(map[string]any)["image"]
}

func TestRewrittenImagesAndFailedPodsSatisfyTheWait(t *testing.T) {
	config, client, namespace := onCluster(t)
	mirrorImages(t, client, namespace)
	m := byName(t, controlled, "{apiVersion: apps/v1, kind: Deployment, operationTimeout: 2m, namespace: "+namespace+"}")
	resulttest.Start(t, config, m)
	client.Create(objects.Deployment(namespace, "web", 3))
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "ready == 3")

	for _, pod := range client.List(objects.Pod(namespace, ""), "app=web")[:2] {
		if imageOf(pod) != mirrored {
			t.Errorf("%s has the image %s", pod.GetName(), imageOf(pod))
		}
		client.Patch(&pod, "status: {phase: Failed, reason: Evicted}", "status")
	}
	resulttest.Check(t, resulttest.Gather(t, m), reports.Pass, "ready == 3", "expected == 3")
	if pods := client.List(objects.Pod(namespace, ""), "app=web"); len(pods) != 5 {
		t.Errorf("%d pods, want 3 beside 2 Failed ones", len(pods))
	}
}
