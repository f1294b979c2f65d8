package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agnivade/levenshtein"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

const definitionTimeout = time.Minute

// Apply is the `apply` step.
type Apply struct {
	Namespace string         `json:"namespace" doc:"The namespace of objects that name none. Default: the run's first."`
	Path      string         `json:"path"      doc:"A file, a folder of manifests or a kustomization's folder, from the scenario's folder."`
	Manifest  *userfile.Node `json:"manifest"  doc:"An object, a list of them, or YAML text, in place of path."`
	Values    map[string]any `json:"values"    doc:"If set, even to {}, the files at path are templates, with these variables and the scenario's."`
	SkipKinds []string       `json:"skipKinds" doc:"Kinds to leave out, such as the Deployment and the Certificate that a process step stands in for."`
	Existing  bool           `json:"existing"  doc:"Allow changes to objects that the run did not make. Clean-up neither deletes nor restores them."`
}

// Applying is a checked [Apply].
type Applying struct {
	Namespace string
	Existing  bool
	// Objects are in the order of the files. They are applied in the order of [turnOf].
	Objects []*source.Object
}

func (*Apply) prepare(step *userfile.Node, draft *source.Draft) error {
	manifest := step.GetFold("manifest")
	if manifest.String() == "" {
		return nil
	}
	documents, err := draft.Embedded(manifest)
	*manifest = userfile.Node{At: manifest.At, Key: manifest.Key, Kind: userfile.List, Children: documents}
	return err
}

// Check implements [Kind].
func (a *Apply) Check(c *Check) (string, Action) {
	a.Namespace = c.namespace(a.Namespace)
	at := c.Source.Of("apply", "path")
	if (a.Path == "") == (a.Manifest == nil) {
		c.Failf(at, "apply needs either path or manifest")
		return "", nil
	}
	manifests, err := a.read(c, at)
	a.checkSkipKinds(c, manifests)
	stateOf[customResources](c).add(manifests)
	manifests = slices.DeleteFunc(slices.Clone(manifests), func(o *source.Object) bool { return slices.Contains(a.SkipKinds, o.Kind) })
	c.Fail(at, err)
	if err == nil && len(manifests) == 0 {
		c.Failf(at, "there are no objects in %s", cmp.Or(a.Path, "manifest"))
	}
	c.CheckRead(a.Values, c.Resolve(a.Path), c.Source, []string{"apply", "values"})
	return a.stepName(manifests), &Applying{Namespace: a.Namespace, Existing: a.Existing, Objects: manifests}
}

func (a *Apply) read(c *Check, at Position) ([]*source.Object, error) {
	if a.Path == "" {
		return c.ManifestsIn([]*userfile.Node{a.Manifest})
	}
	manifests, err := c.ReadManifests(a.Path, a.Values)
	return manifests, source.ReferredFrom(at, "manifest", err)
}

func (a *Apply) stepName(manifests []*source.Object) string {
	if a.Path != "" || len(manifests) == 0 {
		return "apply " + a.Path
	}
	name := "apply " + manifests[0].Kind + " " + manifests[0].Name
	if len(manifests) > 1 {
		name += fmt.Sprintf(" and %d more", len(manifests)-1) // reports are compared by step name, so this text is fixed
	}
	return name
}

// checkSkipKinds refuses a kind that no manifest has, if it is not built in and a manifest's kind is spelt nearly the same.
// Any other absent kind is fine, as one list may serve many operators.
func (a *Apply) checkSkipKinds(c *Check, manifests []*source.Object) {
	for _, skipped := range a.SkipKinds {
		present := slices.ContainsFunc(manifests, func(o *source.Object) bool { return o.Kind == skipped })
		builtIn := source.UsualAPIVersion(skipped) != ""
		near := slices.IndexFunc(manifests, func(o *source.Object) bool {
			return levenshtein.ComputeDistance(strings.ToLower(o.Kind), strings.ToLower(skipped)) <= 2
		})
		if !present && !builtIn && near >= 0 {
			at := c.Source.Of("apply", "skipKinds")
			c.Failf(at, "skipKinds has %q, which no object is: did you mean %s?", skipped, manifests[near].Kind)
		}
	}
}

// Do implements [Action].
func (a *Applying) Do(ctx context.Context, r *Run) error {
	if !a.Existing && !r.madeByRun() {
		if err := a.checkAll(ctx, r); err != nil {
			return err
		}
	}
	for turn := range lastTurn + 1 {
		if err := a.applyTurn(ctx, r, turn); err != nil {
			return err
		}
	}
	return r.Processes().Settle(ctx, false)
}

// OnlyDefines reports whether all the objects are CustomResourceDefinitions.
func (a *Applying) OnlyDefines() bool {
	return !slices.ContainsFunc(a.Objects, func(manifest *source.Object) bool { return !isDefinition(manifest.TypeMeta) })
}

func isDefinition(kind metav1.TypeMeta) bool {
	return (&objects.Resource{APIVersion: kind.APIVersion, Kind: kind.Kind}).IsDefinition()
}

// checkAll refuses the whole step, before anything is written, if any manifest would change somebody else's object.
func (a *Applying) checkAll(ctx context.Context, r *Run) error {
	var mu sync.Mutex
	refused := map[*source.Object]error{}
	err := forAll(ctx, a.Objects, func(ctx context.Context, manifest *source.Object) error {
		err := a.checkOne(ctx, r, manifest)
		if !isRefusal(err) {
			return manifest.At.Wrap(err)
		}
		mu.Lock()
		defer mu.Unlock()
		refused[manifest] = err
		return nil
	})
	if err != nil {
		return err
	}
	var refusals []error
	for _, manifest := range a.Objects {
		refusals = append(refusals, applyError(manifest, refused[manifest]))
	}
	return joinRefusals(refusals)
}

func (a *Applying) checkOne(ctx context.Context, r *Run, manifest *source.Object) error {
	kind, err := r.Client.Kinds().Find(ctx, manifest.APIVersion, manifest.Kind)
	if errors.Is(err, kube.ErrNotServed) {
		return nil // the step may be about to define the kind, and nobody has an object of it yet
	}
	if err != nil {
		return err
	}
	object, err := a.objectOf(r, manifest)
	if err != nil {
		return err
	}
	if err := r.checkAdoption(ctx, kind, object.GetNamespace(), manifest); err != nil {
		return err
	}
	return r.Client.CheckApply(ctx, kind, object, a.mayChange(r, kind))
}

// applyError places an error at its manifest. To a refusal it adds the key that would allow the write.
func applyError(manifest *source.Object, err error) error {
	if isRefusal(err) {
		err = fmt.Errorf("%w: set existing: true on the apply step to allow that", err)
	}
	return manifest.At.Wrap(err)
}

func (a *Applying) mayChange(r *Run, kind *objects.Resource) objects.MayChange {
	return func(ctx context.Context, live *objects.Meta) (bool, error) {
		if a.Existing {
			return true, nil
		}
		return r.belongsToRun(ctx, kind, live)
	}
}

// objectOf returns a manifest as it is sent: in its namespace, and with its webhooks pointing at the run's processes.
func (a *Applying) objectOf(r *Run, manifest *source.Object) (*unstructured.Unstructured, error) {
	object, err := unstructuredOf(manifest)
	if err != nil {
		return nil, err
	}
	object.SetNamespace(cmp.Or(manifest.Namespace, a.Namespace, metav1.NamespaceDefault))
	r.Processes().Redirect(object)
	return object, nil
}

// applyTurn applies the objects of one turn, and waits until the next turn's objects can use them.
func (a *Applying) applyTurn(ctx context.Context, r *Run, turn int) error {
	graceful, release := WithGrace(ctx, inFlightGrace)
	defer release()
	var namespaces []string
	var definitions []*unstructured.Unstructured
	creatable := map[metav1.TypeMeta]bool{}
	for _, manifest := range a.Objects {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if turnOf(manifest) != turn {
			continue
		}
		if !creatable[manifest.TypeMeta] {
			if err := r.Client.AwaitCreatable(ctx, manifest.TypeMeta, kindTimeout); err != nil {
				return applyError(manifest, err)
			}
			creatable[manifest.TypeMeta] = true
		}
		kind, object, err := a.applyOne(graceful, r, manifest)
		switch {
		case err != nil:
			return applyError(manifest, err)
		case kind.IsNamespace():
			namespaces = append(namespaces, object.GetName())
		case kind.IsDefinition():
			definitions = append(definitions, object)
		}
	}
	awaitServiceAccounts(ctx, r, namespaces)
	for _, definition := range definitions {
		if err := awaitDefined(ctx, r.Client, definition); err != nil {
			return fmt.Errorf("CustomResourceDefinition %s was applied, but %w", definition.GetName(), err)
		}
	}
	return nil
}

func (a *Applying) applyOne(ctx context.Context, r *Run, manifest *source.Object) (*objects.Resource, *unstructured.Unstructured, error) {
	kind, err := r.Client.Kinds().Await(ctx, manifest.APIVersion, manifest.Kind, kindTimeout)
	if err != nil {
		return nil, nil, err
	}
	object, err := a.objectOf(r, manifest)
	if err != nil {
		return nil, nil, err
	}
	applied, err := r.Client.Apply(ctx, kind, object, a.mayChange(r, kind))
	if err != nil {
		return nil, nil, err
	}
	if r.Client.Owns(kind, applied) {
		return kind, object, r.Ledger.RecordObject(r.Name, kind, applied)
	}
	stateOf[borrowedObjects](r).add(applied.UID)
	return kind, object, nil
}

// awaitDefined waits until the cluster serves every version that a CustomResourceDefinition says it should.
func awaitDefined(ctx context.Context, client *objects.Client, definition *unstructured.Unstructured) error {
	client.AwaitEstablished(ctx, definition.GetName()) // until then, discovery may still tell of an earlier definition
	group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedSlice(definition.Object, "spec", "versions")
	for _, entry := range versions {
		version, _ := entry.(map[string]any)
		if version["served"] != true {
			continue
		}
		if _, err := client.Kinds().Await(ctx, fmt.Sprint(group, "/", version["name"]), kind, definitionTimeout); err != nil {
			return err
		}
	}
	return nil
}

func unstructuredOf(manifest *source.Object) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	return object, object.UnmarshalJSON(manifest.JSON())
}

// The turns in which objects are made. They are deleted in the reverse order.
const (
	// foundationsTurn is for Namespaces and CustomResourceDefinitions.
	foundationsTurn = iota
	// admissionTurn is for the objects without which a pod is refused.
	admissionTurn
	lastTurn
)

func turnOf(manifest *source.Object) int {
	kind := objects.Resource{APIVersion: manifest.APIVersion, Kind: manifest.Kind}
	switch {
	case kind.IsFoundation():
		return foundationsTurn
	case kind.Kind == "ServiceAccount" || kind.Kind == "PriorityClass" || kind.Kind == "RuntimeClass":
		return admissionTurn
	}
	return lastTurn
}
