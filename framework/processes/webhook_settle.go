package processes

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/plimsoll/plimsoll/internal/times"
)

// settle waits until the API server acts on the configurations written so far. It learns of them in order, so that is
// when it fails a dry run through a newer one: a marker whose Service does not exist, and which selects nothing else.
func (w *webhooks) settle(ctx context.Context) error {
	if w == nil || !w.unsettled.Swap(false) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, kind := range admissionKinds() {
		if err := w.awaitMarker(ctx, kind); err != nil {
			return fmt.Errorf("waiting for the API server to take up the webhooks of process %s: %w", w.process.spec.Name, err)
		}
	}
	return nil
}

func (w *webhooks) awaitMarker(ctx context.Context, kind webhookKind) (err error) {
	name := "0-plimsoll-" + rand.String(8) // mutating webhooks run in order of name
	var marker, subject unstructured.Unstructured
	err = errors.Join(
		marker.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "admissionregistration.k8s.io/v1", "kind": %q, "metadata": {"name": %[2]q}, "webhooks": [{
			"name": "%[2]s.plimsoll.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
			"clientConfig": {"service": {"namespace": "default", "name": "marker-%[2]s"}},
			"objectSelector": {"matchLabels": {"plimsoll.dev/marker": %[2]q}},
			"rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["limitranges"]}]}]}`, kind.kind, name)),
		subject.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": %[1]q, "labels": {"plimsoll.dev/marker": %[1]q}}}`, name)))
	if err != nil {
		return err
	}
	markers := w.client.Resource(kind.GroupVersionResource)
	if _, err := markers.Create(ctx, &marker, metav1.CreateOptions{}); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, markers.Delete(context.WithoutCancel(ctx), name, metav1.DeleteOptions{}))
	}()
	subjects := w.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "limitranges"}).Namespace(metav1.NamespaceDefault)
	for {
		_, err := subjects.Create(ctx, &subject, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil && strings.Contains(err.Error(), name+".plimsoll.dev") {
			return nil
		}
		if !times.Sleep(ctx, 5*time.Millisecond) {
			return errors.Join(context.Cause(ctx), err)
		}
	}
}
