package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/ownership"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// stepOwnership holds a step's checker, which is made at the first need.
type stepOwnership struct {
	once    sync.Once
	checker *ownership.Checker
}

func (r *Run) checker() *ownership.Checker {
	r.ownership.once.Do(func() { r.ownership.checker = ownership.NewChecker(r.Client) })
	return r.ownership.checker
}

// belongsToRun reports whether a step may change or delete an object that the user has not pointed at.
func (r *Run) belongsToRun(ctx context.Context, kind *objects.Resource, object *objects.Meta) (bool, error) {
	if r.madeByRun() {
		return true, nil
	}
	return r.checker().BelongsToRun(ctx, ownership.Object{Kind: kind, Meta: object})
}

// checkAdoption refuses a workload whose controller would adopt somebody else's pods.
func (r *Run) checkAdoption(ctx context.Context, kind *objects.Resource, namespace string, manifest *source.Object) error {
	if r.madeByRun() {
		return nil
	}
	workload := ownership.Object{Kind: kind, Meta: &objects.Meta{Namespace: namespace, Name: manifest.Name}}
	return r.checker().CheckAdoption(ctx, workload, manifest.JSON)
}

// checkDeletion refuses to delete an object that would take somebody else's along.
func (r *Run) checkDeletion(ctx context.Context, kind *objects.Resource, object *objects.Meta) error {
	return r.checkCascade(ctx, ownership.NewCascade(r.Client), kind, object)
}

// checkCascade is checkDeletion for one of several objects, which share the lists of a cascade.
func (r *Run) checkCascade(ctx context.Context, cascade *ownership.Cascade, kind *objects.Resource, meta *objects.Meta) error {
	if r.madeByRun() {
		return nil
	}
	object := ownership.Object{Kind: kind, Meta: meta}
	if err := cascade.Check(ctx, object); err != nil {
		return fmt.Errorf("%s: %w", object, err)
	}
	return nil
}

// isRefusal reports whether a write was refused for the sake of somebody else's object.
func isRefusal(err error) bool {
	var foreign *ownership.ForeignError
	return errors.As(err, &foreign) || errors.Is(err, objects.ErrWouldChange)
}

// borrowedObjects holds the UIDs of the objects that an apply step found in place, and did not create.
type borrowedObjects struct{ uids sync.Map }

func (b *borrowedObjects) add(uid types.UID) { b.uids.Store(uid, true) }

func (b *borrowedObjects) has(uid types.UID) bool {
	_, found := b.uids.Load(uid)
	return found
}

// mostRefusals is how many refused objects a step names.
const mostRefusals = 10

// joinRefusals joins the first few of the errors that are not nil.
func joinRefusals(problems []error) error {
	problems = slices.DeleteFunc(problems, func(err error) bool { return err == nil })
	if len(problems) > mostRefusals {
		problems = append(problems[:mostRefusals], fmt.Errorf("%d objects are refused in all", len(problems)))
	}
	return errors.Join(problems...)
}
