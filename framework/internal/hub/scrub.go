package hub

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/internal/protofield"
	"github.com/plimsoll/plimsoll/internal/redact"
)

const metaManagedFields = 17

// withheld are the fields of Secrets and ConfigMaps whose values are never recorded. Tools copy the data into annotations.
var withheld = []string{"data", "binaryData", "stringData", "metadata.annotations"}

func (k Key) confidential() bool {
	return k.APIVersion == "v1" && (k.Kind == "Secret" || k.Kind == "ConfigMap")
}

// readsAll reports whether the view may read any field. It says so by naming none, or by naming "*".
func (k Key) readsAll() bool { return len(k.View.Fields) == 0 || slices.Contains(k.View.Fields, "*") }

// readsWithheld reports whether the view could tell a recorded object from the real one.
func (k Key) readsWithheld() bool {
	return k.confidential() && (k.readsAll() || slices.ContainsFunc(k.View.Fields, func(field string) bool {
		return slices.ContainsFunc(withheld, func(hidden string) bool {
			return strings.HasPrefix(field, hidden) || strings.HasPrefix(hidden, field+".")
		})
	}))
}

// scrubber makes the copies of a stream's objects that are recorded.
type scrubber struct {
	key      Key
	redactor *redact.Redactor
}

// newScrubber returns nil if the stream is not recorded.
func (s *Stream) newScrubber() *scrubber {
	if s.id == 0 {
		return nil
	}
	return &scrubber{key: s.key, redactor: s.hub.journal.redactor()}
}

// scrub returns a copy of an object without its secrets.
func (s *scrubber) scrub(p payload) (payload, error) {
	switch {
	case s.key.confidential():
		data, err := s.withoutData(p)
		return payload{data: s.redactor.JSON(data)}, err
	case p.protobuf:
		objectType := reflect.TypeOf(s.key.View.New())
		return payload{data: s.redactor.Protobuf(withoutManagedFields(p.data), objectType), protobuf: true}, nil
	default:
		return payload{data: s.redactor.JSON(slices.Clone(p.data))}, nil
	}
}

// withoutData returns a Secret or a ConfigMap as JSON, with its keys and none of their values.
func (s *scrubber) withoutData(p payload) ([]byte, error) {
	object, err := s.key.Unstructured(p.data, p.protobuf)
	if err != nil {
		return nil, err
	}
	if s.key.Kind == "Secret" {
		// An Event or a log may quote what the Secret holds.
		data, _ := json.Marshal(map[string]any{"kind": "Secret", "data": object["data"]}) // decoded JSON encodes
		s.redactor.AddObject(data)
	}
	meta, _ := object["metadata"].(map[string]any)
	delete(meta, "managedFields")
	for _, field := range []any{object["data"], object["binaryData"], object["stringData"], meta["annotations"]} {
		values, _ := field.(map[string]any)
		for key := range values {
			values[key] = ""
		}
	}
	return json.Marshal(object)
}

var errWithheld = errors.New("a field that the measurement reads held a secret, which was not recorded")

// checkWithheld returns an error if a secret was withheld from a field of a recorded object that the view reads.
// With byLabel, the object's labels decide whether the view sees it at all.
func (d *Decoder) checkWithheld(p payload, byLabel bool) error {
	mark := []byte(redact.Mark)
	if !bytes.Contains(p.data, mark) {
		return nil
	}
	read, err := d.readPart(p)
	if err == nil && byLabel {
		var meta metav1.ObjectMeta
		meta, err = p.metadata()
		read = fmt.Append(read, meta.Labels)
	}
	if err == nil && bytes.Contains(read, mark) {
		return errWithheld
	}
	return err
}

// readPart returns the bytes of the fields that the view reads.
func (d *Decoder) readPart(p payload) ([]byte, error) {
	if p.protobuf && d.mask != nil {
		return d.mask.apply(nil, p.data)
	}
	if d.key.readsAll() {
		return p.data, nil
	}
	object, err := d.key.Unstructured(p.data, p.protobuf)
	var read []byte
	for _, field := range slices.Concat(d.key.View.Fields, []string{"metadata.name", "metadata.namespace"}) {
		read = appendValues(read, object, strings.Split(field, "."))
	}
	return read, err
}

// appendValues prints what lies at the end of a path, which leads through every item of a list.
func appendValues(out []byte, value any, path []string) []byte {
	if len(path) > 0 {
		switch value := value.(type) {
		case map[string]any:
			return appendValues(out, value[path[0]], path[1:])
		case []any:
			for _, item := range value {
				out = appendValues(out, item, path)
			}
			return out
		}
	}
	return fmt.Append(out, value)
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
	kept := protofield.AppendWithout(scratch[:0], protofield.Bytes(object, objectMetadata), metaManagedFields)
	out := make([]byte, 0, len(kept)+len(object)-size+8)
	out = protofield.AppendBytes(out, objectMetadata, kept)
	return append(out, object[size:]...)
}
