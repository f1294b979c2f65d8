package plan

import (
	"reflect"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// misplacedKeys returns the test for a key at the wrong indentation. A ClusterLoader2 file may have unknown keys,
// which are dropped with a warning. But to drop a misplaced key could lose a limit, or change what it is about.
func misplacedKeys(methods []framework.Method) func(t reflect.Type, key string) bool {
	// These lead to a limit, wherever they stand. A typo for one counts too, as `action` may stand among the params.
	structure := []string{"steps", "module", "measurements", "instances", "method", "params", "action", "expect"}
	// These hold a measurement's params, so any param may have slipped out into them.
	aroundParams := []reflect.Type{
		reflect.TypeFor[File](), reflect.TypeFor[WrittenStep](), reflect.TypeFor[WrittenMeasurement](), reflect.TypeFor[WrittenInstance](),
	}
	return func(t reflect.Type, key string) bool {
		if slices.ContainsFunc(structure, func(known string) bool { return userfile.Near(key, known) }) {
			return true
		}
		anyParam := slices.Contains(aroundParams, t)
		return slices.ContainsFunc(methods, func(method framework.Method) bool {
			param, found := paramNamed(method, key)
			isLimit := limitKindOf(param) == plainLimit || limitKindOf(param) == nonzeroLimit
			return found && (anyParam || isLimit || isParamType(method, t))
		})
	}
}

func paramNamed(method framework.Method, key string) (userfile.Field, bool) {
	config := method.ConfigType()
	if config == nil || config.Kind() != reflect.Struct {
		return userfile.Field{}, false
	}
	for _, field := range userfile.Fields(config) {
		if strings.EqualFold(field.Key, key) {
			return field, true
		}
	}
	return userfile.Field{}, false
}

// isParamType reports whether t is the struct of one of the method's params, into which another param may have slipped.
func isParamType(method framework.Method, t reflect.Type) bool {
	return slices.ContainsFunc(userfile.Fields(method.ConfigType()), func(field userfile.Field) bool {
		inner := userfile.Elem(field.Type)
		if inner.Kind() == reflect.Slice || inner.Kind() == reflect.Map {
			inner = userfile.Elem(inner.Elem())
		}
		return inner == t
	})
}
