package processes_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

const denial = `
apiVersion: admissionregistration.k8s.io/v1
kind: %[1]sWebhookConfiguration
metadata: {name: %[2]s}
webhooks:
- name: deny.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  clientConfig: {caBundle: Cg==, service: {namespace: %[2]s, name: hooks, path: /deny}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[2]s}}
  objectSelector: {matchLabels: {test: "yes"}}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]`

const convertible = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.%[1]s.example.com}
spec:
  group: %[1]s.example.com
  scope: Cluster
  names: {kind: Thing, plural: things}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: %[1]s, name: hooks, path: /convert}}}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}`

func (r *rig) object(format string, args ...any) *unstructured.Unstructured {
	r.Helper()
	object := &unstructured.Unstructured{}
	r.check(yaml.Unmarshal(fmt.Appendf(nil, format, args...), object))
	return object
}

func (r *rig) resource(object *unstructured.Unstructured, plural string) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(r.cluster.Config()).Resource(object.GroupVersionKind().GroupVersion().WithResource(plural))
}

func (r *rig) install(object *unstructured.Unstructured, plural string) {
	r.Helper()
	_, err := r.resource(object, plural).Create(r.Context(), object, metav1.CreateOptions{})
	r.check(err)
	r.Cleanup(func() {
		_ = r.resource(object, plural).Delete(context.Background(), object.GetName(), metav1.DeleteOptions{})
	})
}

func (r *rig) startWebhook(replicas int) *processes.Process {
	spec := toySpec()
	spec.Replicas, spec.Webhook = replicas, &processes.Webhook{Service: r.namespace + "/hooks", Port: "web-hook"}
	return r.start(spec)
}

func TestAWebhookFromBeforeFollowsTheReadyReplica(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t), t.Context()
	const plural = "validatingwebhookconfigurations"
	config, client := r.object(denial, "Validating", r.namespace), r.configMaps(r.cluster.Config())
	r.install(config, plural)
	p := r.startWebhook(2)
	r.wants(create(ctx, client, "at-once"), "denied by replica")

	attempt := 0
	deniedBy := func(replica int) {
		testcluster.Eventually(t, func() error {
			attempt++
			if err := create(ctx, client, fmt.Sprint("a", attempt)); !strings.Contains(fmt.Sprint(err), fmt.Sprint("denied by replica ", replica)) {
				return fmt.Errorf("got %v", err) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
	start, err := p.Kill(0)
	r.check(err)
	deniedBy(1)
	r.check(start(ctx))
	_, err = p.Pause(1)
	r.check(err)
	deniedBy(0)

	r.check(p.Stop(ctx))
	live, err := r.resource(config, plural).Get(ctx, config.GetName(), metav1.GetOptions{})
	r.check(err)
	got := fmt.Sprint(live.Object["webhooks"].([]any)[0].(map[string]any)["clientConfig"], live.GetAnnotations())
	if want := "map[caBundle:Cg== service:map[name:hooks namespace:" + r.namespace + " path:/deny port:443]] map[]"; got != want {
		t.Errorf("it was left as %s, want %s", got, want)
	}
}

func TestWebhooksThatComeLater(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t), t.Context()
	r.startWebhook(1)
	config := r.object(denial, "Mutating", r.namespace)
	r.Redirect(config)
	r.install(config, "mutatingwebhookconfigurations")
	r.check(r.Settle(ctx, false))
	r.wants(create(ctx, r.configMaps(r.cluster.Config()), "at-once"), "denied by replica 0")

	r.install(r.object(convertible, r.namespace), "customresourcedefinitions") // as kubectl would
	thing := r.object("{apiVersion: %s.example.com/v2, kind: Thing, metadata: {generateName: a}}", r.namespace)
	testcluster.Eventually(t, func() error {
		made, err := r.resource(thing, "things").Create(ctx, thing, metav1.CreateOptions{})
		if err == nil && made.GetLabels()["converted"] != "yes" {
			t.Errorf("it was not converted: %v", made)
		}
		return err
	})
}

func TestOnlyTheWebhooksOfAKilledRunAreRestored(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t), t.Context()
	const plural = "validatingwebhookconfigurations"
	served, abandoned := r.object(denial, "Validating", r.namespace), r.object(denial, "Validating", r.namespace+"-killed")
	r.install(served, plural)
	r.startWebhook(1)

	// A killed run leaves an address on which nothing listens any more.
	gone := httptest.NewServer(nil)
	gone.Close()
	webhook := abandoned.Object["webhooks"].([]any)[0].(map[string]any)
	webhook["clientConfig"] = map[string]any{"url": "https://" + gone.Listener.Addr().String() + "/deny"}
	abandoned.SetAnnotations(map[string]string{
		"plimsoll.dev/webhook-services": `{"deny.example.com": {"service": {"namespace": "theirs", "name": "hooks"}}}`,
	})
	r.install(abandoned, plural)

	r.check(processes.RestoreWebhooks(ctx, r.cluster.Config()))
	for object, want := range map[*unstructured.Unstructured]string{served: "url:https://127.0.0.1", abandoned: "namespace:theirs"} {
		live, err := r.resource(object, plural).Get(ctx, object.GetName(), metav1.GetOptions{})
		r.check(err)
		if got := fmt.Sprint(live.Object["webhooks"]); !strings.Contains(got, want) {
			t.Errorf("%s has %s, want %s", object.GetName(), got, want)
		}
	}
}
