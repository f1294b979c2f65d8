package store

import (
	"bytes"
	"cmp"
	"reflect"
	"regexp"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// tidy makes plain JSON of a report that was edited by hand or by a YAML tool, with a
// leading ---, comments or quoted numbers. It returns nil for anything else.
func tidy(path string, data []byte) []byte {
	const largest = 2 << 20 // YAML takes far more memory than JSON
	if len(data) > largest || !bytes.Contains(data, []byte("schemaVersion")) {
		return nil
	}
	node, err := userfile.Parser{}.ParseOne(path, data)
	// Only braces show that the file has not been cut short.
	if err != nil || node == nil || !bytes.HasPrefix(skipComments(data), []byte("{")) {
		return nil
	}
	unquote(node, reflect.TypeFor[reports.Report]())
	return node.JSON()
}

func skipComments(data []byte) []byte {
	for {
		data = bytes.TrimSpace(bytes.TrimPrefix(bytes.TrimSpace(data), []byte("---")))
		if !bytes.HasPrefix(data, []byte("#")) {
			return data
		}
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
}

// looseTime matches a time as other tools write it: with a space for the T, or no colon in its offset.
var looseTime = regexp.MustCompile(`^([\d-]{10})[T ]([\d:.]+)(?:Z|([+-]\d\d):?(\d\d))$`)

// unquote turns text into a number or a time wherever the model has one.
func unquote(node *userfile.Node, t reflect.Type) {
	if node.IsNull() {
		return
	}
	switch t.Kind() {
	case reflect.Pointer:
		unquote(node, t.Elem())
	case reflect.Slice, reflect.Array:
		for _, item := range node.Children {
			unquote(item, t.Elem())
		}
	case reflect.Struct:
		if m := looseTime.FindStringSubmatch(node.Text); m != nil && t == reflect.TypeFor[time.Time]() {
			node.Text = m[1] + "T" + m[2] + cmp.Or(strings.Trim(m[3]+":"+m[4], ":"), "Z")
		}
		for _, field := range userfile.Fields(t) {
			unquote(node.Get(field.Key), field.Type)
		}
	case reflect.Int, reflect.Int64, reflect.Float64:
		if number, ok := userfile.Number(node.Text); ok {
			key := node.Key
			*node = *userfile.NewScalar(number)
			node.Key = key
		}
	}
}
