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
	"k8s.io/apimachinery/pkg/util/wait"
)

// settle waits until the API server acts on the configurations written so far. The server takes up configurations in order.
// So settle writes one more, a marker, and waits until the marker fails a dry run. The marker's Service does not exist,
// and it selects no other object.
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

// These take the marker's name, and markerJSON also its kind.
const (
	markerJSON = `{"apiVersion": "admissionregistration.k8s.io/v1", "kind": %[2]q, "metadata": {"name": %[1]q}, "webhooks": [{
		"name": "%[1]s.plimsoll.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None",
		"clientConfig": {"service": {"namespace": "default", "name": "marker-%[1]s"}},
		"objectSelector": {"matchLabels": {"plimsoll.dev/marker": %[1]q}},
		"rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["limitranges"]}]}]}`
	subjectJSON = `{"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": %[1]q, "labels": {"plimsoll.dev/marker": %[1]q}}}`
)

func (w *webhooks) awaitMarker(ctx context.Context, kind webhookKind) (err error) {
	name := "0-plimsoll-" + rand.String(8) // mutating webhooks run in order of name
	var marker, subject unstructured.Unstructured
	err = errors.Join(
		marker.UnmarshalJSON(fmt.Appendf(nil, markerJSON, name, kind.kind)),
		subject.UnmarshalJSON(fmt.Appendf(nil, subjectJSON, name)))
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
	var refusal error
	err = wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		_, refusal = subjects.Create(ctx, &subject, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return refusal != nil && strings.Contains(refusal.Error(), name+".plimsoll.dev"), nil
	})
	if err != nil {
		return errors.Join(context.Cause(ctx), refusal)
	}
	return nil
}
