package state

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// The values of an observedGeneration. Its number depends on how many changes the process saw one by one.
const (
	upToDate = "(up to date)"
	behind   = "(behind)"
)

var plainKey = regexp.MustCompile(`^[\w-]+$`)

// fields has the fields of one or more objects by path, such as status.conditions[Ready].reason.
//
// A list's entry is known by its name or its type. Entries that have neither share one path, so no order is ever a difference.
// An empty map or list is the same as none.
type fields map[string]*field

type field struct {
	// parent is the path of the field that holds this one. It is empty at the top.
	parent string
	// name says what the value is, for the redactor.
	name string
	// values are sorted. A map has an empty one each time that it occurs.
	values []string
	isMap  bool
}

// place is where a value stands in its object.
type place struct{ parent, path, name string }

func (p place) below(key string) place {
	switch {
	case !plainKey.MatchString(key):
		return p.entry(key)
	case p.path == "":
		return place{path: key, name: key}
	case key == "value": // as in a container's env
		return place{p.path, p.path + "." + key, p.name}
	}
	return place{p.path, p.path + "." + key, key}
}

func (p place) entry(key string) place { return place{p.path, p.path + "[" + key + "]", key} }

// flattener adds one object to fields.
type flattener struct {
	fields     fields
	masks      masks
	generation any
	isSecret   bool
}

func (f fields) addObject(m masks, ref clusters.ObjectRef, data json.RawMessage) {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&object) // the cluster encoded it, and an object that is absent has no fields
	metadata, _ := object["metadata"].(map[string]any)
	if status, _ := object["status"].(map[string]any); ref.Group == "apps" && ref.Kind == "StatefulSet" {
		// These say which templates its controller happened to see. updatedReplicas says whether the pods have the last.
		delete(status, "currentRevision")
		delete(status, "updateRevision")
		delete(status, "currentReplicas")
	}
	flattener{f, m, metadata["generation"], ref.Group == "" && ref.Kind == "Secret"}.addMap(place{}, object)
}

// add reports whether the value has any content.
func (f flattener) add(at place, value any) bool {
	switch value := value.(type) {
	case nil:
		return false
	case map[string]any:
		hasContent := f.addMap(at, value) || at.path == "metadata" // so that a difference names what is missing there
		return hasContent && f.put(at, "", true)
	case []any:
		return f.addList(at, value)
	default:
		return f.put(at, f.text(at, value), false)
	}
}

func (f flattener) addMap(at place, entries map[string]any) (hasContent bool) {
	for key, value := range entries {
		child := at.below(f.masks.apply(key))
		if !isBookkeeping(child.path) && !isTimeTaken(child) && f.add(child, value) {
			hasContent = true
		}
	}
	return hasContent
}

func (f flattener) addList(at place, items []any) (hasContent bool) {
	hasNamed := false
	for _, item := range items {
		name := nameOf(item)
		if name == "" {
			hasContent = f.add(at, item) || hasContent
		} else if f.add(at.entry(f.masks.apply(name)), item) {
			hasNamed = true
		}
	}
	return hasNamed && f.put(at, "", true) || hasContent
}

func nameOf(item any) string {
	entries, _ := item.(map[string]any)
	for _, key := range []string{"name", "type"} {
		if name, _ := entries[key].(string); name != "" {
			return name
		}
	}
	return ""
}

func (f flattener) text(at place, value any) string {
	switch {
	case isAllocated(at):
		return "(allocated)"
	case at.name != "observedGeneration":
		return f.masks.apply(fmt.Sprint(value))
	case fmt.Sprint(value) == fmt.Sprint(f.generation):
		return upToDate
	default:
		return behind
	}
}

// put always returns true.
func (f flattener) put(at place, value string, isMap bool) bool {
	known := f.fields[at.path]
	if known == nil {
		known = &field{parent: at.parent, name: at.name, isMap: isMap}
		if f.isSecret && at.parent == "data" {
			known.name = "password"
		}
		f.fields[at.path] = known
	}
	i, _ := slices.BinarySearch(known.values, value)
	known.values = slices.Insert(known.values, i, value)
	return true
}

// Effect describes what a write did to an object, in words that are the same for each of several numbered copies.
// before is nil for a new object, and after for a deleted one.
func (n Names) Effect(ref clusters.ObjectRef, before, after json.RawMessage) string {
	m := n.newMasks(Observation{Changes: []clusters.Change{{ObjectRef: ref, Type: clusters.Updated}}})
	old, now := fields{}, fields{}
	old.addObject(m, ref, before)
	now.addObject(m, ref, after)
	changed := map[string]bool{}
	for path, field := range now {
		switch {
		case old[path] != nil && slices.Equal(old[path].values, field.values):
		case isState(field.name):
			changed[Family(path+"="+strings.Join(field.values, ","))] = true
		default:
			changed[Family(path)] = true
		}
	}
	for path := range old {
		if now[path] == nil {
			changed["-"+Family(path)] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(changed)), " ")
}

// isState reports whether a field with that name usually says which state an object is in.
func isState(name string) bool {
	return slices.Contains([]string{"phase", "state", "status", "reason", "finalizers"}, name)
}
