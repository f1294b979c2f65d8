package processes

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
)

// originalsAnnotation keeps the client configurations that were replaced, by webhook, so that
// they can be put back, and so that the next run finds them if this one is killed.
const originalsAnnotation = "plimsoll.dev/webhook-services"

// webhookKind is a kind of object that can name a webhook.
type webhookKind struct {
	schema.GroupVersionResource
	kind string
}

func admissionKinds() []webhookKind {
	return []webhookKind{
		{admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations"), "MutatingWebhookConfiguration"},
		{admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations"), "ValidatingWebhookConfiguration"},
	}
}

func webhookKinds() []webhookKind {
	definitions := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	return append(admissionKinds(), webhookKind{definitions, "CustomResourceDefinition"})
}

// webhooks points the webhooks that name one Service at a process. Its methods do nothing if it is nil.
type webhooks struct {
	process *Process
	client  dynamic.Interface
	// front has an address that outlasts any one replica.
	front net.Listener
	// begun is set while objects may point at front, and unsettled until the API server is known to have seen that.
	begun, unsettled atomic.Bool
	// named is set once a webhook has named the Service.
	named atomic.Bool
}

func newWebhooks(p *Process) (*webhooks, error) {
	client, err := dynamic.NewForConfig(p.set.cluster.Config())
	if err != nil {
		return nil, err
	}
	front, err := net.Listen("tcp", loopback.Address(0))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(p.alive, func() { _ = front.Close() })
	return &webhooks{process: p, client: client, front: front}, nil
}

// Redirect rewrites an object that is about to be applied, so that those of its webhooks that a process
// serves never point elsewhere. Objects that come any other way are rewritten just after they arrive.
func (s *Set) Redirect(object *unstructured.Unstructured) {
	for _, p := range s.serving() {
		p.webhooks.redirect(object)
	}
}

// Settle returns once the API server calls every webhook that [Set.Redirect] has rewritten.
// With rescan it first looks for webhooks that came another way, such as through kubectl.
func (s *Set) Settle(ctx context.Context, rescan bool) error {
	for _, p := range s.serving() {
		if rescan {
			if err := p.webhooks.editAll(ctx, p.webhooks.redirect); err != nil {
				return err
			}
		}
		if err := p.webhooks.settle(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) serving() (found []*Process) {
	for _, p := range s.all() {
		if p.webhooks != nil && p.alive.Err() == nil {
			found = append(found, p)
		}
	}
	return found
}

func (w *webhooks) begin(ctx context.Context) error {
	if w == nil {
		return nil
	}
	w.begun.Store(true)
	w.process.working.Go(w.serve)
	if err := w.editAll(ctx, w.redirect); err != nil {
		return err
	}
	for _, kind := range webhookKinds() {
		w.process.working.Go(func() {
			wait.UntilWithContext(w.process.alive, func(ctx context.Context) { w.follow(ctx, kind) }, time.Second)
		})
	}
	return nil
}

// follow redirects objects as they arrive, until its watch ends or an edit fails. The next begins with all that exist.
func (w *webhooks) follow(ctx context.Context, kind webhookKind) {
	watch, err := w.client.Resource(kind.GroupVersionResource).Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return
	}
	defer watch.Stop()
	for event := range watch.ResultChan() {
		object, isObject := event.Object.(*unstructured.Unstructured)
		if !isObject {
			return
		}
		if err := editWebhooks(ctx, w.client, kind, object, w.redirect); err != nil {
			return
		}
	}
}

func (w *webhooks) close(ctx context.Context) error {
	if w == nil || !w.begun.Swap(false) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return w.editAll(ctx, w.restore)
}

// RestoreWebhooks gives their Services back to the webhooks that still point at a process of a run that was killed.
// It leaves those whose process still listens.
func RestoreWebhooks(ctx context.Context, config *rest.Config) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	return editAllWebhooks(ctx, client, func(object *unstructured.Unstructured) bool {
		return rewrite(object, func(now, original clientConfig) *clientConfig {
			if original.Service == nil || !isDeadFront(ctx, ptr.Deref(now.URL, "")) {
				return nil
			}
			return &original
		})
	})
}

// isDeadFront reports whether a URL is on this machine's loopback, with nothing listening there.
func isDeadFront(ctx context.Context, url string) bool {
	var port int
	if _, err := fmt.Sscanf(url, "https://127.0.0.1:%d/", &port); err != nil {
		return false
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", loopback.Address(port))
	if err == nil {
		_ = conn.Close() // nothing was sent
	}
	return err != nil && ctx.Err() == nil
}

// webhookEdit changes an object in place, and reports whether it did.
type webhookEdit func(*unstructured.Unstructured) bool

func (w *webhooks) editAll(ctx context.Context, change webhookEdit) error {
	if err := editAllWebhooks(ctx, w.client, change); err != nil {
		return fmt.Errorf("process %s: %w", w.process.spec.Name, err)
	}
	return nil
}

func editAllWebhooks(ctx context.Context, client dynamic.Interface, change webhookEdit) error {
	for _, kind := range webhookKinds() {
		list, err := client.Resource(kind.GroupVersionResource).List(ctx, metav1.ListOptions{})
		if err != nil {
			return fmt.Errorf("looking for webhooks: %w", err)
		}
		for i := range list.Items {
			if err := editWebhooks(ctx, client, kind, &list.Items[i], change); err != nil {
				return fmt.Errorf("changing the webhooks of %s %s: %w", kind.kind, list.Items[i].GetName(), err)
			}
		}
	}
	return nil
}

// editWebhooks writes an object back if it was changed. The write names the object's version, so it undoes nobody's later change.
func editWebhooks(ctx context.Context, api dynamic.Interface, kind webhookKind,
	object *unstructured.Unstructured, change webhookEdit,
) error {
	client, name := api.Resource(kind.GroupVersionResource), object.GetName()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if object == nil {
			object, err = client.Get(ctx, name, metav1.GetOptions{})
		}
		if err != nil {
			return err
		}
		isChanged := change(object)
		if isChanged {
			_, err = client.Update(ctx, object, metav1.UpdateOptions{FieldManager: "plimsoll-webhooks"})
		}
		object = nil // after a conflict, the next attempt reads it afresh
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

type clientConfig = admissionv1.WebhookClientConfig

func (w *webhooks) url() string { return "https://" + w.front.Addr().String() }

func (w *webhooks) redirect(object *unstructured.Unstructured) bool {
	changed := rewrite(object, func(now, original clientConfig) *clientConfig {
		service := original.Service
		if service == nil || service.Namespace+"/"+service.Name != w.process.spec.Webhook.Service {
			return nil
		}
		w.named.Store(true)
		url := w.url() + ptr.Deref(service.Path, "/")
		if ptr.Deref(now.URL, "") == url {
			return nil
		}
		return &clientConfig{URL: &url, CABundle: w.process.authority.CertPEM}
	})
	if changed {
		w.unsettled.Store(true)
	}
	return changed
}

func (w *webhooks) restore(object *unstructured.Unstructured) bool {
	return rewrite(object, func(now, original clientConfig) *clientConfig {
		if !strings.HasPrefix(ptr.Deref(now.URL, ""), w.url()+"/") {
			return nil
		}
		return &original
	})
}

// rewrite replaces each client configuration for which change returns another, and reports whether there was one.
func rewrite(object *unstructured.Unstructured, change func(now, original clientConfig) *clientConfig) (changed bool) {
	originals := map[string]clientConfig{}
	_ = json.Unmarshal([]byte(object.GetAnnotations()[originalsAnnotation]), &originals) // most objects have none
	for name, holder := range webhooksOf(object) {
		var now clientConfig
		fields, _ := holder["clientConfig"].(map[string]any)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &now); err != nil {
			continue // the API server will say what is wrong with it
		}
		original, known := originals[name]
		if !known || now.Service != nil {
			original = now
		}
		next := change(now, original)
		if next == nil {
			continue
		}
		holder["clientConfig"], _ = runtime.DefaultUnstructuredConverter.ToUnstructured(next) // plain data
		changed = true
		originals[name] = original
		if next.Service != nil {
			delete(originals, name)
		}
	}
	path := []string{"metadata", "annotations", originalsAnnotation}
	if text, _ := json.Marshal(originals); changed && len(originals) > 0 {
		_ = unstructured.SetNestedField(object.Object, string(text), path...) // the API server will refuse annotations that are no map
	} else if changed {
		unstructured.RemoveNestedField(object.Object, path...)
	}
	return changed
}

// webhooksOf returns the parts of an object that have a clientConfig, by name.
func webhooksOf(object *unstructured.Unstructured) map[string]map[string]any {
	found := map[string]map[string]any{}
	switch object.GroupVersionKind().Group {
	case admissionv1.GroupName:
		list, _ := object.Object["webhooks"].([]any)
		for _, entry := range list {
			if webhook, ok := entry.(map[string]any); ok {
				found[fmt.Sprint(webhook["name"])] = webhook
			}
		}
	case "apiextensions.k8s.io":
		conversion, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "conversion", "webhook")
		if webhook, ok := conversion.(map[string]any); ok {
			found["conversion"] = webhook
		}
	}
	return found
}
