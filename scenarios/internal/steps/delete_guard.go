package steps

import (
	"context"
	"errors"
	"fmt"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/ownership"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// errNotTheRuns marks an object that a manifest names, and that the run did not make.
var errNotTheRuns = errors.New("this run did not make it")

// deletionGuard keeps a delete step from deleting other people's objects that the user has not pointed at.
type deletionGuard struct {
	step    *Deleting
	run     *Run
	cascade *ownership.Cascade

	refusals []error
	// borrowed has a refusal for each object that an earlier apply found in place.
	// A delete step leaves those as they were before the apply, and does not fail for them.
	borrowed []error
}

// filter returns the chosen objects that may be deleted. The manifest is nil if the step has a name or a selector.
func (g *deletionGuard) filter(ctx context.Context, chosen selection, manifest *source.Object) ([]*objects.Meta, error) {
	if g.step.Existing || g.run.madeByRun() {
		return chosen.found, nil
	}
	var allowed []*objects.Meta
	for _, object := range chosen.found {
		err := g.check(ctx, chosen.kind, object, manifest != nil)
		if err == nil {
			allowed = append(allowed, object)
			continue
		}
		notTheRuns := errors.Is(err, errNotTheRuns)
		if !notTheRuns && !isRefusal(err) {
			return nil, err
		}
		refusal := fmt.Errorf("%w: set existing: true on the delete step to allow that", err)
		if manifest != nil {
			refusal = manifest.At.Wrap(refusal)
		}
		if notTheRuns && stateOf[borrowedObjects](g.run).has(object.UID) {
			g.borrowed = append(g.borrowed, refusal)
		} else {
			g.refusals = append(g.refusals, refusal)
		}
	}
	return allowed, nil
}

func (g *deletionGuard) check(ctx context.Context, kind *objects.Resource, object *objects.Meta, byPath bool) error {
	// A user who points at an object means its dependents too. Its contents and its volume are another matter.
	if !byPath && !kind.IsFoundation() && !kind.IsVolumeClaim() {
		return nil
	}
	belongs, err := g.run.belongsToRun(ctx, kind, object)
	switch {
	case err != nil:
		return err
	case belongs:
		return g.run.checkCascade(ctx, g.cascade, kind, object)
	case byPath:
		return fmt.Errorf("delete %s: %w", kind.Describe(object.Namespace, object.Name), errNotTheRuns)
	}
	return nil // the user has pointed at somebody else's object, with all that it holds
}

// conclude returns the refusal of the whole step, if there is one. Teardown is never refused: it deletes what it may.
func (g *deletionGuard) conclude(deletesSomething bool) error {
	if !g.run.TearingDown {
		if !deletesSomething {
			g.refusals = append(g.refusals, g.borrowed...)
		}
		if len(g.refusals) > 0 {
			return joinRefusals(g.refusals)
		}
	}
	if len(g.refusals) > 0 {
		g.run.Warnf("step %q leaves objects in place: %v", g.run.Step, joinRefusals(g.refusals))
	}
	if len(g.borrowed) > 0 {
		g.run.Logf("%s: left in place, as apply did not create them: %v", g.run.Step, joinRefusals(g.borrowed))
	}
	return nil
}
