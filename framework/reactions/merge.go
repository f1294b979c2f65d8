package reactions

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/expr"
)

const transitionTime = "lastTransitionTime"

// mergeListAt replaces a list in a merge patch with the object's own list, into which the patch's items are merged by their keys.
// A list with no keys stays as the patch has it. Conditions go by their type, even if the schema does not say so.
func mergeListAt(patch map[string]any, path []string, live expr.List, now time.Time) {
	name := path[len(path)-1]
	for _, key := range path[:len(path)-1] {
		patch = patch[key].(map[string]any)
	}
	changes := patch[name].([]any)
	keys := live.Keys
	if keys == nil && name == "conditions" {
		keys = []string{"type"}
	}
	if keys == nil {
		return
	}
	merged := slices.Clone(live.Items)
	for _, change := range changes {
		fields, isObject := change.(map[string]any)
		if !isObject {
			return // it is no list of objects after all
		}
		at := slices.IndexFunc(merged, func(item any) bool { return hasKeys(item, keys, fields) })
		if at < 0 {
			at, merged = len(merged), append(merged, nil)
		}
		before, _ := merged[at].(map[string]any)
		after := mergeFields(before, fields)
		isTransition := before == nil || !sameValue(before["status"], after["status"])
		if isTransition && fields[transitionTime] == nil && live.ItemsHave(transitionTime) {
			after[transitionTime] = timestamp(now)
		}
		merged[at] = after
	}
	patch[name] = merged
}

// hasKeys reports whether an item has the keys that a change gives. A key that the change leaves out may have a default.
func hasKeys(item any, keys []string, change map[string]any) bool {
	fields, _ := item.(map[string]any)
	matches := false
	for _, key := range keys {
		if change[key] == nil {
			continue
		}
		if !sameValue(fields[key], change[key]) {
			return false
		}
		matches = true
	}
	return matches
}

// sameValue compares two scalars, of which one may be an int and the other a double.
func sameValue(a, b any) bool { return fmt.Sprint(a) == fmt.Sprint(b) }

// mergeFields applies a merge patch to a copy of an object.
func mergeFields(object, change map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, object)
	for key, value := range change {
		switch value := value.(type) {
		case nil:
			delete(merged, key)
		case map[string]any:
			inner, _ := merged[key].(map[string]any)
			merged[key] = mergeFields(inner, value)
		default:
			merged[key] = value
		}
	}
	return merged
}
