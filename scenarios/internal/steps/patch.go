package steps

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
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

	// setsStatus says that the patch changes the status, and is not sent to a subresource.
	setsStatus bool
}

func (*Patch) prepare(step *userfile.Node, draft *source.Draft) error {
	body := step.GetFold("patch")
	if body.String() == "" {
		return nil
	}
	documents, err := draft.Embedded(body)
	if len(documents) == 1 {
		body.Kind, body.Children = documents[0].Kind, documents[0].Children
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
	typed, _ := scheme.Scheme.New(schema.FromAPIVersionAndKind(p.APIVersion, p.Kind)) // nil for a kind that is not built in
	p.Type = cmp.Or(p.Type, defaultPatchType(body, typed != nil))
	body.TakeOldBooleans()
	p.checkBody(c, typed)
	if p.Kind == "Secret" {
		c.Conceal(body)
	}
	action := &Patching{Target: p.Target, Patch: objects.Patch{Type: contentTypeOf(p.Type), Subresource: p.Subresource, Body: body.JSON()}}
	fields := p.changedFields()
	action.setsStatus = p.Subresource == "" && slices.Contains(fields, "status")
	if len(body.Children) == 0 {
		c.Failf(body.At, "the patch is empty")
	}
	for _, field := range fields {
		kept := slices.Contains([]string{"status", "metadata", "apiVersion", "kind", ""}, field) || strings.HasPrefix(field, "$")
		if p.Subresource == "status" && !kept {
			c.Failf(body.At, "the server drops %s from a patch with subresource: status: patch it in a step of its own", field)
		}
	}
	return name, action
}

func defaultPatchType(body *userfile.Node, builtIn bool) string {
	switch {
	case body.Kind == userfile.List:
		return JSONPatch
	case builtIn:
		return StrategicPatch
	}
	return MergePatch
}

// contentTypeOf is empty for an unknown type.
func contentTypeOf(patchType string) types.PatchType {
	return map[string]types.PatchType{
		StrategicPatch: types.StrategicMergePatchType, MergePatch: types.MergePatchType, JSONPatch: types.JSONPatchType,
	}[patchType]
}

// checkBody reports a patch that does not fit its type. With a typed object, it also reports fields that the kind lacks.
func (p *Patch) checkBody(c *Check, typed runtime.Object) {
	body := p.Written
	switch {
	case contentTypeOf(p.Type) == "":
		c.Failf(c.At, "unknown patch type %q%s", p.Type, userfile.Hint(p.Type, []string{StrategicPatch, MergePatch, JSONPatch}))
	case (p.Type == JSONPatch) != (body.Kind == userfile.List):
		c.Failf(body.At, "a patch of type %s cannot be %s", p.Type, body.Kind)
	case p.Type == JSONPatch:
		var operations []struct {
			Op, Path, From string
			Value          any
		}
		c.Fail(c.At, (&userfile.Decoder{ExactCase: true}).Decode(body, &operations))
	case typed != nil && p.Subresource != "scale" && !hasDirective(body):
		c.Fail(c.At, (&userfile.Decoder{ExactCase: true, Newer: newer.Field, Notice: c.Warn}).Decode(body, typed))
	}
}

// changedFields lists the top-level fields that the patch changes.
func (p *Patch) changedFields() []string {
	var fields []string
	for _, change := range p.Written.Children {
		switch {
		case p.Type != JSONPatch:
			fields = append(fields, change.Key)
		case change.Get("op").String() != "test":
			field, _, _ := strings.Cut(strings.TrimPrefix(change.Get("path").String(), "/"), "/")
			fields = append(fields, field)
		}
	}
	return fields
}

// hasDirective reports whether a strategic patch has keys such as $patch, which are not fields.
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
		return fmt.Errorf("the server drops a patch of a %s's status unless the step has subresource: status", chosen.kind.Kind)
	}
	// It makes sense to patch the finalizers or the status of an object that is being deleted: that helps the object to go.
	helpsDeletion := p.Patch.Subresource == "status" || bytes.Contains(p.Patch.Body, []byte("finalizers"))
	if name := chosen.terminating(); name != "" && !helpsDeletion {
		r.Warnf("step %q patched %s, which is being deleted", r.Step, name)
	}
	return chosen.change(ctx, r.Client, p.Patch)
}
