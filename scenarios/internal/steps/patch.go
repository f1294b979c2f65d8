package steps

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/internal/newer"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// The values of [Patch.Type].
const (
	// StrategicPatch is the default for built-in kinds.
	StrategicPatch = "strategic"
	MergePatch     = "merge"
	JSONPatch      = "json"
)

// Patch is the `patch` step.
type Patch struct {
	Target
	Type        string         `json:"type"        doc:"strategic, merge or json. Default: json for a list, strategic for a built-in kind, else merge."`
	Written     *userfile.Node `json:"patch" doc:"The fields to change, or a list of JSON patch operations."`
	Subresource string         `json:"subresource" doc:"Such as status."`
}

// Patching is a checked [Patch].
type Patching struct {
	Target Target
	Patch  objects.Patch

	// setsStatus and setsMore say which parts of the object itself, not of a subresource, the patch names.
	setsStatus, setsMore bool
}

func (*Patch) prepare(n *userfile.Node, draft *source.Draft) error {
	if n = n.GetFold("patch"); n.String() == "" {
		return nil
	}
	documents, err := draft.Embedded(n)
	if len(documents) == 1 {
		n.Kind, n.Children = documents[0].Kind, documents[0].Children
	}
	return err
}

// Check implements [Kind].
func (p *Patch) Check(c *Check) (string, Action) {
	name := "patch " + p.check(c)
	body := p.Written
	if body == nil || body.Kind == userfile.Scalar {
		c.Failf(c.At, "patch needs patch: a map of fields, or a list of JSON patch operations")
		return name, nil
	}
	typed, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(p.APIVersion, p.Kind))
	builtIn := err == nil
	switch {
	case p.Type != "":
	case body.Kind == userfile.List:
		p.Type = JSONPatch
	case builtIn:
		p.Type = StrategicPatch
	default:
		p.Type = MergePatch
	}
	body.TakeOldBooleans()
	patchTypes := map[string]types.PatchType{StrategicPatch: types.StrategicMergePatchType, MergePatch: types.MergePatchType, JSONPatch: types.JSONPatchType}
	switch {
	case patchTypes[p.Type] == "":
		c.Failf(c.At, "unknown patch type %q%s", p.Type, userfile.Hint(p.Type, []string{StrategicPatch, MergePatch, JSONPatch}))
	case (p.Type == JSONPatch) != (body.Kind == userfile.List):
		c.Failf(body.At, "a patch of type %s cannot be %s", p.Type, body.Kind)
	case p.Type == JSONPatch:
		var operations []struct {
			Op, Path, From string
			Value          any
		}
		c.Fail(c.At, (&userfile.Decoder{ExactCase: true}).Decode(body, &operations))
	case builtIn && p.Subresource != "scale" && !hasDirective(body):
		c.Fail(c.At, (&userfile.Decoder{ExactCase: true, Newer: newer.Field, Notice: c.Warn}).Decode(body, typed))
	}
	if p.Kind == "Secret" {
		c.Conceal(body)
	}
	plan := &Patching{Target: p.Target, Patch: objects.Patch{Type: patchTypes[p.Type], Subresource: p.Subresource, Body: body.JSON()}}
	for _, change := range body.Children {
		field := change.Key
		if p.Type == JSONPatch {
			field, _, _ = strings.Cut(strings.TrimPrefix(change.Get("path").String(), "/"), "/")
		}
		if p.Subresource == "" && change.Get("op").String() != "test" {
			plan.setsStatus, plan.setsMore = plan.setsStatus || field == "status", plan.setsMore || field != "status"
		}
	}
	return name, plan
}

// hasDirective reports whether a strategic patch has keys such as $patch, which are no fields.
func hasDirective(patch *userfile.Node) (found bool) {
	patch.Walk(func(n *userfile.Node) { found = found || strings.HasPrefix(n.Key, "$") })
	return found
}

// Do implements [Action].
func (p *Patching) Do(ctx context.Context, r *Run) error {
	chosen, err := choose(ctx, r.Client, p.Target)
	if err != nil {
		return err
	}
	if p.setsStatus && chosen.kind.StatusApart() {
		const advice = "the server drops a patch of a %s's status unless the step has subresource: status"
		if !p.setsMore {
			return fmt.Errorf(advice, chosen.kind.Kind)
		}
		r.Warnf("step %q: "+advice, r.Step, chosen.kind.Kind)
	}
	// Finalizers and status are how an object is helped to go.
	if name := chosen.terminating(); name != "" && p.Patch.Subresource != "status" && !bytes.Contains(p.Patch.Body, []byte("finalizers")) {
		r.Warnf("step %q patched %s, which is being deleted", r.Step, name)
	}
	return chosen.change(ctx, r.Client, p.Patch)
}
