package apiproxy

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// framing is the media type of a watch. In JSON an event is a line, and in protobuf it follows its length.
// The events of any other type are not told apart.
type framing string

const (
	lines   = framing(kube.JSON)
	lengths = framing(kube.Protobuf)

	lengthBytes = 4
)

// split returns where the last whole event of some data begins and ends. Both are 0 if there is none.
func (f framing) split(data []byte) (last, end int) {
	switch f {
	case lines:
		end = bytes.LastIndexByte(data, '\n') + 1
		return bytes.LastIndexByte(data[:max(end-1, 0)], '\n') + 1, end
	case lengths:
		for len(data)-end >= lengthBytes {
			length := int64(binary.BigEndian.Uint32(data[end:]))
			if length > int64(len(data)-end-lengthBytes) {
				break
			}
			last, end = end, end+lengthBytes+int(length)
		}
		return last, end
	}
	return 0, len(data)
}

// decode returns an empty event for what it cannot read.
func (f framing) decode(frame []byte) (event metav1.WatchEvent) {
	switch {
	case f == lines:
		_ = json.Unmarshal(frame, &event)
	case f == lengths && len(frame) > lengthBytes:
		_ = event.Unmarshal(frame[lengthBytes:])
	}
	return event
}

// gone returns the event with which a server ends a watch that has fallen too far behind, or nil for an unknown framing.
// Encoding a Status cannot fail.
func (f framing) gone(from, oldest uint64) []byte {
	status := withType(apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", from, oldest)).Status())
	switch f {
	case lines:
		event, _ := json.Marshal(metav1.WatchEvent{Type: "ERROR", Object: runtime.RawExtension{Object: status}})
		return append(event, '\n')
	case lengths:
		object, _, _ := kube.Encode(&kube.Resource{APIVersion: status.APIVersion, Kind: status.Kind}, status)
		event, _ := (&metav1.WatchEvent{Type: "ERROR", Object: runtime.RawExtension{Raw: object}}).Marshal()
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
	}
	return nil
}
