package kubelet

import (
	"bytes"
	"errors"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plimsoll/plimsoll/internal/protofield"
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
	for number, f := range protofield.All(pod) {
		switch number {
		case podMetadata:
			updated = protofield.AppendBytes(updated, number, protofield.AppendWithout(nil, f.Bytes(), metadataManagedFields))
		case podStatus:
			updated = protofield.AppendBytes(updated, number, withChanges(f.Bytes(), before, after))
		default:
			updated = append(updated, f...)
		}
	}
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "Pod"}, Raw: updated}
	body, err := envelope.Marshal()
	return append([]byte(magic), body...), err
}

// withChanges returns the stored message, but for the fields that differ between before and after. Those come from after.
func withChanges(stored, before, after []byte) (merged []byte) {
	was, is := byNumber(before), byNumber(after)
	for number, f := range protofield.All(stored) {
		if bytes.Equal(was[number], is[number]) {
			merged = append(merged, f...)
		}
	}
	for number, f := range protofield.All(after) {
		if !bytes.Equal(was[number], is[number]) {
			merged = append(merged, f...)
		}
	}
	return merged
}

func byNumber(message []byte) map[protofield.Number][]byte {
	grouped := map[protofield.Number][]byte{}
	for number, f := range protofield.All(message) {
		grouped[number] = append(grouped[number], f...)
	}
	return grouped
}
