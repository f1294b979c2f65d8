package steps

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const verbCreate, verbPatch, verbDelete = "create", "patch", "delete"

// phaseWrite is one request of a phase's action. Its exported fields travel to a worker.
type phaseWrite struct {
	ObjectRef
	Verb string
	// UID, if set, makes a delete spare any other object of the name.
	UID types.UID `json:",omitempty"`
	// Body is a merge patch, or the encoded object of a create.
	Body json.RawMessage `json:",omitempty"`
	// Typed says that the object of a create is sent as protobuf.
	Typed bool `json:",omitempty"`

	// object is the object of a create, unless it is encoded in Body.
	object objects.Object
	// mustExist makes a delete fail with [objects.ErrGone] if the object with the UID is not there.
	mustExist bool
}

// sender sends a write, or keeps it for a worker. It returns the UID of an object that it has created, if it knows that.
// It takes the write by value, so that a write that is sent at once stays off the heap.
type sender func(context.Context, phaseWrite) (types.UID, error)

// send sends the write. accountsComing reports whether another phase of the step may still create a ServiceAccount.
func (w *phaseWrite) send(ctx context.Context, client *objects.Client, accountsComing func() bool) (types.UID, error) {
	switch w.Verb {
	case verbPatch:
		_, err := client.Patch(ctx, w.Kind, w.Namespace, w.Name, objects.Patch{Type: types.MergePatchType, Body: w.Body})
		return "", err
	case verbDelete:
		return "", client.Delete(ctx, w.Kind, w.Namespace, w.Name, objects.Deletion{UID: w.UID, MustExist: w.mustExist})
	}
	return w.create(ctx, client, accountsComing)
}

// create repeats a pod's create for as long as its ServiceAccount may still come.
func (w *phaseWrite) create(ctx context.Context, client *objects.Client, accountsComing func() bool) (types.UID, error) {
	if w.object == nil {
		if err := w.decode(); err != nil {
			return "", err
		}
	}
	for {
		created, err := client.Create(ctx, w.Kind, w.object)
		if err == nil {
			return created.UID, nil
		}
		if !kube.LacksServiceAccount(err) || !accountsComing() {
			return "", err
		}
	}
}

// encode moves the object of a create into Body, so that the write can be sent to a worker.
func (w *phaseWrite) encode() (err error) {
	if w.object == nil {
		return nil
	}
	_, isUnstructured := w.object.(*unstructured.Unstructured)
	w.Typed = !isUnstructured
	w.Body, err = json.Marshal(w.object)
	w.object = nil
	return err
}

func (w *phaseWrite) decode() error {
	w.object = &unstructured.Unstructured{}
	if w.Typed {
		typed, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(w.Kind.APIVersion, w.Kind.Kind))
		if err != nil {
			return err
		}
		w.object = typed.(objects.Object)
	}
	return json.Unmarshal(w.Body, w.object)
}
