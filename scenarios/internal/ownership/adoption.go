package ownership

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// Pods is the resource of pods.
func Pods() *objects.Resource {
	return &objects.Resource{APIVersion: "v1", Kind: "Pod", Plural: "pods", Namespaced: true}
}

// adoptedKind returns the kind of object that a workload's controller adopts by its labels, or nil.
func adoptedKind(workload *objects.Resource) *objects.Resource {
	switch workload.Group() + "/" + workload.Kind {
	case "apps/Deployment":
		return &objects.Resource{APIVersion: "apps/v1", Kind: "ReplicaSet", Plural: "replicasets", Namespaced: true}
	case "apps/ReplicaSet", "apps/StatefulSet", "apps/DaemonSet", "batch/Job", "/ReplicationController":
		return Pods()
	}
	return nil
}

// CheckAdoption returns a [ForeignError] if a workload that the run is about to create would adopt somebody else's object.
// A controller adopts what its selector matches and no other controller has, and may then change or delete it.
// The function manifest returns the workload as JSON. It is called only if the namespace has something to adopt.
func (c *Checker) CheckAdoption(ctx context.Context, workload Object, manifest func() []byte) error {
	kind := adoptedKind(workload.Kind)
	if kind == nil {
		return nil
	}
	orphans, err := c.foreignOrphans(ctx, kind, workload.Namespace)
	if len(orphans) == 0 {
		return err
	}
	selector := selectorOf(workload.Kind, manifest())
	for _, orphan := range orphans {
		nameFits := workload.Kind.Kind != "StatefulSet" || strings.HasPrefix(orphan.Name, workload.Name+"-")
		if nameFits && selector.Matches(labels.Set(orphan.Labels)) {
			return fmt.Errorf("%s would adopt %w", workload, &ForeignError{Object{kind, orphan}})
		}
	}
	return nil
}

// foreignOrphans lists other people's objects that have no controller. It does not look in a Namespace that the run created.
func (c *Checker) foreignOrphans(ctx context.Context, kind *objects.Resource, namespace string) ([]*objects.Meta, error) {
	return c.orphans.get(objectName{kind.Group(), kind.Plural, namespace}, func() ([]*objects.Meta, error) {
		created, err := c.createdNamespace(ctx, namespace)
		if created || err != nil {
			return nil, err
		}
		all, err := c.list(ctx, kind, namespace, objects.Selector{})
		orphans := slices.DeleteFunc(all, func(m *objects.Meta) bool {
			return m.DeletionTimestamp != nil || metav1.GetControllerOfNoCopy(m) != nil || c.client.Owns(kind, m)
		})
		return orphans, unlessInvisible(err)
	})
}

// selectorOf returns a workload's selector. One that is absent or malformed selects nothing: the server fills it in, or refuses it.
func selectorOf(kind *objects.Resource, manifest []byte) labels.Selector {
	if kind.Kind == "ReplicationController" {
		var controller corev1.ReplicationController
		if json.Unmarshal(manifest, &controller) != nil || controller.Spec.Template == nil {
			return labels.Nothing()
		}
		if len(controller.Spec.Selector) == 0 {
			return labels.SelectorFromSet(controller.Spec.Template.Labels)
		}
		return labels.SelectorFromSet(controller.Spec.Selector)
	}
	var workload struct {
		Spec struct{ Selector *metav1.LabelSelector }
	}
	if json.Unmarshal(manifest, &workload) != nil {
		return labels.Nothing()
	}
	selector, err := metav1.LabelSelectorAsSelector(workload.Spec.Selector)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}
