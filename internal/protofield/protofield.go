// Package protofield reads and writes single fields of protobuf messages, with no generated type and no copy.
package protofield

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// Number is the number of a field.
type Number = protowire.Number

// Field is one field of a message, with its tag.
type Field []byte

// Bytes returns the text, the bytes or the message that the field holds. It is nil for a field of another type.
func (f Field) Bytes() []byte {
	_, wireType, tagSize := protowire.ConsumeTag(f)
	if wireType != protowire.BytesType {
		return nil
	}
	value, _ := protowire.ConsumeBytes(f[tagSize:])
	return value
}

// All yields the fields of a message, up to the first that is malformed.
func All(message []byte) iter.Seq2[Number, Field] {
	return func(yield func(Number, Field) bool) {
		for rest := message; len(rest) > 0; {
			number, _, size := protowire.ConsumeField(rest)
			if size < 0 || !yield(number, rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

func first(message []byte, wanted Number) Field {
	for number, field := range All(message) {
		if number == wanted {
			return field
		}
	}
	return nil
}

// Bytes follows field numbers into nested messages, and returns nil if one is absent.
func Bytes(message []byte, path ...Number) []byte {
	for _, number := range path {
		message = first(message, number).Bytes()
	}
	return message
}

// Int returns a field that holds a whole number or a boolean. One that is absent is 0.
func Int(message []byte, number Number) int64 {
	field := first(message, number)
	_, wireType, tagSize := protowire.ConsumeTag(field)
	if tagSize < 0 || wireType != protowire.VarintType {
		return 0
	}
	value, _ := protowire.ConsumeVarint(field[tagSize:])
	return int64(value)
}

// AppendBytes appends a field that holds text, bytes or a message.
func AppendBytes(to []byte, number Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(to, number, protowire.BytesType), value)
}

// AppendInt appends a field that holds a whole number.
func AppendInt(to []byte, number Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(to, number, protowire.VarintType), uint64(value))
}

// AppendWithout appends the fields of a message, except those of one number.
func AppendWithout(to, message []byte, unwanted Number) []byte {
	for number, field := range All(message) {
		if number != unwanted {
			to = append(to, field...)
		}
	}
	return to
}
