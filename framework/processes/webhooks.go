package processes

import (
	"bytes"
	"context"
	"fmt"
	"net"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/csaupgrade"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
)

const fieldManager = "plimsoll-webhooks"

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

func definitionKind() webhookKind {
	definitions := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	return webhookKind{definitions, "CustomResourceDefinition"}
}

func webhookKinds() []webhookKind { return append(admissionKinds(), definitionKind()) }

// RestoreWebhooks gives their Services back to the webhooks that still point at a process of a run that was killed.
// It leaves those whose process still listens.
func RestoreWebhooks(ctx context.Context, config *rest.Config) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	return editAllWebhooks(ctx, client, func(object *unstructured.Unstructured) bool {
		return restoreIf(object, func(now clientConfig) bool { return isDeadFront(ctx, ptr.Deref(now.URL, "")) })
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

func editAllWebhooks(ctx context.Context, client dynamic.Interface, change webhookEdit) error {
	for _, kind := range webhookKinds() {
		if _, err := editEach(ctx, client, kind, change); err != nil {
			return err
		}
	}
	return nil
}

// editEach edits all objects of a kind. It returns the resource version at which it listed them.
func editEach(ctx context.Context, client dynamic.Interface, kind webhookKind, change webhookEdit) (version string, err error) {
	list, err := client.Resource(kind.GroupVersionResource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", fmt.Errorf("looking for webhooks: %w", err)
	}
	for i := range list.Items {
		if err := editWebhooks(ctx, client, kind, &list.Items[i], change); err != nil {
			return "", fmt.Errorf("changing the webhooks of %s %s: %w", kind.kind, list.Items[i].GetName(), err)
		}
	}
	return list.GetResourceVersion(), nil
}

// editWebhooks writes an object back if it was changed.
func editWebhooks(ctx context.Context, api dynamic.Interface, kind webhookKind,
	object *unstructured.Unstructured, change webhookEdit,
) error {
	client := api.Resource(kind.GroupVersionResource)
	var applier string
	written, err := update(ctx, client, object, func(object *unstructured.Unstructured) bool {
		applier = applierOfWebhooks(object)
		return change(object)
	})
	if written == nil || applier == "" {
		return err
	}
	// What noteURLAsApplied does for an apply by the client, this does for an apply by the server.
	_, err = update(ctx, client, written, func(object *unstructured.Unstructured) bool {
		return csaupgrade.UpgradeManagedFields(object, sets.New(fieldManager), applier) == nil
	})
	return err
}

// applierOfWebhooks returns the field manager, if any, that said where the webhooks lead with a server-side apply.
func applierOfWebhooks(object *unstructured.Unstructured) string {
	for _, entry := range object.GetManagedFields() {
		if entry.Operation != metav1.ManagedFieldsOperationApply || entry.FieldsV1 == nil {
			continue
		}
		fields, _ := entry.FieldsV1.MarshalJSON() // it is JSON already
		if bytes.Contains(fields, []byte(`"f:service"`)) || bytes.Contains(fields, []byte(`"f:url"`)) {
			return entry.Manager
		}
	}
	return ""
}

// update returns the object as it was written, or nil if it needed no change or is gone.
// The write names the object's version, so it undoes nobody's later change.
func update(ctx context.Context, client dynamic.ResourceInterface,
	object *unstructured.Unstructured, change webhookEdit,
) (written *unstructured.Unstructured, err error) {
	name := object.GetName()
	err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if object == nil {
			object, err = client.Get(ctx, name, metav1.GetOptions{})
		}
		if err != nil {
			return err
		}
		isChanged := change(object)
		if isChanged {
			written, err = client.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
		}
		object = nil // after a conflict, the next attempt reads it afresh
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return written, err
}
