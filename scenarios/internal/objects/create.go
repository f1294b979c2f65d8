package objects

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilrand "k8s.io/apimachinery/pkg/util/rand"

	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	// mostRounds bounds the fresh starts of a write whose object others keep making or deleting.
	mostRounds = 5
	// longestGrace bounds the part of an object's grace period that is waited for.
	longestGrace = 5 * time.Minute
)

// ErrForeign marks an object that exists, and that the run did not create.
var ErrForeign = errors.New("it exists already, and this run did not create it")

// Object is a typed or an unstructured object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Create labels the object as the run's, and creates it, once any earlier one that is being deleted has gone.
// An object of that name that the run made itself, as by an attempt whose reply was lost, counts as success.
func (c *Client) Create(ctx context.Context, r *Resource, object Object) (*Meta, error) {
	asNew(r, object)
	c.mark(object)
	generated := object.GetName() == "" && object.GetGenerateName() != ""
	c.Sharing().joinFor(ctx, r, object.GetNamespace())
	for round := 1; ; round++ {
		if generated {
			object.SetName(generateName(object.GetGenerateName()))
		}
		created, err := c.create(ctx, r, object, generated)
		if err == nil {
			if r.IsNamespace() {
				c.entered.Store(created.Name, true)
			}
			c.wrote(r, created)
			return created, nil
		}
		if !errors.Is(err, kube.ErrNameFreed) || round == mostRounds {
			return nil, fmt.Errorf("create %s: %w", r.Describe(object.GetNamespace(), object.GetName()), err)
		}
	}
}

// generateName does what the server would. A name from the server would differ at each attempt, and so make duplicates.
func generateName(prefix string) string {
	const longestPrefix, suffixLength = 58, 5
	return prefix[:min(len(prefix), longestPrefix)] + utilrand.String(suffixLength)
}

// Reserve prepares for an object that a worker will create, as Create would. The create is pending until the register hears of its end.
func (c *Client) Reserve(ctx context.Context, r *Resource, namespace, name string) error {
	c.Sharing().joinFor(ctx, r, namespace)
	return c.options.Register.BeginCreate(r, namespace, name)
}

// Recreate deletes one of the run's objects, and once it has gone creates it from its latest manifest.
// Its error is ErrGone if somebody else has deleted it.
func (c *Client) Recreate(ctx context.Context, r *Resource, old *Meta) (*Meta, error) {
	object := &unstructured.Unstructured{}
	if object.UnmarshalJSON(c.Manifest(r, old)) != nil {
		return nil, fmt.Errorf("%s cannot be created again: neither apply nor a phase made it", r.Describe(old.Namespace, old.Name))
	}
	object.SetName(old.Name)
	reply, err := c.delete(ctx, r, old.Namespace, old.Name, Deletion{UID: old.UID})
	if err != nil {
		return nil, err
	}
	if lingering, err := decodeMeta(reply); err == nil && lingering.DeletionTimestamp != nil {
		if err := c.awaitDeletion(ctx, r, lingering); err != nil {
			return nil, fmt.Errorf("create %s: %w", r.Describe(old.Namespace, old.Name), err)
		}
	}
	created, err := c.Create(ctx, r, object)
	if errors.Is(err, ErrForeign) {
		return nil, ErrGone
	}
	if err != nil {
		return nil, err
	}
	return slim(*created), nil
}

// asNew drops what a manifest that was read from a cluster says of its earlier life.
func asNew(r *Resource, object Object) {
	if !r.Namespaced {
		object.SetNamespace("")
	}
	object.SetUID("")
	object.SetResourceVersion("")
	object.SetGeneration(0)
	object.SetCreationTimestamp(metav1.Time{})
	object.SetManagedFields(nil)
}

// create tries one name. Its error is kube.ErrNameFreed if a new try may succeed.
func (c *Client) create(ctx context.Context, r *Resource, object Object, generatedName bool) (*Meta, error) {
	namespace, name := object.GetNamespace(), object.GetName()
	request := r.newRequest(http.MethodPost, namespace, "")
	request.Query = c.writeQuery()
	var err error
	request.Body, request.ContentType, err = kube.Encode(r.served(), object)
	if err != nil {
		return nil, err
	}
	endCreate, err := c.beginCreate(r, namespace, name)
	if err != nil {
		return nil, err
	}

	isOurs := func(existing []byte) bool { return c.ownsLive(r, existing) }
	request.Finished = startTimer(ctx, "create", r.Plural)
	result, err := c.api.Create(ctx, kube.Creation{Request: request, Name: name, IsOurs: isOurs})
	nameTaken := result.Found || apierrors.IsAlreadyExists(err)
	madeNothing := !result.Uncertain && (err != nil || result.Found)
	if madeNothing {
		endCreate("")
	}
	switch {
	case madeNothing && nameTaken && generatedName:
		return nil, kube.ErrNameFreed
	case apierrors.IsAlreadyExists(err) && result.Found:
		return nil, c.explainTakenName(ctx, r, result.Object)
	case err != nil:
		return nil, err
	}
	created, err := decodeMeta(result.Object)
	if err == nil && !madeNothing {
		endCreate(created.UID)
	}
	return created, err
}

// beginCreate records a create in the register, if there is one. The function that it returns records the answer.
func (c *Client) beginCreate(r *Resource, namespace, name string) (end func(types.UID), err error) {
	register := c.options.Register
	if register == nil {
		return func(types.UID) {}, nil
	}
	end = func(uid types.UID) { register.EndCreate(namespace, name, uid) }
	return end, register.BeginCreate(r, namespace, name)
}

// ownsLive reports whether an encoded object is one that the run created, and that is not being deleted.
func (c *Client) ownsLive(r *Resource, encoded []byte) bool {
	live, err := decodeMeta(encoded)
	return err == nil && live.DeletionTimestamp == nil && c.Owns(r, live)
}

// explainTakenName returns ErrForeign for an object that stays.
// It waits for one that is being deleted, and returns kube.ErrNameFreed.
func (c *Client) explainTakenName(ctx context.Context, r *Resource, existing []byte) error {
	live, err := decodeMeta(existing)
	if err != nil {
		return err
	}
	if live.DeletionTimestamp == nil {
		return ErrForeign
	}
	if err := c.awaitDeletion(ctx, r, live); err != nil {
		return err
	}
	return kube.ErrNameFreed
}

// awaitDeletion waits until an object that is being deleted has gone: for its grace period, and then for the client's retry time.
func (c *Client) awaitDeletion(ctx context.Context, r *Resource, deleted *Meta) error {
	limit := min(max(time.Until(deleted.DeletionTimestamp.Time), 0), longestGrace) + c.api.RetryTime()
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	isGone := func(present Present) bool { return present[deleted.UID] == nil }
	present, err := c.Await(waiting, r, deleted.Namespace, Selector{Name: deleted.Name}, isGone)
	switch {
	case err == nil:
		return nil
	case present == nil || waiting.Err() == nil || ctx.Err() != nil || errors.Is(err, kube.ErrNoAnswer):
		return fmt.Errorf("an earlier object of that name is being deleted: %w", err)
	}
	why := ""
	if finalizers := present[deleted.UID].Finalizers; len(finalizers) > 0 {
		why = ", held by finalizer " + strings.Join(finalizers, ", ")
	}
	return fmt.Errorf("an earlier object of that name is still being deleted after %s%s", limit.Round(time.Second), why)
}
