package hub

import (
	"encoding/json"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

type protobufObject interface{ Unmarshal([]byte) error }

// Decoder turns wire bytes into a view's records. It is for one goroutine.
type Decoder struct {
	key Key
	// mask is nil for a type that has no protobuf form.
	mask    *mask
	scratch []byte
	// records says that whole objects are wanted too.
	records bool
}

// NewDecoder checks the view's fields against its type.
func NewDecoder(key Key) (*Decoder, error) {
	d := &Decoder{key: key}
	object := key.View.New()
	if _, ok := object.(protobufObject); ok {
		var err error
		if d.mask, err = newMask(reflect.TypeOf(object), key.View.Fields); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Decoder returns a decoder for the stream's feed.
func (s *Stream) Decoder() (*Decoder, error) {
	d, err := NewDecoder(s.key)
	if err == nil {
		d.records = s.id != 0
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
	if loose, ok := object.(*unstructured.Unstructured); ok {
		err = kjson.Unmarshal(p.data, &loose.Object)
		// The items of a built-in kind's list do not name their kind.
		loose.SetAPIVersion(d.key.APIVersion)
		loose.SetKind(d.key.Kind)
	} else if !p.protobuf || d.mask == nil {
		err = kjson.Unmarshal(p.data, object)
	} else if d.scratch, err = d.mask.apply(d.scratch[:0], p.data); err == nil {
		err = object.(protobufObject).Unmarshal(d.scratch)
	}
	meta, ok := object.(metav1.Object)
	if err != nil || !ok {
		return Record{}, fmt.Errorf("decoding a %s as %T: %w", d.key.Kind, object, err)
	}
	meta.SetManagedFields(nil)
	id := Identity{Namespace: meta.GetNamespace(), Name: meta.GetName(), UID: meta.GetUID()}
	record := Record{Identity: id, ResourceVersion: meta.GetResourceVersion(), Value: d.key.View.Slim(object, id)}
	if d.records {
		record.whole, err = d.key.forRecording(p)
	}
	return record, err
}

// header reads only an object's name and version.
func (p payload) header() (Record, error) {
	if p.protobuf {
		meta := fieldAt(p.data, objectMetadata)
		return Record{
			Identity:        Identity{Namespace: string(fieldAt(meta, objectNamespace)), Name: string(fieldAt(meta, objectNameField))},
			ResourceVersion: string(fieldAt(meta, objectVersion)),
		}, nil
	}
	var object struct {
		Metadata struct{ Namespace, Name, ResourceVersion string }
	}
	err := json.Unmarshal(p.data, &object)
	meta := object.Metadata
	return Record{Identity: Identity{Namespace: meta.Namespace, Name: meta.Name}, ResourceVersion: meta.ResourceVersion}, err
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
