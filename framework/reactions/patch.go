package reactions

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// The values of [Spec.Type].
const strategicPatch, mergePatch, jsonPatch = "strategic", "merge", "json"

// patch is a compiled patch.
type patch struct {
	contentType types.PatchType
	// template is the patch as JSON values, with a computedText for each text that has computed parts.
	template any
	// lists are the fields at which Plimsoll merges a list itself, as the server has no strategic patch for a custom kind.
	lists [][]string
	// repeatable says that a second write, to the outcome of the first, changes nothing that matters.
	repeatable bool
}

func compilePatch(set *expr.Set, spec Spec) (*patch, error) {
	var written any
	encoded, err := json.Marshal(spec.Patch)
	if err == nil {
		err = kjson.Unmarshal(encoded, &written)
	}
	if err != nil {
		return nil, fmt.Errorf("patch: %w", err)
	}
	p := &patch{contentType: types.MergePatchType, repeatable: true}
	fields, _ := written.(map[string]any)
	operations, _ := written.([]any)
	patchTypes := []string{strategicPatch, mergePatch, jsonPatch}
	switch patchType := spec.Type; {
	case len(fields)+len(operations) == 0:
		return nil, errors.New("patch must be a map of fields, or a list of JSON patch operations, and not empty")
	case patchType != "" && !slices.Contains(patchTypes, patchType):
		return nil, mistakeIn("type", "unknown patch type %q%s", patchType, userfile.Hint(patchType, patchTypes))
	case patchType != "" && (patchType == jsonPatch) != (operations != nil):
		return nil, errors.New("a patch of type json is a list, and any other is a map")
	case operations != nil:
		p.contentType, p.repeatable = types.JSONPatchType, false
	case patchType == mergePatch:
	case set.BuiltIn():
		p.contentType = types.StrategicMergePatchType
	default:
		p.findLists(set, fields, nil)
	}
	p.template, err = p.compileValue(set, written, []string{"patch"})
	return p, err
}

// findLists notes the lists of objects that the patch reaches through maps alone, and has the watch keep them.
func (p *patch) findLists(set *expr.Set, fields map[string]any, path []string) {
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		at := append(slices.Clone(path), key)
		switch value := fields[key].(type) {
		case map[string]any:
			p.findLists(set, value, at)
		case []any:
			if len(value) > 0 {
				p.lists = append(p.lists, at)
				set.KeepField(at)
			}
		}
	}
}

func (p *patch) compileValue(set *expr.Set, value any, keys []string) (any, error) {
	var problems []error
	compileChild := func(key string, child any) any {
		compiled, err := p.compileValue(set, child, append(slices.Clone(keys), key))
		problems = append(problems, err)
		return compiled
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			value[key] = compileChild(key, value[key])
		}
	case []any:
		for i := range value {
			value[i] = compileChild(strconv.Itoa(i), value[i])
		}
	case string:
		if !strings.Contains(value, Opening) {
			break
		}
		text, err := compileText(set, value, keys)
		if err != nil {
			return nil, &userfile.TextError{Keys: keys, Line: 1, Column: 1, Err: err}
		}
		readsObject := slices.ContainsFunc(text, func(part textPart) bool { return part.expression != nil })
		p.repeatable = p.repeatable && !readsObject
		return text, nil
	}
	return value, errors.Join(problems...)
}

// changesStatus reports whether the patch names the object's status.
func (p *patch) changesStatus() bool {
	if fields, isMap := p.template.(map[string]any); isMap {
		_, has := fields["status"]
		return has
	}
	return slices.ContainsFunc(p.template.([]any), func(item any) bool {
		operation, _ := item.(map[string]any)
		path, _ := operation["path"].(string)
		return operation["op"] != "test" && strings.HasPrefix(path+"/", "/status/")
	})
}

// body returns the patch for one version of an object. The server refuses it for any other version.
func (p *patch) body(object *version, now time.Time) ([]byte, error) {
	filled, err := fill(p.template, &object.snapshot, now)
	if err != nil {
		return nil, err
	}
	if operations, isList := filled.([]any); isList {
		guard := map[string]any{"op": "replace", "path": "/metadata/resourceVersion", "value": object.meta.ResourceVersion}
		return json.Marshal(append(operations, guard))
	}
	fields := filled.(map[string]any)
	for _, path := range p.lists {
		mergeListAt(fields, path, object.snapshot.List(path), now)
	}
	metadata := map[string]any{}
	written, _ := fields["metadata"].(map[string]any)
	maps.Copy(metadata, written)
	metadata["resourceVersion"] = object.meta.ResourceVersion
	fields["metadata"] = metadata
	return json.Marshal(fields)
}

// fill returns a copy of a template with its texts computed.
func fill(template any, object *expr.Snapshot, now time.Time) (any, error) {
	var firstErr error
	fillChild := func(child any) any {
		filled, err := fill(child, object, now)
		firstErr = cmp.Or(firstErr, err)
		return filled
	}
	switch template := template.(type) {
	case computedText:
		return template.value(object, now)
	case map[string]any:
		fields := make(map[string]any, len(template))
		for key, child := range template {
			fields[key] = fillChild(child)
		}
		return fields, firstErr
	case []any:
		items := make([]any, len(template))
		for i, child := range template {
			items[i] = fillChild(child)
		}
		return items, firstErr
	}
	return template, nil
}
