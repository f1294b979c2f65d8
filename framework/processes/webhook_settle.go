package processes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
)

const settleTimeout, settlePeriod = time.Minute, 2 * time.Millisecond

// settle waits until the API server acts on the configurations written so far. The server takes up configurations in order.
// So settle writes one more, a marker, and waits until the marker fails a dry run. The marker's Service does not exist,
// and it selects no other object.
func (s *service) settle(ctx context.Context) error {
	if !s.unsettled.Swap(false) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	var markers errgroup.Group
	for _, kind := range admissionKinds() {
		markers.Go(func() error { return s.awaitMarker(ctx, kind) })
	}
	if err := markers.Wait(); err != nil {
		return fmt.Errorf("waiting for the API server to take up the webhooks of Service %s: %w", s.name, err)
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

func (s *service) awaitMarker(ctx context.Context, kind webhookKind) (err error) {
	name := "0-plimsoll-" + rand.String(8) // mutating webhooks run in order of name
	var marker, subject unstructured.Unstructured
	err = errors.Join(
		marker.UnmarshalJSON(fmt.Appendf(nil, markerJSON, name, kind.kind)),
		subject.UnmarshalJSON(fmt.Appendf(nil, subjectJSON, name)))
	if err != nil {
		return err
	}
	markers := s.client.Resource(kind.GroupVersionResource)
	if _, err := markers.Create(ctx, &marker, metav1.CreateOptions{}); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, markers.Delete(context.WithoutCancel(ctx), name, metav1.DeleteOptions{}))
	}()
	subjects := s.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "limitranges"}).Namespace(metav1.NamespaceDefault)
	var refusal error
	err = wait.PollUntilContextCancel(ctx, settlePeriod, true, func(ctx context.Context) (bool, error) {
		_, refusal = subjects.Create(ctx, &subject, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return refusal != nil && strings.Contains(refusal.Error(), name+".plimsoll.dev"), nil
	})
	if err != nil {
		return errors.Join(context.Cause(ctx), refusal)
	}
	return nil
}

// awaitServed waits for definitions whose placeholder has just been replaced, so that a program finds their kinds when it starts.
func (s *service) awaitServed(ctx context.Context, names []string) error {
	definitions := s.client.Resource(definitionKind().GroupVersionResource)
	for _, name := range names {
		err := wait.PollUntilContextTimeout(ctx, settlePeriod, settleTimeout, true, func(ctx context.Context) (bool, error) {
			definition, err := definitions.Get(ctx, name, metav1.GetOptions{})
			return err == nil && !hasInvalidBundle(definition), err
		})
		if err != nil {
			return fmt.Errorf("waiting for the API server to serve CustomResourceDefinition %s: %w", name, err)
		}
	}
	return nil
}

// hasInvalidBundle reports whether the API server does not serve a definition because of its caBundle.
func hasInvalidBundle(definition *unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(definition.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(entry any) bool {
		condition, _ := entry.(map[string]any)
		return condition["reason"] == "InvalidCABundle"
	})
}
