package objects

import (
	"maps"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// RunLabel marks the objects that a run created. Its value is the run's id.
// It finds them, but proves nothing: labels are copied.
const RunLabel = "plimsoll.dev/run"

// Register is a run's record of the objects that it creates on one cluster. It is called from many goroutines.
type Register interface {
	// Claim comes before each create, and can refuse it.
	Claim(r *Resource, namespace, name string) error
	// Settle ends a claim with the new object's UID, or with none if the create was refused.
	// A create that got no answer stays claimed.
	Settle(namespace, name string, uid types.UID)
	// Lookup says whether the run created the object, and else whether it has a claim on that name.
	Lookup(object *Meta) (created, claimed bool)
	// Sharing comes before the run starts to use a Namespace or a definition that another run created.
	Sharing(r *Resource) error
}

// RunSelector selects the objects that the run created, and any copies of them.
func (c *Client) RunSelector() Selector { return Selector{Labels: RunLabel + "=" + c.options.RunID} }

// Owns reports whether the run created the object.
func (c *Client) Owns(r *Resource, m *Meta) bool {
	labelled := m.Labels[RunLabel] == c.options.RunID
	if c.options.Register != nil {
		created, claimed := c.options.Register.Lookup(m)
		return created || claimed && labelled
	}
	// The leases step writes under the program's name, whatever that is.
	unknown := len(m.ManagedFields) == 0 || r.Kind == "Lease"
	return labelled && (unknown || slices.ContainsFunc(m.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == fieldManager }))
}

func (c *Client) mark(object Object) {
	labels := object.GetLabels()
	if len(labels) == 0 {
		labels = inheritedLabels(object)
	}
	marked := make(map[string]string, len(labels)+1)
	maps.Copy(marked, labels)
	marked[RunLabel] = c.options.RunID
	object.SetLabels(marked)
}

// inheritedLabels are those that the server gives an object that has none, which the run's label would prevent.
func inheritedLabels(object Object) map[string]string {
	switch o := object.(type) {
	case *batchv1.Job:
		return o.Spec.Template.Labels
	case *corev1.ReplicationController:
		if o.Spec.Template != nil {
			return o.Spec.Template.Labels
		}
	case *unstructured.Unstructured:
		if kind := o.GetAPIVersion() + " " + o.GetKind(); kind == "batch/v1 Job" || kind == "v1 ReplicationController" {
			labels, _, _ := unstructured.NestedStringMap(o.Object, "spec", "template", "metadata", "labels")
			return labels
		}
	}
	return nil
}
