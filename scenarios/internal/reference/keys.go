// Package reference describes the scenario format and the methods from their Go types:
// as a JSON Schema, as text for a terminal, and as the manual's tables.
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
	name, doc string
	keys      [][]string
}

// sections lists the parts of the format: the top level, what it holds, and then each kind of step.
func sections() []section {
	file, step := reflect.TypeFor[plan.File](), reflect.TypeFor[plan.WrittenStep]()
	all := []section{{"scenario", "The top level of a file.", keyRows(file, "", 0)}}
	for _, f := range slices.Concat(userfile.Fields(file), userfile.Fields(step)) {
		inner := element(f.Type)
		switch {
		case !hasKeys(inner) || slices.ContainsFunc(all, func(s section) bool { return s.name == f.Key }):
		case inner != step:
			all = append(all, section{f.Key, f.Doc, keyRows(inner, "", 3)})
		case f.Key == "steps":
			all = append(all, section{f.Key, "A step has a name, a cluster, and one of the other keys.", keyRows(inner, "", 0)})
		}
	}
	return all
}

// keyRows gives key, type and help for a struct's fields, and for theirs down to depth.
func keyRows(t reflect.Type, prefix string, depth int) [][]string {
	var rows [][]string
	for _, f := range userfile.Fields(t) {
		rows = append(rows, []string{prefix + f.Key, typeName(f.Type), f.Doc})
		if inner := element(f.Type); depth > 0 && hasKeys(inner) && !strings.HasPrefix(inner.PkgPath(), "k8s.io/") {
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
	if t := reflect.TypeOf(method.NewConfig()); t != nil && method.Skip == "" && hasKeys(t.Elem()) {
		return t.Elem()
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
	text := "Actions: " + strings.Join(append([]string{plan.Start, plan.Gather}, slices.DeleteFunc(slices.Clone(method.Actions), func(a string) bool { return a == plan.Start })...), ", ") + "."
	if method.StartsAnew {
		text += " A start after a gather begins anew."
	}
	switch {
	case method.SingleCall:
		return "One call: it ignores action."
	case method.NeedsStart:
		return text + " A gather needs an earlier start."
	default:
		return text
	}
}

func byName(methods []framework.Method) []framework.Method {
	methods = slices.Clone(methods)
	slices.Reverse(methods) // of two with one name, the later counts
	slices.SortStableFunc(methods, func(a, b framework.Method) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(methods, func(a, b framework.Method) bool { return a.Name == b.Name })
}

// element is t without its pointers and lists.
func element(t reflect.Type) reflect.Type {
	if t = userfile.Elem(t); t.Kind() == reflect.Slice {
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
	switch v := reflect.Zero(t); {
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
