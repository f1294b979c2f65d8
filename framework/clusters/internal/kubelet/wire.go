package kubelet

import (
	"bytes"
	"errors"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
)

// magic starts every object that is sent in protobuf.
const magic = "k8s\x00"

// The numbers of protobuf fields in Kubernetes' API.
const (
	listMetadata          = 1
	listItems             = 2
	podMetadata           = 1
	podStatus             = 3
	metadataManagedFields = 17
)

// field is one field of a protobuf message, with its tag.
type field []byte

// fields yields the fields of a message, up to the first that is malformed.
func fields(message []byte) iter.Seq2[protowire.Number, field] {
	return func(yield func(protowire.Number, field) bool) {
		for rest := message; len(rest) > 0; {
			number, _, size := protowire.ConsumeField(rest)
			if size < 0 || !yield(number, rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

// message returns the message that the field holds.
func (f field) message() []byte {
	_, _, tagSize := protowire.ConsumeTag(f)
	message, _ := protowire.ConsumeBytes(f[tagSize:])
	return message
}

func appendMessage(to []byte, number protowire.Number, message []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(to, number, protowire.BytesType), message)
}

// unwrap takes an object out of the envelope in which the API server sends it.
func unwrap(body []byte) ([]byte, error) {
	body, isProtobuf := bytes.CutPrefix(body, []byte(magic))
	if !isProtobuf {
		return nil, errors.New("the API server did not answer in protobuf")
	}
	var envelope runtime.Unknown
	err := envelope.Unmarshal(body)
	return envelope.Raw, err
}

// statusUpdate returns the body of a request that changes a pod's status from before to after. All three are in protobuf.
//
// The body is made from the server's own bytes, since decoding drops the fields that are newer than client-go.
// It has no managedFields, which the server does not take from a status update.
func statusUpdate(pod, before, after []byte) ([]byte, error) {
	updated := make([]byte, 0, len(pod)+len(after))
	for number, f := range fields(pod) {
		switch number {
		case podMetadata:
			updated = appendMessage(updated, number, without(f.message(), metadataManagedFields))
		case podStatus:
			updated = appendMessage(updated, number, withChanges(f.message(), before, after))
		default:
			updated = append(updated, f...)
		}
	}
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "Pod"}, Raw: updated}
	body, err := envelope.Marshal()
	return append([]byte(magic), body...), err
}

func without(message []byte, unwanted protowire.Number) (rest []byte) {
	for number, f := range fields(message) {
		if number != unwanted {
			rest = append(rest, f...)
		}
	}
	return rest
}

// withChanges returns the stored message, but for the fields that differ between before and after. Those come from after.
func withChanges(stored, before, after []byte) (merged []byte) {
	was, is := byNumber(before), byNumber(after)
	for number, f := range fields(stored) {
		if bytes.Equal(was[number], is[number]) {
			merged = append(merged, f...)
		}
	}
	for number, f := range fields(after) {
		if !bytes.Equal(was[number], is[number]) {
			merged = append(merged, f...)
		}
	}
	return merged
}

func byNumber(message []byte) map[protowire.Number][]byte {
	grouped := map[protowire.Number][]byte{}
	for number, f := range fields(message) {
		grouped[number] = append(grouped[number], f...)
	}
	return grouped
}
