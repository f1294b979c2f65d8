package redact

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Copy returns a deep copy of a value, such as a report, with every text in its exported fields redacted.
// Numbers stay, and so do strings of a named type, such as a verdict or a unit. The value must have no cycle.
//
// A map's entry is redacted as a field. Different secrets in maps get different marks,
// such as "(withheld 2)", so that metrics which differ only in a secret label stay apart.
func Copy[T any](r *Redactor, value T) T {
	c := copier{redactor: r, numbers: map[string]int{}, counts: map[string]int{}}
	c.redact(reflect.ValueOf(&value).Elem())
	return value
}

type copier struct {
	redactor *Redactor
	// numbers tells apart the secrets that would read the same when redacted, and counts has how many do.
	numbers, counts map[string]int
}

// redact changes a settable value. It first replaces whatever the value shares with the original.
func (c copier) redact(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		if v.Type() == reflect.TypeFor[string]() {
			v.SetString(c.redactor.Text(v.String()))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanSet() || v.Type().Field(i).Anonymous && field.Kind() == reflect.Struct {
				c.redact(field)
			}
		}
	case reflect.Pointer:
		if !v.IsNil() {
			v.Set(c.copyOf(v.Elem()).Addr())
		}
	case reflect.Interface:
		c.redactInterface(v)
	case reflect.Slice:
		c.redactSlice(v)
	case reflect.Map:
		c.redactMap(v)
	}
}

func (c copier) copyOf(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	c.redact(copied)
	return copied
}

func (c copier) redactInterface(v reflect.Value) {
	switch {
	case v.IsNil():
	case v.Type() == reflect.TypeFor[error]():
		v.Set(reflect.ValueOf(c.redactor.Error(v.Interface().(error))))
	default:
		v.Set(c.copyOf(v.Elem()))
	}
}

func (c copier) redactSlice(v reflect.Value) {
	if v.Len() == 0 {
		return
	}
	copied := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
	reflect.Copy(copied, v)
	for i := range copied.Len() {
		c.redact(copied.Index(i))
	}
	v.Set(copied)
}

func (c copier) redactMap(v reflect.Value) {
	if v.IsNil() {
		return
	}
	copied := reflect.MakeMapWithSize(v.Type(), v.Len())
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
	for _, key := range keys {
		value := v.MapIndex(key)
		name, isNamed := key.Interface().(string)
		if text, isText := value.Interface().(string); isNamed && isText {
			value = reflect.ValueOf(c.numbered(text, c.redactor.Field(name, text)))
		} else {
			value = c.copyOf(value)
		}
		if isNamed {
			key = reflect.ValueOf(c.numbered(name, c.redactor.Text(name)))
		}
		copied.SetMapIndex(key, value)
	}
	v.Set(copied)
}

// numbered returns a redacted text, with a number in its mark if another text has been redacted to the same.
func (c copier) numbered(original, redacted string) string {
	if redacted == original {
		return original
	}
	if c.numbers[original] == 0 {
		c.counts[redacted]++
		c.numbers[original] = c.counts[redacted]
	}
	if c.numbers[original] == 1 {
		return redacted
	}
	return strings.Replace(redacted, Mark, fmt.Sprintf("%s %d)", Mark[:len(Mark)-1], c.numbers[original]), 1)
}
