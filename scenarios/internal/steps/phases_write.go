package steps

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const verbCreate, verbPatch, verbDelete = "create", "patch", "delete"

// Write is one request of a phase's action.
type Write struct {
	Place
	Verb string
	// UID, if set, spares any other object from a delete.
	UID types.UID `json:",omitempty"`
	// Body is a merge patch, or the object of a create that is packed. Typed says that this is sent as protobuf.
	Body  json.RawMessage `json:",omitempty"`
	Typed bool            `json:",omitempty"`

	object objects.Object
}

// sender sends a write, or keeps it for a worker. It takes a value, so that one that is sent at once stays off the heap.
type sender func(context.Context, Write) error

// send repeats a pod's create for as long as its ServiceAccount may still come.
func (w *Write) send(ctx context.Context, client *objects.Client, accountsComing func() bool) (err error) {
	switch w.Verb {
	case verbPatch:
		_, err = client.Patch(ctx, w.Kind, w.Namespace, w.Name, objects.Patch{Type: types.MergePatchType, Body: w.Body})
	case verbDelete:
		err = client.Delete(ctx, w.Kind, w.Namespace, w.Name, objects.Deletion{UID: w.UID})
	default:
		if w.object == nil {
			if err := w.unpack(); err != nil {
				return err
			}
		}
		for again := true; again; again = objects.LacksServiceAccount(err) && accountsComing() {
			_, err = client.Create(ctx, w.Kind, w.object)
		}
	}
	return err
}

// pack makes the write fit to travel.
func (w *Write) pack() (err error) {
	if w.object != nil {
		_, loose := w.object.(*unstructured.Unstructured)
		w.Body, err = json.Marshal(w.object)
		w.object, w.Typed = nil, !loose
	}
	return err
}

func (w *Write) unpack() error {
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
