package processes_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/dynamic"
	admissionv1client "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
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
  rules: [{operations: [CREATE], scope: "*", apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]`

const validating = "validatingwebhookconfigurations"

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

func (r *rig) webhookSpec(replicas int) processes.Spec {
	spec := toySpec()
	spec.Replicas, spec.Webhook = replicas, &processes.Webhook{Service: r.namespace + "/hooks", Port: "web-hook"}
	return spec
}

func (r *rig) startWebhook(replicas int) *processes.Process { return r.start(r.webhookSpec(replicas)) }

func (r *rig) live(object *unstructured.Unstructured, plural string) *unstructured.Unstructured {
	r.Helper()
	live, err := r.resource(object, plural).Get(r.Context(), object.GetName(), metav1.GetOptions{})
	r.check(err)
	return live
}

func firstClientConfig(config *unstructured.Unstructured) map[string]any {
	return config.Object["webhooks"].([]any)[0].(map[string]any)["clientConfig"].(map[string]any)
}

// isDenied checks that the API server calls the webhook of denial, and who answers.
func (r *rig) isDenied(by string) {
	r.Helper()
	r.wants(create(r.Context(), r.configMaps(r.cluster.Config()), rand.String(8)), "denied by "+by)
}

func TestAWebhookFromBeforeFollowsTheReadyReplica(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t), t.Context()
	config, client := r.object(denial, "Validating", r.namespace), r.configMaps(r.cluster.Config())
	r.install(config, validating)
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
	live, err := r.resource(config, validating).Get(ctx, config.GetName(), metav1.GetOptions{})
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
	served, abandoned := r.object(denial, "Validating", r.namespace), r.object(denial, "Validating", r.namespace+"-killed")
	r.install(served, validating)
	r.startWebhook(1)

	// A killed run leaves an address on which nothing listens any more.
	gone := httptest.NewServer(nil)
	gone.Close()
	webhook := abandoned.Object["webhooks"].([]any)[0].(map[string]any)
	webhook["clientConfig"] = map[string]any{"url": "https://" + gone.Listener.Addr().String() + "/deny"}
	abandoned.SetAnnotations(map[string]string{
		"plimsoll.dev/webhook-services": `{"deny.example.com": {"service": {"namespace": "theirs", "name": "hooks"}}}`,
	})
	r.install(abandoned, validating)

	r.check(processes.RestoreWebhooks(ctx, r.cluster.Config()))
	for object, want := range map[*unstructured.Unstructured]string{served: "url:https://127.0.0.1", abandoned: "namespace:theirs"} {
		live, err := r.resource(object, validating).Get(ctx, object.GetName(), metav1.GetOptions{})
		r.check(err)
		if got := fmt.Sprint(live.Object["webhooks"]); !strings.Contains(got, want) {
			t.Errorf("%s has %s, want %s", object.GetName(), got, want)
		}
	}
}

func TestALaterProcessTakesTheServiceOver(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	config := r.object(denial, "Validating", r.namespace)
	r.install(config, validating)
	spec := r.webhookSpec(1)
	spec.Env = map[string]string{"GREETING": " of first"}
	r.start(spec)
	version := r.live(config, validating).GetResourceVersion()

	spec = r.webhookSpec(1)
	spec.Name, spec.Env = "later", map[string]string{"GREETING": " of later"}
	spec.Webhook.Service, spec.Webhook.OtherServices = r.namespace+"/unused", []string{spec.Webhook.Service}
	later := r.start(spec)
	r.isDenied("replica 0 of later")
	r.wants(later.CheckWebhooks(), "no webhook named Service "+r.namespace+"/unused")

	r.check(later.Stop(t.Context()))
	r.isDenied("replica 0 of first")
	if r.live(config, validating).GetResourceVersion() != version {
		t.Error("the configuration was written again")
	}
}

func TestARunThatLosesItsWebhooksToAnotherSaysSo(t *testing.T) {
	t.Parallel()
	r, other := newRig(t), newRig(t)
	config := r.object(denial, "Validating", r.namespace)
	r.install(config, validating)
	first := r.startWebhook(1)
	r.check(first.CheckWebhooks())

	spec := r.webhookSpec(1)
	spec.Env = map[string]string{"GREETING": " of the other"}
	second := other.start(spec)
	r.check(r.Settle(t.Context(), true))
	r.isDenied("replica 0 of the other")
	r.wants(first.CheckWebhooks(), "another run or program took over")
	r.check(second.CheckWebhooks())
}

func TestADefinitionWithAPlaceholderIsServed(t *testing.T) {
	t.Parallel()
	const definitions = "customresourcedefinitions"
	for name, placeholder := range map[string]string{"applied": "Cg==", "not base64": "${CA_BUNDLE}", "installed": "Cg=="} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			definition := r.object(convertible, r.namespace)
			clientConfig := []string{"spec", "conversion", "webhook", "clientConfig"}
			r.check(unstructured.SetNestedField(definition.Object, placeholder, append(clientConfig, "caBundle")...))
			if name != "installed" {
				r.Redirect(definition)
			}
			r.install(definition, definitions)
			isEstablished := func() error {
				if status := fmt.Sprint(r.live(definition, definitions).Object["status"]); !strings.Contains(status, "True type:Established") {
					return fmt.Errorf("its status is %s", status)
				}
				return nil
			}
			testcluster.Eventually(t, func() error {
				if name == "installed" && strings.Contains(fmt.Sprint(r.live(definition, definitions)), "InvalidCABundle") {
					return nil
				}
				return isEstablished()
			})

			p := r.startWebhook(1)
			r.check(isEstablished())
			r.check(p.Stop(t.Context()))
			left, _, _ := unstructured.NestedMap(r.live(definition, definitions).Object, clientConfig...)
			if len(left) != 1 || left["service"] == nil {
				t.Errorf("it was left with %v", left)
			}
		})
	}
}

func TestADefinitionWithOneVersionStaysAsItIs(t *testing.T) {
	t.Parallel()
	const definitions = "customresourcedefinitions"
	r := newRig(t)
	definition := r.object(convertible[:strings.LastIndex(convertible, "\n")], r.namespace)
	r.install(definition, definitions)
	p := r.startWebhook(1)
	r.check(errors.Join(p.CheckWebhooks(), p.Stop(t.Context())))
	if generation := r.live(definition, definitions).GetGeneration(); generation != 1 {
		t.Errorf("its generation is %d", generation)
	}
}

func TestAProcessMayWriteItsOwnWebhooks(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t), t.Context()
	p := r.startWebhook(1)
	own := r.config(0)
	own.ContentType = "application/vnd.kubernetes.protobuf"
	client := admissionv1client.NewForConfigOrDie(own).ValidatingWebhookConfigurations()
	manifest := r.object(denial, "Validating", r.namespace)
	text, err := manifest.MarshalJSON()
	r.check(err)
	var config admissionv1.ValidatingWebhookConfiguration
	r.check(json.Unmarshal(text, &config))
	_, err = client.Create(ctx, &config, metav1.CreateOptions{})
	r.check(err)
	defer func() { r.check(r.resource(manifest, validating).Delete(ctx, r.namespace, metav1.DeleteOptions{})) }()

	patch := func(kind types.PatchType, body string, force *bool) error {
		_, err := client.Patch(ctx, r.namespace, kind, []byte(body), metav1.PatchOptions{FieldManager: "toy", Force: force})
		return err
	}
	force := true
	var last string
	for name, write := range map[string]func(bundle string) error{
		"update": func(bundle string) error {
			live, err := client.Get(ctx, r.namespace, metav1.GetOptions{})
			r.check(err)
			live.Webhooks[0].ClientConfig.CABundle, _ = base64.StdEncoding.DecodeString(bundle)
			_, err = client.Update(ctx, live, metav1.UpdateOptions{})
			return err
		},
		"patch": func(bundle string) error {
			return patch(types.JSONPatchType, `[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "`+bundle+`"}]`, nil)
		},
		"apply": func(bundle string) error {
			return patch(types.ApplyPatchType, strings.Replace(string(text), "Cg==", bundle, 1), &force)
		},
	} {
		last = base64.StdEncoding.EncodeToString([]byte("by " + name))
		r.check(write(last))
		written := r.live(manifest, validating)
		r.check(write(last))
		if r.live(manifest, validating).GetResourceVersion() != written.GetResourceVersion() {
			t.Errorf("%s: the same write changed the object again, which would bring on the next", name)
		}
		r.check(r.Settle(ctx, false))
		r.isDenied("replica 0")
	}
	r.check(p.Stop(ctx))
	if left := firstClientConfig(r.live(manifest, validating)); left["caBundle"] != last || left["url"] != nil {
		t.Errorf("it was left with %v, want the process's last caBundle", left)
	}
}

func TestKubectlMayApplyAWebhookAgain(t *testing.T) {
	t.Parallel()
	for name, apply := range map[string]func(*rig, *unstructured.Unstructured){"client": applyByClient, "server": applyByServer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			config := r.object(denial, "Validating", r.namespace)
			apply(r, config)
			defer func() {
				r.check(r.resource(config, validating).Delete(t.Context(), r.namespace, metav1.DeleteOptions{}))
			}()
			before := r.live(config, validating)

			p := r.startWebhook(1)
			apply(r, config)
			r.check(r.Settle(t.Context(), true))
			r.isDenied("replica 0")

			r.check(p.Stop(t.Context()))
			after := r.live(config, validating)
			if got, want := fmt.Sprint(after.Object["webhooks"], after.GetAnnotations()), fmt.Sprint(before.Object["webhooks"], before.GetAnnotations()); got != want {
				t.Errorf("it was left as %s, want %s", got, want)
			}
			apply(r, config)
		})
	}
}

func applyByServer(r *rig, config *unstructured.Unstructured) {
	_, err := r.resource(config, validating).Apply(r.Context(), config.GetName(), config, metav1.ApplyOptions{FieldManager: "kubectl"})
	r.check(err)
}

// applyByClient sends the patch that kubectl works out.
func applyByClient(r *rig, config *unstructured.Unstructured) {
	encode := func(object *unstructured.Unstructured) []byte {
		text, err := object.MarshalJSON()
		r.check(err)
		return text
	}
	wanted, client := config.DeepCopy(), r.resource(config, validating)
	wanted.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: string(encode(config))})
	live, err := client.Get(r.Context(), config.GetName(), metav1.GetOptions{})
	if err != nil {
		_, err = client.Create(r.Context(), wanted, metav1.CreateOptions{})
		r.check(err)
		return
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(admissionv1.ValidatingWebhookConfiguration{})
	r.check(err)
	previous := []byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	patch, err := strategicpatch.CreateThreeWayMergePatch(previous, encode(wanted), encode(live), schema, true)
	r.check(err)
	_, err = client.Patch(r.Context(), config.GetName(), types.StrategicMergePatchType, patch, metav1.PatchOptions{})
	r.check(err)
}
