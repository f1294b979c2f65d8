package hub

import (
	"encoding/json"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/plimsoll/plimsoll/internal/protofield"
)

type protobufObject interface{ Unmarshal([]byte) error }

// Decoder turns wire bytes into a view's records. It is for one goroutine.
type Decoder struct {
	key Key
	// mask is nil for a type that has no protobuf form.
	mask    *mask
	scratch []byte
	// scrubber is set if whole objects are recorded too.
	scrubber *scrubber
	// schema is that of a custom kind. slimForSchema is made from it when an object first needs that.
	schema        string
	slimForSchema SlimFunc
}

func (d *Decoder) setSchema(schema string) {
	if schema != d.schema {
		d.schema, d.slimForSchema = schema, nil
	}
}

func (d *Decoder) slim(object runtime.Object, id Identity) any {
	view := d.key.View
	if !view.needsSchema() {
		return view.Slim(object, id)
	}
	if d.slimForSchema == nil {
		d.slimForSchema = view.SlimFor([]byte(d.schema))
	}
	return d.slimForSchema(object, id)
}

// newDecoder checks the view's fields against its type.
func newDecoder(key Key) (*Decoder, error) {
	object := key.View.New()
	if _, hasProtobuf := object.(protobufObject); !hasProtobuf {
		return &Decoder{key: key}, nil
	}
	mask, err := newMask(reflect.TypeOf(object), key.View.Fields)
	if err != nil {
		return nil, err
	}
	return &Decoder{key: key, mask: mask}, nil
}

// Decoder returns a decoder for the stream's feed.
func (s *Stream) Decoder() (*Decoder, error) {
	d, err := newDecoder(s.key)
	if err == nil {
		d.scrubber = s.newScrubber()
	}
	return d, err
}

// Record slims an object as if it had come over the wire, so that a field which the view forgot is missed in tests too.
func (d *Decoder) Record(object runtime.Object) (Record, error) {
	if typed, ok := object.(interface{ Marshal() ([]byte, error) }); ok && d.mask != nil {
		data, err := typed.Marshal()
		if err != nil {
			return Record{}, err
		}
		return d.record(payload{data: data, protobuf: true})
	}
	data, err := json.Marshal(object)
	if err != nil {
		return Record{}, err
	}
	return d.record(payload{data: data})
}

func (d *Decoder) record(p payload) (_ Record, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = NewPanic(value) // a view is a measurement's own code
		}
	}()
	object := d.key.View.New()
	err = d.decode(p, object)
	meta, ok := object.(metav1.Object)
	if err != nil || !ok {
		return Record{}, fmt.Errorf("decoding a %s as %T: %w", d.key.Kind, object, err)
	}
	meta.SetManagedFields(nil)
	id := Identity{Namespace: meta.GetNamespace(), Name: meta.GetName(), UID: meta.GetUID()}
	record := Record{Identity: id, ResourceVersion: meta.GetResourceVersion(), Value: d.slim(object, id)}
	if d.scrubber != nil {
		record.whole, err = d.scrubber.scrub(p)
	}
	return record, err
}

func (d *Decoder) decode(p payload, into runtime.Object) error {
	if untyped, ok := into.(*unstructured.Unstructured); ok {
		err := kjson.Unmarshal(p.data, &untyped.Object)
		// The items of a built-in kind's list do not name their kind.
		untyped.SetAPIVersion(d.key.APIVersion)
		untyped.SetKind(d.key.Kind)
		return err
	}
	if !p.protobuf || d.mask == nil {
		return kjson.Unmarshal(p.data, into)
	}
	masked, err := d.mask.apply(d.scratch[:0], p.data)
	if err != nil {
		return err
	}
	d.scratch = masked
	return into.(protobufObject).Unmarshal(masked)
}

// header reads only an object's name and version.
func (p payload) header() (Record, error) {
	if p.protobuf {
		meta := protofield.Bytes(p.data, objectMetadata)
		return Record{
			Identity:        Identity{Namespace: string(protofield.Bytes(meta, objectNamespace)), Name: string(protofield.Bytes(meta, objectNameField))},
			ResourceVersion: string(protofield.Bytes(meta, objectVersion)),
		}, nil
	}
	var object struct {
		Metadata struct{ Namespace, Name, ResourceVersion string }
	}
	err := json.Unmarshal(p.data, &object)
	meta := object.Metadata
	return Record{Identity: Identity{Namespace: meta.Namespace, Name: meta.Name}, ResourceVersion: meta.ResourceVersion}, err
}

func (p payload) metadata() (metav1.ObjectMeta, error) {
	var object metav1.PartialObjectMetadata
	var err error
	if p.protobuf {
		err = object.ObjectMeta.Unmarshal(protofield.Bytes(p.data, objectMetadata))
	} else {
		err = json.Unmarshal(p.data, &object)
	}
	return object.ObjectMeta, err
}

func (p payload) status() (metav1.Status, error) {
	var status metav1.Status
	if p.protobuf {
		err := status.Unmarshal(p.data)
		return status, err
	}
	err := json.Unmarshal(p.data, &status)
	return status, err
}
