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
	Path    string         `json:"path"    doc:"Delete what these manifests name, in place of kind."`
	Values  map[string]any `json:"values" doc:"If set, the files at path are templates, as for apply."`
	Count   int            `json:"count"   doc:"Delete only this many of the objects that labelSelector matches."`
	Force   bool           `json:"force"   doc:"Give pods no grace period."`
	Wait    bool           `json:"wait"    doc:"Wait until the objects are gone."`
	Timeout time.Duration  `json:"timeout" doc:"How long to wait for the objects to go, and for each answer. Default: 5m."`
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
		if d.Values != nil {
			c.Failf(c.At, "values goes with path")
		}
		name := d.check(c)
		return "delete " + name, &Deleting{Delete: *d}
	}
	if d.Kind+d.Name+d.LabelSelector != "" {
		c.Failf(c.At, "delete takes either path, or kind with name or labelSelector")
	}
	d.Namespace = c.namespace(d.Namespace)
	named, err := c.ReadManifests(d.Path, d.Values)
	if !c.Fail(c.At, source.ReferredFrom(c.At, "manifest", err)) && len(named) == 0 {
		c.Failf(c.At, "there are no objects in %s", d.Path)
	}
	c.WarnOfUnread(d.Values, c.Resolve(d.Path), c.Source, []string{"delete", "values"})
	return "delete " + d.Path, &Deleting{*d, named}
}

// Do implements [Action].
func (d *Deleting) Do(ctx context.Context, r *Run) error {
	var doomed []selection
	err := d.promptly(ctx, func(ctx context.Context) (err error) {
		doomed, err = d.doomed(ctx, r.Client)
		return err
	})
	if r.TearingDown && (errors.Is(err, errNoMatch) || errors.Is(err, objects.ErrNotServed)) {
		return nil // the step that would have made them may not have run
	}
	if err != nil {
		return err
	}
	for _, chosen := range doomed {
		err := forAll(ctx, chosen.found, func(ctx context.Context, object *objects.Meta) error {
			return d.promptly(ctx, func(ctx context.Context) error {
				return r.Client.Delete(ctx, chosen.kind, object.Namespace, object.Name, objects.Deletion{UID: object.UID, Now: d.Force})
			})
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
		if err != nil && waiting.Err() != nil && ctx.Err() == nil && !errors.Is(err, objects.ErrNoAnswer) {
			return fmt.Errorf("not gone after %s: %s", d.Timeout, strings.Join(sweep.Explain(ctx, r.Client, chosen.kind, remaining, err), "; "))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// promptly holds a request to the step's timeout.
func (d *Deleting) promptly(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, d.Timeout, fmt.Errorf("%w within the timeout of %s", objects.ErrNoAnswer, d.Timeout))
	defer cancel()
	return request(ctx)
}

func (d *Deleting) doomed(ctx context.Context, client *objects.Client) ([]selection, error) {
	if d.Path == "" {
		chosen, err := choose(ctx, client, d.Target)
		if err == nil && d.Count > 0 {
			chosen.found = slices.DeleteFunc(chosen.found, isTerminating)
			if len(chosen.found) < d.Count {
				return nil, fmt.Errorf("cannot delete %d %s: %d match %q", d.Count, chosen.kind.Plural, len(chosen.found), d.LabelSelector)
			}
			chosen.found = chosen.found[:d.Count]
		}
		return []selection{chosen}, err
	}
	var doomed []selection
	inOrder := slices.SortedStableFunc(slices.Values(d.Objects), func(a, b *source.Object) int { return turnOf(a) - turnOf(b) })
	for _, manifest := range slices.Backward(inOrder) {
		chosen, err := d.madeFrom(ctx, client, manifest)
		switch {
		case errors.Is(err, errNoMatch), errors.Is(err, objects.ErrNotServed):
		case err != nil:
			return nil, err
		case len(chosen.found) > 0:
			doomed = append(doomed, chosen)
		}
	}
	if len(doomed) == 0 {
		return nil, fmt.Errorf("%w object that %s names", errNoMatch, d.Path)
	}
	return doomed, nil
}

// madeFrom finds the object that a manifest names, or with a generateName those that the run has made of it.
func (d *Deleting) madeFrom(ctx context.Context, client *objects.Client, manifest *source.Object) (selection, error) {
	target := Target{APIVersion: manifest.APIVersion, Kind: manifest.Kind, Name: manifest.Name, Namespace: cmp.Or(manifest.Namespace, d.Namespace)}
	if manifest.Name != "" {
		return choose(ctx, client, target)
	}
	target.LabelSelector = client.RunSelector().Labels
	chosen, err := choose(ctx, client, target)
	prefix := manifest.New().GetGenerateName()
	chosen.found = slices.DeleteFunc(chosen.found, func(m *objects.Meta) bool { return m.GenerateName != prefix || !client.Owns(chosen.kind, m) })
	return chosen, err
}
