package hub

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/plimsoll/plimsoll/internal/protofield"
)

var errBadProtobuf = errors.New("malformed protobuf")

// mask picks fields out of a protobuf message before it is decoded, which is far cheaper than decoding them.
type mask struct {
	// whole keeps the field with all that is in it.
	whole  bool
	fields map[protowire.Number]*mask
}

// newMask resolves JSON paths against a Kubernetes type's struct tags. With no paths it keeps everything.
func newMask(t reflect.Type, paths []string) (*mask, error) {
	root := &mask{whole: len(paths) == 0}
	identity := []string{"metadata.name", "metadata.namespace", "metadata.uid", "metadata.resourceVersion"}
	for _, path := range append(identity, paths...) {
		at, inside := root, t
		for name := range strings.SplitSeq(path, ".") {
			numbers, next, ok := findField(inside, name)
			if !ok {
				return nil, fmt.Errorf("field %q: %s has no %q", path, inside, name)
			}
			for _, number := range numbers {
				at = at.child(number)
			}
			inside = next
		}
		at.whole = true
	}
	return root, nil
}

func (m *mask) child(number protowire.Number) *mask {
	if m.fields == nil {
		m.fields = map[protowire.Number]*mask{}
	}
	if m.fields[number] == nil {
		m.fields[number] = &mask{}
	}
	return m.fields[number]
}

// findField returns the field numbers that lead to a JSON name. There are
// several where JSON inlines a struct that protobuf nests.
func findField(t reflect.Type, name string) ([]protowire.Number, reflect.Type, bool) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil, nil, false
	}
	for i := range t.NumField() {
		field := t.Field(i)
		tag := strings.Split(field.Tag.Get("protobuf"), ",")
		if len(tag) < 2 {
			continue
		}
		number, err := strconv.ParseInt(tag[1], 10, 32)
		if err != nil {
			continue
		}
		here := []protowire.Number{protowire.Number(number)}
		jsonName, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch jsonName {
		case name:
			return here, field.Type, true
		case "":
			if rest, inner, ok := findField(field.Type, name); ok {
				return append(here, rest...), inner, true
			}
		}
	}
	return nil, nil, false
}

// apply appends to out the fields of message that the mask keeps.
func (m *mask) apply(out, message []byte) ([]byte, error) {
	if m.whole {
		return append(out, message...), nil
	}
	for len(message) > 0 {
		number, wireType, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil, errBadProtobuf
		}
		field := message[:size]
		message = message[size:]
		inner := m.fields[number]
		switch {
		case inner == nil:
		case inner.whole || wireType != protowire.BytesType:
			out = append(out, field...)
		default:
			var err error
			out, err = inner.applyToField(out, field)
			if err != nil {
				return nil, err
			}
		}
	}
	return out, nil
}

// applyToField appends a field that holds a message, with only those parts of the message that the mask keeps.
func (m *mask) applyToField(out, field []byte) ([]byte, error) {
	_, _, tagSize := protowire.ConsumeTag(field)
	out = append(out, field[:tagSize]...)
	// The length is not known yet, so it gets a varint that is padded to four bytes.
	out = append(out, 0, 0, 0, 0)
	start := len(out)
	out, err := m.apply(out, protofield.Field(field).Bytes())
	if err != nil {
		return nil, err
	}
	n := len(out) - start
	copy(out[start-4:], []byte{byte(n) | 0x80, byte(n>>7) | 0x80, byte(n>>14) | 0x80, byte(n >> 21)})
	return out, nil
}
