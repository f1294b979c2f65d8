// Package reference describes the scenario format and the methods from their Go types:
// as a JSON Schema, as text for a terminal, and as the pages under docs/reference.
package reference

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// section is a part of the format, with a row for each of its keys.
type section struct {
	folder, name, doc string
	keys              [][]string
}

// sections lists the parts of the format: the top level, the parts that it holds, and each kind of step.
func sections() []section {
	const nestedKeys = 3
	file, step := reflect.TypeFor[plan.File](), reflect.TypeFor[plan.WrittenStep]()
	all := []section{
		{fileFolder, "scenario", "The top level of a scenario file.", keyRows(file, "", 0)},
		{fileFolder, "steps", "A step has an optional name and cluster, and exactly one of the other keys.", keyRows(step, "", 0)},
	}
	for _, f := range userfile.Fields(file) {
		inner := element(f.Type)
		if hasKeys(inner) && inner != step {
			all = append(all, section{fileFolder, f.Key, f.Doc, keyRows(inner, "", nestedKeys)})
		}
	}
	for _, f := range userfile.Fields(step) {
		inner := element(f.Type)
		isStepKind := f.Type.Kind() == reflect.Pointer || f.Type.Kind() == reflect.Slice
		hasSection := slices.ContainsFunc(all, func(s section) bool { return s.name == f.Key })
		if !isStepKind || hasSection {
			continue
		}
		s := section{folder: stepFolder, name: f.Key, doc: f.Doc}
		if hasKeys(inner) {
			s.keys = keyRows(inner, "", nestedKeys)
		}
		all = append(all, s)
	}
	return all
}

// keyRows gives key, type and help for a struct's fields, and for theirs down to depth.
func keyRows(t reflect.Type, prefix string, depth int) [][]string {
	var rows [][]string
	for _, f := range userfile.Fields(t) {
		rows = append(rows, []string{prefix + f.Key, typeName(f.Type), f.Doc})
		inner := element(f.Type)
		if depth > 0 && hasKeys(inner) && !strings.HasPrefix(inner.PkgPath(), "k8s.io/") {
			rows = append(rows, keyRows(inner, prefix+f.Key+".", depth-1)...)
		}
	}
	return rows
}

func paramRows(method framework.Method) [][]string {
	if t := configType(method); t != nil {
		return keyRows(t, "", 2)
	}
	return nil
}

func configType(method framework.Method) reflect.Type {
	t := method.ConfigType()
	if t != nil && method.Skip == "" && hasKeys(t) {
		return t
	}
	return nil
}

func metricRows(method framework.Method) [][]string {
	var rows [][]string
	for _, info := range method.Metrics {
		name := info.Name
		if info.Distribution {
			name += ".{p50,p90,p99,max}"
		}
		rows = append(rows, []string{name, string(info.Unit), string(info.Better), info.Doc})
	}
	return rows
}

// usage says how a method is called.
func usage(method framework.Method) string {
	if method.SingleCall {
		return "Each mention starts and gathers it in one call, so it ignores action."
	}
	actions := []string{plan.Start, plan.Gather}
	for _, action := range method.Actions {
		if action != plan.Start {
			actions = append(actions, action)
		}
	}
	text := "Actions: " + strings.Join(actions, ", ") + "."
	if method.StartsAnew {
		text += " A start after a gather begins a new measurement."
	}
	if method.NeedsStart {
		text += " A gather needs an earlier start."
	}
	return text
}

// byName sorts methods by name. Of two methods with one name, it keeps the later.
func byName(methods []framework.Method) []framework.Method {
	methods = slices.Clone(methods)
	slices.Reverse(methods)
	slices.SortStableFunc(methods, func(a, b framework.Method) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(methods, func(a, b framework.Method) bool { return a.Name == b.Name })
}

// element is t without its pointers and lists.
func element(t reflect.Type) reflect.Type {
	t = userfile.Elem(t)
	if t.Kind() == reflect.Slice {
		return element(t.Elem())
	}
	return t
}

func hasKeys(t reflect.Type) bool { return t.Kind() == reflect.Struct && !anyShape(t) && !readsText(t) }

// anyShape reports whether a type decides for itself what it takes.
func anyShape(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return t == reflect.TypeFor[userfile.Node]() || t.Kind() == reflect.Interface ||
		pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[userfile.NodeDecoder]())
}

func readsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

func typeName(t reflect.Type) string {
	t = userfile.Elem(t)
	v := reflect.Zero(t)
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return "duration"
	case t.Kind() == reflect.String || readsText(t):
		return "text"
	case t.Kind() == reflect.Slice:
		return "list"
	case anyShape(t):
		return "YAML"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case v.CanInt() || v.CanUint():
		return "integer"
	case v.CanFloat():
		return "number"
	default:
		return "map"
	}
}
