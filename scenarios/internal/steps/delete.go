package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

// Delete is the `delete` step. It has either a Target or a Path.
type Delete struct {
	Target
	Path    string        `json:"path"    doc:"Delete what these manifests name, in place of kind."`
	Count   int           `json:"count"   doc:"Delete only this many of the objects that labelSelector matches."`
	Force   bool          `json:"force"   doc:"Give pods no grace period."`
	Wait    bool          `json:"wait"    doc:"Wait until the objects are gone."`
	Timeout time.Duration `json:"timeout" doc:"How long to wait. Default: 5m."`
}

// Deleting is a checked [Delete], with the objects that its Path names.
type Deleting struct {
	Delete
	Objects []*source.Object
}

// Check implements [Kind].
func (d *Delete) Check(c *Check) (string, Action) {
	d.Timeout = cmp.Or(d.Timeout, 5*time.Minute)
	if d.Count < 0 || d.Count > 0 && d.LabelSelector == "" {
		c.Failf(c.At, "count must be above zero, and goes with labelSelector")
	}
	if d.Path == "" {
		name := d.check(c)
		return "delete " + name, &Deleting{Delete: *d}
	}
	if d.Kind+d.Name+d.LabelSelector != "" {
		c.Failf(c.At, "delete takes either path, or kind with name or labelSelector")
	}
	d.Namespace = c.namespace(d.Namespace)
	named, err := c.ReadManifests(d.Path, nil)
	if !c.Fail(c.At, source.ReferredFrom(c.At, "manifest", err)) && len(named) == 0 {
		c.Failf(c.At, "there are no objects in %s", d.Path)
	}
	return "delete " + d.Path, &Deleting{*d, named}
}

// Do implements [Action].
func (d *Deleting) Do(ctx context.Context, r *Run) error {
	doomed, err := d.doomed(ctx, r)
	if r.TearingDown && (errors.Is(err, errNoMatch) || errors.Is(err, objects.ErrNotServed)) {
		return nil // the step that would have made them may not have run
	}
	if err != nil {
		return err
	}
	for _, chosen := range doomed {
		err := forAll(ctx, chosen.found, func(ctx context.Context, object *objects.Meta) error {
			return r.Client.Delete(ctx, chosen.kind, object.Namespace, object.Name, objects.Deletion{UID: object.UID, Now: d.Force})
		})
		if err != nil {
			return err
		}
	}
	if !d.Wait {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	for _, chosen := range doomed {
		remaining, err := sweep.Gone(waiting, r.Client, chosen.kind, chosen.namespace, chosen.selector, chosen.found)
		if err != nil && waiting.Err() != nil && ctx.Err() == nil {
			return fmt.Errorf("not gone after %s: %s", d.Timeout, strings.Join(sweep.Explain(ctx, r.Client, chosen.kind, remaining, err), "; "))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *Deleting) doomed(ctx context.Context, r *Run) ([]selection, error) {
	if d.Path == "" {
		chosen, err := choose(ctx, r, d.Target)
		if err == nil && d.Count > 0 {
			chosen.found = slices.DeleteFunc(chosen.found, func(m *objects.Meta) bool { return m.DeletionTimestamp != nil })
			if len(chosen.found) < d.Count {
				return nil, fmt.Errorf("cannot delete %d %s: %d match %q", d.Count, chosen.kind.Plural, len(chosen.found), d.LabelSelector)
			}
			chosen.found = chosen.found[:d.Count]
		}
		return []selection{chosen}, err
	}
	var doomed, foundations []selection
	for _, manifest := range slices.Backward(d.Objects) {
		if manifest.Name == "" { // it has a generateName, and a target with no name would pick every object
			continue
		}
		chosen, err := choose(ctx, r, Target{
			APIVersion: manifest.APIVersion, Kind: manifest.Kind, Name: manifest.Name, Namespace: cmp.Or(manifest.Namespace, d.Namespace),
		})
		switch {
		case errors.Is(err, errNoMatch), errors.Is(err, objects.ErrNotServed):
		case err != nil:
			return nil, err
		case isFoundation(manifest):
			foundations = append(foundations, chosen)
		default:
			doomed = append(doomed, chosen)
		}
	}
	if doomed = append(doomed, foundations...); len(doomed) == 0 {
		return nil, fmt.Errorf("%w object that %s names", errNoMatch, d.Path)
	}
	return doomed, nil
}
