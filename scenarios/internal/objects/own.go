package objects

import (
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
)

// RunLabel marks the objects that a run created. Its value is the run's id.
// The label helps to find them. It does not prove whose they are, because labels get copied.
const RunLabel = "plimsoll.dev/run"

// Register is a run's record of the objects that it creates on one cluster. It is called from many goroutines.
type Register interface {
	// BeginCreate records that a create is about to be sent. After an error, the create must not be sent.
	BeginCreate(r *Resource, namespace, name string) error
	// EndCreate records the answer to a create: the new object's UID, or none if the server refused.
	// A create that got no answer stays pending.
	EndCreate(namespace, name string, uid types.UID)
	// Lookup says whether the run created the object, and whether a create of the object's name is pending.
	Lookup(object *Meta) (created, pending bool)
	// MadeByProcess says whether one of the run's processes created the object.
	MadeByProcess(uid types.UID) bool
	// RecordSharing records that the run is about to use a Namespace or a definition that another run created.
	RecordSharing(r *Resource) error
	// Activity says what else has created objects for the run.
	Activity() Activity
}

// Activity is what a run has set going that creates objects without the run's client.
type Activity struct {
	// Commands are the periods in which exec steps ran, on the API server's clock.
	Commands []Period
	// Programs says that a program may be writing for the run at any time: a process, or an operator in the cluster.
	Programs bool
}

// Period is a span of time.
type Period struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
}

// RunSelector selects the objects that the run created, and any copies of them.
func (c *Client) RunSelector() Selector { return Selector{Labels: RunLabel + "=" + c.options.RunID} }

// Owns reports whether the run's own client, or a worker's, created the object.
func (c *Client) Owns(r *Resource, m *Meta) bool {
	labelled := m.Labels[RunLabel] == c.options.RunID
	if c.options.Register != nil {
		created, pending := c.options.Register.Lookup(m)
		return created || pending && labelled
	}
	// With no record, the field manager tells an original from a copy.
	// That does not work for the leases step, whose manager is the name of the program.
	managerUnknown := len(m.ManagedFields) == 0 || r.Kind == "Lease"
	writtenByPlimsoll := slices.ContainsFunc(m.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == FieldManager })
	return labelled && (managerUnknown || writtenByPlimsoll)
}

// MadeByProcess reports whether one of the run's processes is on record as having created the object.
func (c *Client) MadeByProcess(m *Meta) bool {
	return c.options.Register != nil && c.options.Register.MadeByProcess(m.UID)
}

// LabelledByAnotherRun reports whether an object has the label of a run other than this one.
func (c *Client) LabelledByAnotherRun(m *Meta) bool {
	id := m.Labels[RunLabel]
	return id != "" && id != c.options.RunID
}

// Activity says what else has created objects for the run. With no record, any program may have.
func (c *Client) Activity() Activity {
	if c.options.Register == nil {
		return Activity{Programs: true}
	}
	return c.options.Register.Activity()
}

// IsCustom reports whether the objects are of a kind that Kubernetes itself does not have.
func (r *Resource) IsCustom() bool {
	builtIn := scheme.Scheme.Recognizes(schema.FromAPIVersionAndKind(r.APIVersion, r.Kind))
	return !builtIn && !r.IsDefinition() && r.Group() != "apiregistration.k8s.io"
}

// IsVolumeClaim reports whether the objects are PersistentVolumeClaims.
func (r *Resource) IsVolumeClaim() bool {
	return r.APIVersion == "v1" && r.Kind == "PersistentVolumeClaim"
}

// mark gives an object the run's label.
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

// inheritedLabels returns the labels that the server would copy from the pod template to an object that has no labels.
// The server does not copy them once the object has the run's label.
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
