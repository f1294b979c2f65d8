package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// This file keeps a stream's decoder on the current schema of a custom kind.

const (
	crdPath = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	// schemaChangeTime is how long the server is given to take a changed CRD. It learns of that by a watch, as the stream does.
	schemaChangeTime = 250 * time.Millisecond
)

var (
	errSchemaChanged = errors.New("the kind's schema changed")
	errNotPublished  = errors.New("its CRD may not be read, and the API server has not published its schema")
)

// followsSchema reports whether the kind may be custom, and the view or a later replay needs its types.
func (r *reflector) followsSchema() bool {
	s := r.stream
	mayBeCustom := r.decoder.mask == nil && strings.Contains(s.kind.Group, ".")
	return mayBeCustom && (s.key.View.needsSchema() || s.id != 0)
}

// readSchema gives the decoder and the recording the schema that the kind has now.
func (r *reflector) readSchema(ctx context.Context) error {
	if !r.followsSchema() {
		return nil
	}
	key := r.stream.key
	resource, err := r.client.resource(ctx, key)
	if err != nil {
		return err
	}
	kind := schema.FromAPIVersionAndKind(key.APIVersion, key.Kind)
	r.crdName = resource.Plural + "." + kind.Group
	current, err := r.client.crdSchema(ctx, r.crdName, kind.Version)
	if apierrors.IsForbidden(err) {
		r.crdName = ""
		current, err = r.client.publishedSchema(ctx, kind)
	}
	if errors.Is(err, errNotPublished) && !key.View.needsSchema() {
		return nil // the run must not wait for what only a replay might want
	}
	if err != nil {
		return fmt.Errorf("reading the kind's schema: %w", err)
	}
	if current != r.decoder.schema {
		r.decoder.setSchema(current)
		r.stream.noteSchema(current)
	}
	return nil
}

// awaitSchemaChange watches a CRD, and reports whether its schema came to differ from the known one.
//
// The server ends the watches of a kind whose CRD has changed, so a failure here is no error. But it does that
// a second late, and until then it sends objects that were written under the new schema, pruned to the old one.
func (r *reflector) awaitSchemaChange(ctx context.Context, name, known string) bool {
	query := url.Values{"watch": {"true"}, "fieldSelector": {fields.OneTermEqualSelector("metadata.name", name).String()}}
	response, err := r.client.open(ctx, getRequest(crdPath, query, kube.JSON))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	version := schema.FromAPIVersionAndKind(r.stream.key.APIVersion, r.stream.key.Kind).Version
	for events := eventsOf(response); ; {
		eventType, object, err := events.nextEvent()
		var definition crd
		if err != nil || watch.EventType(eventType) == watch.Error || json.Unmarshal(object.data, &definition) != nil {
			return false
		}
		if definition.schema(version) != known {
			return true
		}
	}
}

// crd is the part of a CustomResourceDefinition that has the schemas.
type crd struct {
	Spec struct {
		Versions []struct {
			Name   string
			Schema struct{ OpenAPIV3Schema map[string]any }
		}
	}
}

func (c crd) schema(version string) string {
	for _, v := range c.Spec.Versions {
		if v.Name == version {
			return encodeTypes(v.Schema.OpenAPIV3Schema)
		}
	}
	return ""
}

// crdSchema reads a schema from its CRD. It is empty if there is no such CRD, as for an aggregated API.
func (c *client) crdSchema(ctx context.Context, name, version string) (string, error) {
	var definition crd
	err := c.readJSON(ctx, crdPath+"/"+url.PathEscape(name), &definition)
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	return definition.schema(version), err
}

// publishedSchema reads a schema from the OpenAPI document, which needs no rights, but which lags behind the CRD.
func (c *client) publishedSchema(ctx context.Context, kind schema.GroupVersionKind) (string, error) {
	var document struct {
		Components struct{ Schemas map[string]json.RawMessage }
	}
	err := c.readJSON(ctx, "/openapi/v3/apis/"+url.PathEscape(kind.Group)+"/"+url.PathEscape(kind.Version), &document)
	if err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	for _, data := range document.Components.Schemas {
		var described struct {
			Kinds []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
		}
		if json.Unmarshal(data, &described) == nil && slices.Contains(described.Kinds, metav1.GroupVersionKind(kind)) {
			var whole map[string]any
			err := json.Unmarshal(data, &whole)
			return encodeTypes(whole), err
		}
	}
	return "", errNotPublished
}

func (c *client) readJSON(ctx context.Context, path string, into any) error {
	return c.read(ctx, getRequest(path, nil, kube.JSON), func(body io.Reader, _ string) error {
		return json.NewDecoder(io.LimitReader(body, maxGetBytes)).Decode(into)
	})
}

func encodeTypes(schema map[string]any) string {
	data, _ := json.Marshal(typesOf(schema)) // decoded JSON encodes
	return string(data)
}

// typesOf returns the keywords of a schema that give values their types. The rest is large, and a default may be a secret.
func typesOf(schema any) any {
	keywords, isSchema := schema.(map[string]any)
	if !isSchema {
		return schema // additionalProperties may be true or false
	}
	kept := map[string]any{}
	for keyword, value := range keywords {
		switch keyword {
		case "type", "format", "nullable", "x-kubernetes-int-or-string", "x-kubernetes-embedded-resource",
			"x-kubernetes-preserve-unknown-fields", "x-kubernetes-list-type", "x-kubernetes-list-map-keys":
			kept[keyword] = value
		case "items", "additionalProperties":
			kept[keyword] = typesOf(value)
		case "properties":
			properties, _ := value.(map[string]any)
			types := make(map[string]any, len(properties))
			for name, property := range properties {
				types[name] = typesOf(property)
			}
			kept[keyword] = types
		}
	}
	return kept
}
