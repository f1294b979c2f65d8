package redact

import (
	"reflect"
	"strconv"
	"strings"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// Protobuf is [Redactor.JSON] for a Kubernetes object in protobuf, whose Go type is objectType.
// The data of a Secret is not its concern. It returns data itself if nothing is secret.
func (r *Redactor) Protobuf(data []byte, objectType reflect.Type) []byte {
	if redacted := r.inMessage(data, r.layoutOf(objectType), position{}); redacted != nil {
		return redacted
	}
	return data
}

// message is the layout of a protobuf message.
type message struct {
	// fields are by number. One that the Go type lacks is nil.
	fields []*field
	// isEntry is set for an entry of a map, and isPair for a message with a name and a value, such as an EnvVar.
	// In both, the first field names the second.
	isEntry, isPair bool
}

type field struct {
	// name is the field's key in JSON.
	name string
	// message is nil for text, bytes and numbers.
	message *message
}

func (m *message) field(number protowire.Number) *field {
	if int(number) >= len(m.fields) {
		return nil
	}
	return m.fields[number]
}

func (r *Redactor) layoutOf(t reflect.Type) *message {
	if r == nil {
		return newLayout(t, map[reflect.Type]*message{})
	}
	layout, known := r.messages.Load(t)
	if !known {
		layout, _ = r.messages.LoadOrStore(t, newLayout(t, map[reflect.Type]*message{}))
	}
	return layout.(*message)
}

// newLayout reads the struct tags of a type. It returns nil for a type that is no message.
func newLayout(t reflect.Type, seen map[reflect.Type]*message) *message {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice && t.Name() == "" {
		t = t.Elem()
	}
	switch {
	case t.Kind() == reflect.Map:
		return &message{isEntry: true, fields: []*field{1: {}, 2: {message: newLayout(t.Elem(), seen)}}}
	case t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		return &message{fields: []*field{1: {message: newLayout(t.Elem(), seen)}}} // a named list is wrapped in a message
	case t.Kind() != reflect.Struct:
		return nil
	case seen[t] != nil:
		return seen[t]
	}
	m := &message{}
	seen[t] = m
	for i := range t.NumField() {
		m.addField(t.Field(i), seen)
	}
	first, second := m.field(1), m.field(2)
	m.isPair = first != nil && first.name == "name" && second != nil && second.name == "value"
	return m
}

func (m *message) addField(goField reflect.StructField, seen map[reflect.Type]*message) {
	tag := strings.Split(goField.Tag.Get("protobuf"), ",")
	if len(tag) < 2 {
		return
	}
	number, err := strconv.Atoi(tag[1])
	if err != nil {
		return
	}
	for len(m.fields) <= number {
		m.fields = append(m.fields, nil)
	}
	name, _, _ := strings.Cut(goField.Tag.Get("json"), ",")
	m.fields[number] = &field{name: name, message: newLayout(goField.Type, seen)}
}

// inMessage returns a message with its secrets withheld, or nil if it has none. outer is the message's own position.
func (r *Redactor) inMessage(data []byte, layout *message, outer position) []byte {
	var out []byte
	var previous string // the text of the field before
	for at := 0; at < len(data); {
		number, body, size := nextField(data[at:])
		if size < 0 {
			break
		}
		var redacted []byte
		if len(body) > 0 {
			redacted = r.inField(body, layout, number, outer, previous)
		}
		switch {
		case redacted != nil && out == nil:
			out = append(make([]byte, 0, len(data)+len(Mark)), data[:at]...)
			fallthrough
		case redacted != nil:
			out = protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), redacted)
		case out != nil:
			out = append(out, data[at:at+size]...)
		}
		previous = asString(body)
		at += size
	}
	return out
}

// nextField returns the size of the first field, which is negative if it is malformed, and its body if it has a length.
func nextField(data []byte) (number protowire.Number, body []byte, size int) {
	number, wireType, tagSize := protowire.ConsumeTag(data)
	if tagSize < 0 {
		return 0, nil, tagSize
	}
	if wireType == protowire.BytesType {
		body, size = protowire.ConsumeBytes(data[tagSize:])
	} else {
		size = protowire.ConsumeFieldValue(number, wireType, data[tagSize:])
	}
	if size < 0 {
		return 0, nil, size
	}
	return number, body, tagSize + size
}

// inField returns the body of a field with its secrets withheld, or nil if it has none.
func (r *Redactor) inField(body []byte, layout *message, number protowire.Number, outer position, previous string) []byte {
	f := layout.field(number)
	if f == nil {
		return r.inUnknownField(body)
	}
	at := position{parent: outer.key, key: f.name, previous: previous}
	switch {
	case layout.isEntry && number == 2:
		at.key = previous
	case layout.isPair && number == 2:
		at.entryName = previous
	}
	if f.message != nil {
		var redacted []byte
		r.unlessClean(at.key, asString(body), func() bool {
			redacted = r.inMessage(body, f.message, at)
			return redacted != nil
		})
		return redacted
	}
	text := asString(body)
	if redacted := r.inObject(at, text); redacted != text {
		return []byte(redacted)
	}
	return nil
}

// inUnknownField handles a field of a newer Kubernetes, which may be text or a message.
// It overwrites secrets with filler of the same length, as that keeps both well-formed.
func (r *Redactor) inUnknownField(body []byte) []byte {
	spans := r.find(asString(body))
	if len(spans) == 0 {
		return nil
	}
	out := append([]byte(nil), body...)
	for _, s := range spans {
		for i := s.start + copy(out[s.start:s.end], Mark); i < s.end; i++ {
			out[i] = '*'
		}
	}
	return out
}

// asString spares a copy of each text of each recorded object. The redactor clones any string that it keeps.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
