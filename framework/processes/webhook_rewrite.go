package processes

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
)

// originalsAnnotation keeps the client configurations that were replaced, by webhook, so that
// they can be put back, and so that the next run finds them if this one is killed.
const originalsAnnotation = "plimsoll.dev/webhook-services"

type clientConfig = admissionv1.WebhookClientConfig

// webhookEdit changes an object in place, and reports whether it did.
type webhookEdit func(*unstructured.Unstructured) bool

// redirect points the webhooks that name the Service at the front. It leaves those that another run has redirected,
// as two runs would otherwise take them from each other without end.
func (s *service) redirect(object *unstructured.Unstructured) bool {
	return rewrite(object, func(now clientConfig, original *clientConfig) *clientConfig {
		if s.isNamedIn(original) && s.leadsElsewhere(now) {
			s.lost.Store(true)
			return nil
		}
		return s.toFront(object, now, original)
	})
}

// takeOver is redirect for every webhook that names the Service.
func (s *service) takeOver(object *unstructured.Unstructured) bool {
	return rewrite(object, func(now clientConfig, original *clientConfig) *clientConfig { return s.toFront(object, now, original) })
}

// toFront puts the front's authority before the webhook's own caBundle, which the program may write at any time.
func (s *service) toFront(object *unstructured.Unstructured, now clientConfig, original *clientConfig) *clientConfig {
	if !s.isNamedIn(original) {
		return nil
	}
	s.named.Store(true)
	if s.mayLeave(object, now) {
		return nil
	}
	if !s.leadsElsewhere(now) {
		original.CABundle = bytes.ReplaceAll(now.CABundle, s.authority, nil)
	}
	// As the API server does, so that a manifest gives the same annotation as its live object.
	original.Service.Port = cmp.Or(original.Service.Port, ptr.To[int32](443))
	url := s.url + cmp.Or(ptr.Deref(original.Service.Path, ""), "/")
	next := clientConfig{URL: &url, CABundle: slices.Concat(s.authority, original.CABundle)}
	if reflect.DeepEqual(now, next) {
		return nil
	}
	s.unsettled.Store(true)
	return &next
}

// mayLeave reports whether the object is a definition with one version, whose conversion webhook is never called.
// To change that would be for nothing, and the API server ends every watch of a kind whose definition changes.
func (s *service) mayLeave(object *unstructured.Unstructured, now clientConfig) bool {
	if object.GetKind() != definitionKind().kind {
		return false
	}
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "versions")
	versions, _ := field.([]any)
	_, err := cert.ParseCertsPEM(now.CABundle)
	hasPlaceholder := err != nil && len(now.CABundle) > 0
	if len(versions) != 1 || hasPlaceholder || now.Service == nil {
		s.redirectedDefinitions.Store(object.GetName(), true)
	}
	_, isRedirected := s.redirectedDefinitions.Load(object.GetName())
	return !isRedirected
}

func (s *service) isNamedIn(config *clientConfig) bool {
	return config.Service != nil && config.Service.Namespace+"/"+config.Service.Name == s.name
}

func (s *service) leadsToFront(config clientConfig) bool {
	return strings.HasPrefix(ptr.Deref(config.URL, ""), s.url+"/")
}

func (s *service) leadsElsewhere(config clientConfig) bool {
	return config.Service == nil && !s.leadsToFront(config)
}

func (s *service) restore(object *unstructured.Unstructured) bool {
	return restoreIf(object, s.leadsToFront)
}

// restoreIf gives their Services back to the redirected webhooks that are chosen.
func restoreIf(object *unstructured.Unstructured, isChosen func(now clientConfig) bool) bool {
	changed := rewrite(object, func(now clientConfig, original *clientConfig) *clientConfig {
		if original.Service == nil || !isChosen(now) {
			return nil
		}
		return original
	})
	if changed {
		dropPlaceholders(object) // a definition that has been served cannot take its placeholder back
	}
	return changed
}

// rewrite replaces each client configuration for which change returns another, and reports whether there was one.
// original is the configuration as it would be with no process. change may update it.
func rewrite(object *unstructured.Unstructured, change func(now clientConfig, original *clientConfig) *clientConfig) (changed bool) {
	originals := map[string]clientConfig{}
	_ = json.Unmarshal([]byte(object.GetAnnotations()[originalsAnnotation]), &originals) // most objects have none
	for name, fields := range clientConfigsOf(object) {
		var now clientConfig
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &now); err != nil {
			continue // the API server will say what is wrong with it
		}
		original, known := originals[name]
		if !known || now.Service != nil {
			original = now
		}
		next := change(now, &original)
		if next == nil {
			continue
		}
		replacement, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(next) // plain data
		clear(fields)
		maps.Copy(fields, replacement)
		changed = true
		originals[name] = original
		if next.Service != nil {
			delete(originals, name)
		}
		noteURLAsApplied(object, name, next.URL)
	}
	if changed {
		setOriginals(object, originals)
	}
	return changed
}

func setOriginals(object *unstructured.Unstructured, originals map[string]clientConfig) {
	if len(originals) == 0 {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations", originalsAnnotation)
		return
	}
	text, _ := json.Marshal(originals) // plain data
	setAnnotation(object, originalsAnnotation, text)
}

func setAnnotation(object *unstructured.Unstructured, key string, value []byte) {
	// It fails for annotations that are no map, which the API server will refuse.
	_ = unstructured.SetNestedField(object.Object, string(value), "metadata", "annotations", key)
}

// noteURLAsApplied has `kubectl apply` take a webhook's URL, or the lack of one, for its own doing.
// The next apply then removes the URL as it puts the Service back. The API server refuses a webhook that has both.
func noteURLAsApplied(object *unstructured.Unstructured, webhook string, url *string) {
	var applied unstructured.Unstructured
	if err := applied.UnmarshalJSON([]byte(object.GetAnnotations()[corev1.LastAppliedConfigAnnotation])); err != nil {
		return
	}
	fields, exists := clientConfigsOf(&applied)[webhook]
	if !exists {
		return
	}
	delete(fields, "url")
	if url != nil {
		fields["url"] = *url
	}
	text, _ := applied.MarshalJSON() // it was JSON
	setAnnotation(object, corev1.LastAppliedConfigAnnotation, text)
}

// dropPlaceholders removes each caBundle of a Service that is not base64. From a definition it also removes one with no certificate.
func dropPlaceholders(object *unstructured.Unstructured) {
	for _, fields := range clientConfigsOf(object) {
		text, _ := fields["caBundle"].(string)
		bundle, err := base64.StdEncoding.DecodeString(text)
		if err == nil && object.GetKind() == definitionKind().kind {
			_, err = cert.ParseCertsPEM(bundle)
		}
		if err != nil && fields["service"] != nil {
			delete(fields, "caBundle")
		}
	}
}

// clientConfigsOf returns the clientConfig of each of an object's webhooks, by the webhook's name.
func clientConfigsOf(object *unstructured.Unstructured) map[string]map[string]any {
	found := map[string]map[string]any{}
	add := func(name any, webhook map[string]any) {
		if fields, ok := webhook["clientConfig"].(map[string]any); ok {
			found[fmt.Sprint(name)] = fields
		}
	}
	switch object.GroupVersionKind().Group {
	case admissionv1.GroupName:
		list, _ := object.Object["webhooks"].([]any)
		for _, entry := range list {
			webhook, _ := entry.(map[string]any)
			add(webhook["name"], webhook)
		}
	case definitionKind().Group:
		conversion, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "conversion", "webhook")
		webhook, _ := conversion.(map[string]any)
		add("conversion", webhook)
	}
	return found
}
