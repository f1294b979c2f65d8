package ownership

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// Pods is the resource of pods.
func Pods() *objects.Resource {
	return &objects.Resource{APIVersion: "v1", Kind: "Pod", Plural: "pods", Namespaced: true}
}

// adoption is a way in which the controller of a new object takes over objects that are there already.
type adoption struct {
	kind *objects.Resource
	// matcher returns the test for the objects that the new object would take.
	matcher func(adopter Object, manifest []byte) func(Object) bool
}

// adoptionsBy returns the ways in which an object of a kind takes over others.
func adoptionsBy(kind *objects.Resource) []adoption {
	namespaced := func(apiVersion, kind, plural string) *objects.Resource {
		return &objects.Resource{APIVersion: apiVersion, Kind: kind, Plural: plural, Namespaced: true}
	}
	switch kind.Group() + "/" + kind.Kind {
	case "apps/Deployment":
		return []adoption{{namespaced("apps/v1", "ReplicaSet", "replicasets"), bySelector}}
	case "apps/ReplicaSet", "apps/DaemonSet", "batch/Job", "/ReplicationController":
		return []adoption{{Pods(), bySelector}}
	case "apps/StatefulSet":
		return []adoption{{Pods(), bySelector}, {namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims"), byClaimTemplate}}
	case "/Service":
		return []adoption{{namespaced("v1", "Endpoints", "endpoints"), byServiceName}}
	}
	return nil
}

// CheckAdoption returns a [ForeignError] if an object that the run is about to create would adopt somebody else's object.
// A controller adopts what fits by label or by name and no other controller has, and may then change or delete it.
// The function manifest returns the new object as JSON. It is called only if the namespace has something to adopt.
func (c *Checker) CheckAdoption(ctx context.Context, adopter Object, manifest func() []byte) error {
	for _, way := range adoptionsBy(adopter.Kind) {
		orphans, err := c.foreignOrphans(ctx, way.kind, adopter.Namespace)
		if err != nil {
			return err
		}
		if len(orphans) == 0 {
			continue
		}
		takes := way.matcher(adopter, manifest())
		for _, meta := range orphans {
			orphan := Object{way.kind, meta}
			if takes(orphan) {
				return fmt.Errorf("%s would adopt %w", adopter, &ForeignError{orphan})
			}
		}
	}
	return nil
}

func bySelector(workload Object, manifest []byte) func(Object) bool {
	selector := selectorOf(workload.Kind, manifest)
	return func(orphan Object) bool {
		nameFits := workload.Kind.Kind != "StatefulSet" || strings.HasPrefix(orphan.Name, workload.Name+"-")
		return nameFits && selector.Matches(labels.Set(orphan.Labels))
	}
}

// byClaimTemplate matches the claims of a StatefulSet's pods, if its retention policy ever deletes them.
func byClaimTemplate(workload Object, manifest []byte) func(Object) bool {
	var set appsv1.StatefulSet
	_ = json.Unmarshal(manifest, &set) // the server refuses a malformed manifest
	const deletes = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	policy := set.Spec.PersistentVolumeClaimRetentionPolicy
	deletesClaims := policy != nil && (policy.WhenDeleted == deletes || policy.WhenScaled == deletes)
	return func(claim Object) bool {
		return deletesClaims && slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
			ordinal, hasPrefix := strings.CutPrefix(claim.Name, template.Name+"-"+workload.Name+"-")
			_, err := strconv.ParseUint(ordinal, 10, 32)
			return hasPrefix && err == nil
		})
	}
}

// byServiceName matches the Endpoints that Kubernetes would overwrite for a Service, and delete with it.
// Those that the control plane made are left from an earlier Service, and are about to go.
func byServiceName(service Object, _ []byte) func(Object) bool {
	return func(endpoints Object) bool {
		return endpoints.Name == service.Name && !createdByControlPlane(endpoints)
	}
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
