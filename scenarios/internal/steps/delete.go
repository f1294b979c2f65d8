package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/ownership"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
)

// Delete is the `delete` step. It has either a Target or a Path.
type Delete struct {
	Target
	Path     string         `json:"path"    doc:"Delete what these manifests name, in place of kind."`
	Values   map[string]any `json:"values" doc:"If set, the files at path are templates, as for apply."`
	Count    int            `json:"count"   doc:"Delete only this many of the objects that labelSelector matches."`
	Force    bool           `json:"force"   doc:"Give pods no grace period."`
	Wait     bool           `json:"wait"    doc:"Wait until the objects are gone."`
	Timeout  time.Duration  `json:"timeout" default:"5m" doc:"How long to wait for the objects to go, and for each answer."`
	Existing bool           `json:"existing" doc:"Also delete what the run did not make: objects that path names, and objects that would go along with the run's own."`
}

// Deleting is a checked [Delete], with the objects that its Path names.
type Deleting struct {
	Delete
	Objects []*source.Object
}

// Check implements [Kind].
func (d *Delete) Check(c *Check) (string, Action) {
	podCountOf(c, c.Cluster.Name).forget()
	d.Timeout = cmp.Or(d.Timeout, 5*time.Minute)
	if d.Count < 0 || d.Count > 0 && d.LabelSelector == "" {
		c.Failf(c.At, "count must be above zero, and goes with labelSelector")
	}
	if d.Path != "" {
		manifests := d.readPath(c)
		return "delete " + d.Path, &Deleting{Delete: *d, Objects: manifests}
	}
	if d.Values != nil {
		c.Failf(c.At, "values goes with path")
	}
	name := d.check(c)
	return "delete " + name, &Deleting{Delete: *d}
}

func (d *Delete) readPath(c *Check) []*source.Object {
	if d.Kind+d.Name+d.LabelSelector != "" {
		c.Failf(c.At, "delete takes either path, or kind with name or labelSelector")
	}
	d.Namespace = c.namespace(d.Namespace)
	manifests, err := c.ReadManifests(d.Path, d.Values)
	c.Fail(c.At, source.ReferredFrom(c.At, "manifest", err))
	if err == nil && len(manifests) == 0 {
		c.Failf(c.At, "there are no objects in %s", d.Path)
	}
	c.CheckRead(d.Values, c.Resolve(d.Path), c.Source, []string{"delete", "values"})
	return manifests
}

// Do implements [Action].
func (d *Deleting) Do(ctx context.Context, r *Run) error {
	selections, err := d.plan(ctx, r)
	nothingThere := errors.Is(err, errNoMatch) || errors.Is(err, kube.ErrNotServed)
	if nothingThere && r.TearingDown {
		return nil // the step that would have made the objects may not have run
	}
	if err != nil {
		return err
	}
	for _, chosen := range selections {
		err := forAll(ctx, chosen.found, func(ctx context.Context, object *objects.Meta) error {
			ctx, cancel := d.withTimeout(ctx)
			defer cancel()
			return r.Client.Delete(ctx, chosen.kind, object.Namespace, object.Name, objects.Deletion{UID: object.UID, Now: d.Force})
		})
		if err != nil {
			return err
		}
	}
	if d.Wait {
		return d.awaitGone(ctx, r, selections)
	}
	return nil
}

// withTimeout holds requests to the step's timeout.
func (d *Deleting) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, d.Timeout, fmt.Errorf("%w within the timeout of %s", kube.ErrNoAnswer, d.Timeout))
}

func (d *Deleting) awaitGone(ctx context.Context, r *Run, selections []selection) error {
	waiting, cancel := context.WithTimeout(ctx, d.Timeout)
	defer cancel()
	for _, chosen := range selections {
		batch := sweep.Batch{Kind: chosen.kind, Namespace: chosen.namespace, Selector: chosen.selector, Objects: chosen.found}
		remaining, err := batch.AwaitGone(waiting, r.Client)
		if err == nil {
			continue
		}
		timedOut := waiting.Err() != nil && ctx.Err() == nil && !errors.Is(err, kube.ErrNoAnswer)
		if timedOut {
			reasons := sweep.Explain(ctx, r.Client, chosen.kind, remaining, err)
			return fmt.Errorf("not gone after %s: %s", d.Timeout, strings.Join(reasons, "; "))
		}
		return err
	}
	return nil
}

// plan returns the objects to delete, in order. It changes nothing.
func (d *Deleting) plan(ctx context.Context, r *Run) ([]selection, error) {
	ctx, cancel := d.withTimeout(ctx)
	defer cancel()
	guard := &deletionGuard{step: d, run: r, cascade: ownership.NewCascade(r.Client)}
	find := d.findByTarget
	if d.Path != "" {
		find = d.findByPath
	}
	selections, err := find(ctx, guard)
	if err != nil {
		return nil, err
	}
	selections = slices.DeleteFunc(selections, func(s selection) bool { return len(s.found) == 0 })
	return selections, guard.conclude(len(selections) > 0)
}

func (d *Deleting) findByTarget(ctx context.Context, guard *deletionGuard) ([]selection, error) {
	chosen, err := choose(ctx, guard.run.Client, d.Target)
	if err != nil {
		return nil, err
	}
	if d.Count > 0 {
		chosen.found = slices.DeleteFunc(chosen.found, isTerminating)
		if len(chosen.found) < d.Count {
			return nil, fmt.Errorf("cannot delete %d %s: %d match %q", d.Count, chosen.kind.Plural, len(chosen.found), d.LabelSelector)
		}
		chosen.found = chosen.found[:d.Count]
	}
	chosen.found, err = guard.filter(ctx, chosen, nil)
	return []selection{chosen}, err
}

func (d *Deleting) findByPath(ctx context.Context, guard *deletionGuard) ([]selection, error) {
	var selections []selection
	inOrder := slices.SortedStableFunc(slices.Values(d.Objects), func(a, b *source.Object) int { return turnOf(a) - turnOf(b) })
	for _, manifest := range slices.Backward(inOrder) {
		chosen, err := d.findByManifest(ctx, guard.run.Client, manifest)
		if errors.Is(err, errNoMatch) || errors.Is(err, kube.ErrNotServed) || err == nil && len(chosen.found) == 0 {
			continue
		}
		if err != nil {
			return nil, err
		}
		chosen.found, err = guard.filter(ctx, chosen, manifest)
		if err != nil {
			return nil, err
		}
		selections = append(selections, chosen)
	}
	if len(selections) == 0 {
		return nil, fmt.Errorf("%w object that %s names", errNoMatch, d.Path)
	}
	return selections, nil
}

// findByManifest finds the object that a manifest names. With a generateName, it finds those that the run has made of the manifest.
func (d *Deleting) findByManifest(ctx context.Context, client *objects.Client, manifest *source.Object) (selection, error) {
	target := Target{
		APIVersion: manifest.APIVersion, Kind: manifest.Kind, Namespace: cmp.Or(manifest.Namespace, d.Namespace), Name: manifest.Name,
	}
	if manifest.Name != "" {
		return choose(ctx, client, target)
	}
	target.LabelSelector = client.RunSelector().Labels
	chosen, err := choose(ctx, client, target)
	prefix := manifest.New().GetGenerateName()
	chosen.found = slices.DeleteFunc(chosen.found, func(m *objects.Meta) bool {
		return m.GenerateName != prefix || !client.Owns(chosen.kind, m)
	})
	return chosen, err
}
