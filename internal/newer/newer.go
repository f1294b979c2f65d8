// Package newer knows the fields and kinds that Kubernetes has gained since the oldest libraries that go.mod allows.
// A build on those has no Go types for them, so they must travel as JSON.
package newer

import (
	_ "embed" // for names.txt
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// names has lines of "TYPE KEY" and "APIVERSION KIND". hack/newest.sh writes it.
//
//go:embed names.txt
var names string

var table = sync.OnceValue(func() map[string][]string {
	all := map[string][]string{}
	for line := range strings.Lines(names) {
		owner, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		all[owner] = append(all[owner], name)
	}
	return all
})

// Field reports whether a later Kubernetes has a key in the struct.
func Field(t reflect.Type, key string) bool {
	return slices.Contains(table()[t.PkgPath()+"."+t.Name()], key)
}

// Incomplete reports whether this build lacks a field anywhere within a type.
func Incomplete(t reflect.Type) (lacks bool) {
	EachStruct(t, map[reflect.Type]bool{}, func(name string, keys []string) {
		lacks = lacks || slices.ContainsFunc(table()[name], func(key string) bool { return !slices.Contains(keys, key) })
	})
	return lacks
}

// EachStruct visits the structs within a type that it has not seen.
func EachStruct(t reflect.Type, seen map[reflect.Type]bool, visit func(name string, keys []string)) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || seen[t] {
		return
	}
	seen[t] = true
	var keys []string
	for _, field := range userfile.Fields(t) {
		keys = append(keys, field.Key)
		EachStruct(field.Type, seen, visit)
	}
	visit(t.PkgPath()+"."+t.Name(), keys)
}

// Kinds lists the built-in kinds, with those that this build has no type for.
var Kinds = sync.OnceValue(func() map[schema.GroupVersionKind]bool {
	kinds := map[schema.GroupVersionKind]bool{}
	for kind := range scheme.Scheme.AllKnownTypes() {
		kinds[kind] = true
	}
	for owner, names := range table() {
		if !strings.HasPrefix(owner, "k8s.io/") {
			for _, name := range names {
				kinds[schema.FromAPIVersionAndKind(owner, name)] = true
			}
		}
	}
	return kinds
})
