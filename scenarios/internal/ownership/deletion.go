package ownership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// ForeignError names somebody else's object that stands in the way of a write.
type ForeignError struct{ Object Object }

func (e *ForeignError) Error() string { return e.Object.String() + ", which this run did not make" }

// Cascade finds out what deletions would take along: a Namespace's contents, a definition's custom resources,
// an owner's dependents, and a claim's volume. It sees only the kinds that the run has the right to list.
//
// A Cascade lists each namespace once, at the first need, so use one for a single round of deletions.
// It is not safe for concurrent use.
type Cascade struct {
	checker *Checker
	index   *index
	volumes *volumes
	// results has the answer for each object that was visited. An answer is nil while the visit lasts, which ends cycles.
	results map[types.UID]error
}

// NewCascade returns a Cascade. It sends no request.
func NewCascade(client *objects.Client) *Cascade {
	checker := NewChecker(client)
	return &Cascade{checker: checker, index: newIndex(checker), volumes: &volumes{checker: checker}, results: map[types.UID]error{}}
}

// Check returns nil if deleting the object would delete nothing of anybody else's.
// Otherwise its error holds a [ForeignError], or says what could not be read.
func (c *Cascade) Check(ctx context.Context, object Object) error {
	err := c.visit(ctx, object)
	var foreign *ForeignError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &foreign):
		return fmt.Errorf("deleting it would also delete %w", err)
	}
	return fmt.Errorf("cannot tell what deleting it would also delete: %w", err)
}

func (c *Cascade) visit(ctx context.Context, object Object) error {
	if result, visited := c.results[object.UID]; visited {
		return result
	}
	c.results[object.UID] = nil
	var err error
	switch {
	case object.DeletionTimestamp != nil: // another deletion changes nothing
	case object.Kind.IsNamespace():
		// The dependents come first, as their list covers the contents too.
		err = cmp.Or(c.visitDependents(ctx, object), c.visitContents(ctx, object.Name))
	case object.Kind.IsDefinition():
		err = cmp.Or(c.visitCustomResources(ctx, object.Name), c.visitDependents(ctx, object))
	case object.Kind.IsVolumeClaim():
		err = errors.Join(c.volumes.check(ctx, object), c.visitDependents(ctx, object))
	default:
		err = c.visitDependents(ctx, object)
	}
	c.results[object.UID] = err
	return err
}

// visitAlong visits an object that would go along with another.
func (c *Cascade) visitAlong(ctx context.Context, object Object, belongsToRun bool) error {
	if !belongsToRun && object.DeletionTimestamp == nil {
		return &ForeignError{object}
	}
	return c.visit(ctx, object)
}

func (c *Cascade) visitContents(ctx context.Context, namespace string) error {
	contents := c.index.in(ctx, namespace)
	for _, object := range contents.byNamespace[namespace] {
		if !c.checker.belongsInNamespace(ctx, object) && object.DeletionTimestamp == nil {
			return &ForeignError{object}
		}
		// The object's dependents are in the same namespace, and have their own turn. Only a volume is outside it.
		if object.Kind.IsVolumeClaim() {
			if err := c.volumes.check(ctx, object); err != nil {
				return err
			}
		}
	}
	return contents.err
}

func (c *Cascade) visitCustomResources(ctx context.Context, definition string) error {
	kinds, err := c.index.kinds(ctx)
	i := slices.IndexFunc(kinds, func(kind *objects.Resource) bool { return kind.Plural+"."+kind.Group() == definition })
	if i < 0 {
		return err // with no error, the kind is not served, so nobody has made an object of it
	}
	all, err := c.checker.list(ctx, kinds[i], "", objects.Selector{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	for _, meta := range all {
		object := Object{kinds[i], meta}
		belongs, err := c.checker.BelongsToRun(ctx, object)
		if err != nil {
			return err
		}
		if err := c.visitAlong(ctx, object, belongs || c.ownersAreTheRuns(object)); err != nil {
			return err
		}
	}
	return nil
}

// ownersAreTheRuns reports whether a program made an object for objects that the run created. Those may be gone already.
func (c *Cascade) ownersAreTheRuns(object Object) bool {
	hasOtherOwner := slices.ContainsFunc(object.OwnerReferences, func(owner metav1.OwnerReference) bool { return !c.runCreated(owner) })
	return len(object.OwnerReferences) > 0 && !hasOtherOwner && !createdByHand(object.Meta)
}

func (c *Cascade) runCreated(owner metav1.OwnerReference) bool {
	kind := &objects.Resource{APIVersion: owner.APIVersion, Kind: owner.Kind}
	return c.checker.client.Owns(kind, &objects.Meta{UID: owner.UID})
}

// visitDependents goes by the kinds that could be listed. One broken API must not keep the run from deleting anything at all.
func (c *Cascade) visitDependents(ctx context.Context, owner Object) error {
	for _, dependent := range c.index.dependentsOf(ctx, owner) {
		if c.hasLastingOwner(dependent) {
			continue // the garbage collector only removes the reference
		}
		belongs, err := c.belongsWith(ctx, dependent, owner)
		if err != nil {
			return err
		}
		if err := c.visitAlong(ctx, dependent, belongs); err != nil {
			return err
		}
	}
	return nil
}

// belongsWith reports whether a dependent of one of the run's objects is the run's too.
func (c *Cascade) belongsWith(ctx context.Context, dependent, owner Object) (bool, error) {
	if c.checker.madeFor(dependent, owner) {
		return true, nil
	}
	return c.checker.BelongsToRun(ctx, dependent)
}

// hasLastingOwner reports whether a dependent also has an owner that the run is not about to delete.
func (c *Cascade) hasLastingOwner(dependent Object) bool {
	return slices.ContainsFunc(dependent.OwnerReferences, func(owner metav1.OwnerReference) bool {
		_, visited := c.results[owner.UID]
		return !visited && !c.runCreated(owner)
	})
}
