package expand

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Outside is the texts that come from outside the scenario, and could change the structure of YAML.
// A render follows them through every function, and prints a hole in their place.
type Outside map[string]origin

type origin int

const (
	raw origin = iota + 1
	// quoted is the result of a function that writes YAML on purpose. It may be printed, but only as it is.
	quoted
)

// Add takes the texts and keys within a value.
func (o Outside) Add(value any) { o.add(value, raw) }

func (o Outside) add(value any, from origin) {
	eachText(value, func(text string) {
		if !harmless(text) {
			o[text] = cmp.Or(o[text], from)
		}
	})
}

func eachText(value any, visit func(string)) {
	switch v := value.(type) {
	case string:
		visit(v)
	case []string:
		for _, item := range v {
			visit(item)
		}
	case []any:
		for _, item := range v {
			eachText(item, visit)
		}
	case map[string]any:
		for key, item := range v {
			visit(key)
			eachText(item, visit)
		}
	}
}

// harmless reports whether text is only ever part of a scalar, wherever it is printed.
func harmless(text string) bool {
	if _, number := userfile.Number(text); number {
		return true
	}
	for i, c := range text {
		inner := i > 0 && (strings.ContainsRune(".=+%@-", c) || c == ' ' && i < len(text)-1)
		if !inner && !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '_' && c != '/' {
			return false
		}
	}
	return true
}

func (r *render) fromOutside(value any) (found bool) {
	if len(r.Outside)+len(r.derived) > 0 {
		eachText(value, func(text string) { found = found || r.Outside[text]+r.derived[text] > 0 })
	}
	return found
}

// followed wraps a function, so that what it makes of a text from outside is from outside too,
// and so that its error can go to [Input.Failed].
func (r *render) followed(name string, function any) any {
	f, from := reflect.ValueOf(function), raw
	call := f.Call
	if f.Type().IsVariadic() {
		call = f.CallSlice
	}
	switch name {
	case "YamlQuote", "IncludeFile", "IncludeEmbedFile":
		from = quoted
	case "DefaultParam", "RequiredParam", "IfThenElse": // they only choose
		from = 0
	}
	return reflect.MakeFunc(f.Type(), func(arguments []reflect.Value) []reflect.Value {
		outside := from != 0 && slices.ContainsFunc(arguments, func(v reflect.Value) bool { return r.fromOutside(v.Interface()) })
		results := call(arguments)
		if outside {
			r.derived.add(results[0].Interface(), from)
		}
		if len(results) == 2 && !results[1].IsNil() && r.Failed != nil {
			r.Failed()
			results[1] = reflect.Zero(results[1].Type())
		}
		return results
	}).Interface()
}
