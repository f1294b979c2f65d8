package expr

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/cel/openapi"
)

// List is a list in one version of a custom object, with what the kind's schema says of it.
type List struct {
	// Items are shared: never change them.
	Items []any
	// Keys are the fields that tell the items apart, if the list is of type map.
	Keys []string

	schema *valueSchema
}

// List returns the list at a field that the set keeps. It has no items if the object lacks the field.
func (s *Snapshot) List(keys []string) List {
	value, _, _ := unstructured.NestedFieldNoCopy(s.fields, keys...)
	list := List{schema: s.typing.schema}
	list.Items, _ = value.([]any)
	for _, key := range keys {
		if list.schema != nil {
			list.schema = list.schema.at(key)
		}
	}
	if list.schema != nil && list.schema.unordered != nil {
		list.Keys = (&openapi.Schema{Schema: list.schema.unordered}).XListMapKeys()
	}
	return list
}

// ItemsHave reports whether the schema gives the items a field.
func (l List) ItemsHave(field string) bool {
	if l.schema == nil || l.schema.items == nil {
		return false
	}
	_, has := l.schema.items.properties[field]
	return has
}
