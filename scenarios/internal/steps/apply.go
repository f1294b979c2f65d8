package steps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

const definitionTimeout = time.Minute

// Apply is the `apply` step.
type Apply struct {
	Namespace string         `json:"namespace" doc:"The namespace of objects that name none. Default: the run's first."`
	Path      string         `json:"path"      doc:"A file, a folder of manifests or a kustomization's folder, from the scenario's folder."`
	Manifest  *userfile.Node `json:"manifest" doc:"An object, a list of them, or YAML text, in place of path."`
	Values    map[string]any `json:"values"    doc:"If set, even to {}, the files at path are templates, with these variables and the scenario's."`
	SkipKinds []string       `json:"skipKinds" doc:"Kinds to leave out, such as the Deployment and the Certificate that a process step stands in for."`
}

// Applying is a checked [Apply].
type Applying struct {
	Namespace string
	// Objects are in the order of the files. They are applied by [turnOf].
	Objects []*source.Object
}

func (*Apply) prepare(n *userfile.Node, draft *source.Draft) error {
	if n = n.GetFold("manifest"); n.String() == "" {
		return nil
	}
	documents, err := draft.Embedded(n)
	*n = userfile.Node{At: n.At, Key: n.Key, Kind: userfile.List, Children: documents}
	return err
}

// Check implements [Kind].
func (a *Apply) Check(c *Check) (string, Action) {
	a.Namespace = c.namespace(a.Namespace)
	at, plan := c.Source.Of("apply", "path"), &Applying{Namespace: a.Namespace}
	var err error
	switch {
	case (a.Path == "") == (a.Manifest == nil):
		c.Failf(at, "apply needs either path or manifest")
		return "", nil
	case a.Path != "":
		plan.Objects, err = c.ReadManifests(a.Path, a.Values)
		err = source.ReferredFrom(at, "manifest", err)
	default:
		plan.Objects, err = c.ManifestsIn([]*userfile.Node{a.Manifest})
	}
	a.warnOfMisspeltKinds(c, plan.Objects)
	plan.Objects = slices.DeleteFunc(slices.Clone(plan.Objects), func(o *source.Object) bool { return slices.Contains(a.SkipKinds, o.Kind) })
	if !c.Fail(at, err) && len(plan.Objects) == 0 {
		c.Failf(at, "there are no objects in %s", cmp.Or(a.Path, "manifest"))
	}
	c.WarnOfUnread(a.Values, c.Resolve(a.Path), c.Source, []string{"apply", "values"})
	if a.Path != "" || len(plan.Objects) == 0 {
		return "apply " + a.Path, plan
	}
	name := "apply " + plan.Objects[0].Kind + " " + plan.Objects[0].Name
	if more := len(plan.Objects) - 1; more > 0 {
		name += fmt.Sprintf(" and %d more", more)
	}
	return name, plan
}

// warnOfMisspeltKinds lets a kind be absent, as one list serves many operators, unless a kind that is there is nearly spelt so.
func (a *Apply) warnOfMisspeltKinds(c *Check, all []*source.Object) {
	for _, skipped := range a.SkipKinds {
		near := slices.IndexFunc(all, func(o *source.Object) bool {
			return levenshtein.ComputeDistance(strings.ToLower(o.Kind), strings.ToLower(skipped)) <= 2
		})
		if near >= 0 && !slices.ContainsFunc(all, func(o *source.Object) bool { return o.Kind == skipped }) {
			c.Warnf(c.Source.Of("apply", "skipKinds"), "skipKinds has %q, which no object is: did you mean %s?", skipped, all[near].Kind)
		}
	}
}

// Do implements [Action].
func (a *Applying) Do(ctx context.Context, r *Run) error {
	graceful, release := WithGrace(ctx, inFlightGrace)
	defer release()
	for turn := range lastTurn + 1 {
		var namespaces []string
		var definitions []*unstructured.Unstructured
		for _, manifest := range a.Objects {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if turnOf(manifest) != turn {
				continue
			}
			kind, object, err := applyOne(graceful, r, manifest, a.Namespace)
			switch {
			case err != nil:
				return manifest.At.Wrap(err)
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
	}
	return r.Processes().Settle(ctx, false)
}

func applyOne(ctx context.Context, r *Run, manifest *source.Object, namespace string) (*objects.Resource, *unstructured.Unstructured, error) {
	kind, err := r.Client.AwaitKind(ctx, manifest.APIVersion, manifest.Kind, kindTimeout)
	if err != nil {
		return nil, nil, err
	}
	object, err := unstructuredOf(manifest)
	if err != nil {
		return nil, nil, err
	}
	object.SetNamespace(cmp.Or(manifest.Namespace, namespace, metav1.NamespaceDefault))
	r.Processes().Redirect(object)
	applied, err := r.Client.Apply(ctx, kind, object)
	if err != nil {
		return nil, nil, err
	}
	if r.Client.Owns(kind, applied) {
		return kind, object, r.Ledger.RecordObject(r.Name, kind, applied)
	}
	r.Warnf("%s was not made by this run: it was updated, and clean-up leaves it", kind.Describe(applied.Namespace, applied.Name))
	return kind, object, nil
}

// awaitDefined waits until the cluster serves every version that a CustomResourceDefinition says it should.
func awaitDefined(ctx context.Context, client *objects.Client, definition *unstructured.Unstructured) error {
	group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedSlice(definition.Object, "spec", "versions")
	for _, entry := range versions {
		if version, _ := entry.(map[string]any); version["served"] == true {
			if _, err := client.AwaitKind(ctx, fmt.Sprint(group, "/", version["name"]), kind, definitionTimeout); err != nil {
				return err
			}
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
	foundationsTurn = iota
	// admissionTurn is for what a pod is refused without.
	admissionTurn
	lastTurn
)

func turnOf(manifest *source.Object) int {
	switch kind := (objects.Resource{APIVersion: manifest.APIVersion, Kind: manifest.Kind}); {
	case kind.IsFoundation():
		return foundationsTurn
	case kind.Kind == "ServiceAccount" || kind.Kind == "PriorityClass" || kind.Kind == "RuntimeClass":
		return admissionTurn
	}
	return lastTurn
}
