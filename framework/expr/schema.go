package expr

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubecel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/openapi"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// valueSchema says how CEL sees a JSON value. A nil one leaves the value in its JSON form.
type valueSchema struct {
	// properties is set for an object with named fields.
	properties map[string]*valueSchema
	// items is the schema of a list's items, or of a map's values.
	items  *valueSchema
	isList bool
	// scalar is set for a number, and for text whose format has a type of its own.
	scalar *spec.Schema
	// unordered is set for a list of type set or map.
	unordered *spec.Schema
}

// formatType returns the CEL type of text in an OpenAPI format. It is empty if the text stays text.
func formatType(format string) string {
	switch format {
	case "date", "date-time":
		return "timestamp"
	case "duration":
		return "duration"
	case "byte":
		return "bytes"
	}
	return ""
}

// customSchema reads the OpenAPI schema of a custom kind. If there is none, its values have their JSON form.
func customSchema(data []byte) (*valueSchema, error) {
	var root spec.Schema
	if len(data) > 0 {
		if err := json.Unmarshal(data, &root); err != nil {
			return nil, fmt.Errorf("the kind's schema cannot be read: %w", err)
		}
	}
	return resourceSchema(&root), nil
}

// resourceSchema gives an object the metadata that its schema leaves out.
func resourceSchema(from *spec.Schema) *valueSchema {
	resource := objectSchema(from)
	resource.properties["metadata"] = builtInSchema(reflect.TypeFor[metav1.ObjectMeta]())
	return resource
}

func objectSchema(from *spec.Schema) *valueSchema {
	object := &valueSchema{properties: make(map[string]*valueSchema, len(from.Properties))}
	for name, property := range from.Properties {
		object.properties[name] = openAPISchema(&property)
	}
	return object
}

func openAPISchema(from *spec.Schema) *valueSchema {
	if from == nil {
		return nil
	}
	traits := &openapi.Schema{Schema: from}
	switch {
	case traits.IsXIntOrString():
		return nil
	case traits.IsXEmbeddedResource():
		return resourceSchema(from)
	case len(from.Properties) > 0:
		return objectSchema(from)
	case from.AdditionalProperties != nil:
		return &valueSchema{items: openAPISchema(from.AdditionalProperties.Schema)}
	case from.Items != nil:
		list := &valueSchema{items: openAPISchema(from.Items.Schema), isList: true}
		if listType := traits.XListType(); listType == "set" || listType == "map" {
			list.unordered = from
		}
		return list
	case traits.Type() == "number", traits.Type() == "string" && formatType(from.Format) != "":
		return &valueSchema{scalar: from}
	}
	return nil
}

// builtInSchema is the schema of one of Kubernetes' own types, which only lets its fields go by their escaped names.
// As in an admission policy, values have their JSON form: a time is text, and lists are ordered.
func builtInSchema(t reflect.Type) *valueSchema {
	t = userfile.Elem(t)
	switch {
	case hasOwnForm(t):
		return nil
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		if items := builtInSchema(t.Elem()); items != nil {
			return &valueSchema{items: items, isList: t.Kind() == reflect.Slice}
		}
	case t.Kind() == reflect.Struct:
		object := &valueSchema{properties: map[string]*valueSchema{}}
		for key, field := range jsonFields(t) {
			if property := builtInSchema(field.Type); property != nil {
				object.properties[key] = property
			}
		}
		return object
	}
	return nil
}

// unescape returns the field that a name stands for, such as max-age for max__dash__age.
func unescape(name string) string {
	if !strings.Contains(name, "__") {
		return name // Unescape is slow
	}
	if key, ok := kubecel.Unescape(name); ok {
		return key
	}
	return name
}

// at returns the schema of an object's field, or of a map's value.
func (s *valueSchema) at(key string) *valueSchema {
	if s.properties != nil {
		return s.properties[key]
	}
	return s.items
}

// affects reports whether a built-in kind's schema may make a difference to the fields that are read.
func (s *valueSchema) affects(reads *fields) bool {
	switch {
	case s == nil || reads == nil:
		return false
	case reads.whole || s.items.affects(reads.each):
		return true
	}
	return slices.ContainsFunc(reads.children, func(child *fields) bool {
		return child.escaped != "" || s.at(child.name).affects(child)
	})
}

// checkComparisons returns an error if a field is compared with text, although its format gives it another type.
// The two would never be equal, and the API server refuses such a rule. reads is the part of the tree that the schema is of.
func (s *valueSchema) checkComparisons(reads *fields, path string) error {
	if s == nil || reads == nil {
		return nil
	}
	if reads.comparedWithText && s.scalar != nil && formatType(s.scalar.Format) != "" {
		return textComparisonError{path, formatType(s.scalar.Format)}
	}
	for _, child := range reads.children {
		if err := s.at(child.name).checkComparisons(child, path+"."+child.name); err != nil {
			return err
		}
	}
	if !s.isList {
		return nil // a loop over a map is over its keys
	}
	return s.items.checkComparisons(reads.each, path+"[]")
}
