package kube

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

// Media types, for a request's ContentType and Accept.
const (
	JSON     = runtime.ContentTypeJSON
	Protobuf = runtime.ContentTypeProtobuf

	// AcceptObject asks for whole objects.
	AcceptObject = Protobuf + "," + JSON
	// AcceptMetadata asks for the metadata of one object.
	AcceptMetadata = Protobuf + asMetadata + "," + JSON + asMetadata + "," + JSON
	// AcceptMetadataList asks for the metadata of a list's objects.
	AcceptMetadataList = Protobuf + asMetadataList + "," + JSON + asMetadataList + "," + JSON

	asMetadata     = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
	asMetadataList = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// protobufSerializer knows no types, so it decodes into whatever type it is given. It holds no state.
var protobufSerializer = protobuf.NewSerializer(nil, runtime.NewScheme())

// Encode returns protobuf for a type that has a protobuf form, and JSON for any other.
// It sets the object's apiVersion and kind to the resource's if protobuf needs them.
func Encode(resource *Resource, object runtime.Object) (body []byte, contentType string, err error) {
	if _, hasProtobuf := object.(interface{ Marshal() ([]byte, error) }); !hasProtobuf {
		body, err = json.Marshal(object)
		return body, JSON, err
	}
	object.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(resource.APIVersion, resource.Kind))
	body, err = runtime.Encode(protobufSerializer, object)
	return body, Protobuf, err
}

// Decode reads the body of a reply, which is protobuf or JSON.
func Decode(body []byte, into runtime.Object) error {
	isProtobuf, _, _ := protobufSerializer.RecognizesData(body) // it never fails
	if !isProtobuf {
		return json.Unmarshal(body, into)
	}
	_, _, err := protobufSerializer.Decode(body, nil, into)
	return err
}
