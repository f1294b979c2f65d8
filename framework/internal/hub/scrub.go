package hub

import (
	"encoding/json"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

const metaManagedFields = 17

// withheld are the fields of Secrets and ConfigMaps whose values are never recorded. Tools copy the data into annotations.
var withheld = []string{"data", "binaryData", "stringData", "metadata.annotations"}

func (k Key) confidential() bool {
	return k.APIVersion == "v1" && (k.Kind == "Secret" || k.Kind == "ConfigMap")
}

// readsWithheld reports whether the view could tell a recorded object from the real one.
func (k Key) readsWithheld() bool {
	return k.confidential() && (len(k.View.Fields) == 0 || slices.ContainsFunc(k.View.Fields, func(field string) bool {
		return slices.ContainsFunc(withheld, func(hidden string) bool {
			return strings.HasPrefix(field, hidden) || strings.HasPrefix(hidden, field+".")
		})
	}))
}

// forRecording returns a copy of an object as it may be recorded.
func (k Key) forRecording(p payload) (payload, error) {
	switch {
	case k.confidential():
		object, err := k.Unstructured(p.data, p.protobuf)
		if err != nil {
			return payload{}, err
		}
		meta, _ := object["metadata"].(map[string]any)
		delete(meta, "managedFields")
		for _, field := range []any{object["data"], object["binaryData"], object["stringData"], meta["annotations"]} {
			values, _ := field.(map[string]any)
			for key := range values {
				values[key] = ""
			}
		}
		data, err := json.Marshal(object)
		return payload{data: data}, err
	case p.protobuf:
		return payload{data: withoutManagedFields(p.data), protobuf: true}, nil
	default:
		return payload{data: slices.Clone(p.data)}, nil
	}
}

// Unstructured decodes an object of the key's kind, whichever way it travelled.
func (k Key) Unstructured(data []byte, protobuf bool) (object map[string]any, err error) {
	if !protobuf {
		err = kjson.Unmarshal(data, &object)
		return object, err
	}
	typed, err := scheme.Scheme.New(schema.FromAPIVersionAndKind(k.APIVersion, k.Kind))
	if err != nil {
		return nil, err
	}
	message, ok := typed.(protobufObject)
	if !ok {
		return nil, errBadProtobuf
	}
	if err := message.Unmarshal(data); err != nil {
		return nil, err
	}
	return runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
}

// withoutManagedFields drops what is often half of an object, and what no view sees. The object was decoded, so it is well formed.
func withoutManagedFields(object []byte) []byte {
	number, _, size := protowire.ConsumeField(object)
	if number != objectMetadata || size < 0 {
		return slices.Clone(object)
	}
	var scratch [1024]byte
	kept := scratch[:0]
	for meta := fieldAt(object, objectMetadata); len(meta) > 0; {
		number, _, n := protowire.ConsumeField(meta)
		if n < 0 {
			return slices.Clone(object)
		}
		if number != metaManagedFields {
			kept = append(kept, meta[:n]...)
		}
		meta = meta[n:]
	}
	out := make([]byte, 0, len(kept)+len(object)-size+8)
	out = protowire.AppendBytes(protowire.AppendTag(out, objectMetadata, protowire.BytesType), kept)
	return append(out, object[size:]...)
}
