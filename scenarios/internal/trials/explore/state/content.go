package state

import (
	"encoding/json"
	"slices"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// Content is what a request asks the server to store, without what Kubernetes picks at random.
type Content struct{ fields fields }

// ContentOf reads the body of a request. A body that is no object has no content.
func ContentOf(body json.RawMessage) Content {
	content := Content{fields{}}
	content.fields.addObject(masks{}, clusters.ObjectRef{}, body)
	return content
}

func (c Content) values(path string) []string { return significant(path, c.fields[path]) }

// Mark tells some writes from others by their content. It has the values that they give to some fields.
type Mark map[string][]string

// MarkOf returns the fields on which all the wanted writes agree, and some other write does not. It is empty if there are none.
func MarkOf(wanted, others []Content) Mark {
	paths := map[string]bool{}
	for _, content := range slices.Concat(wanted, others) {
		for path := range content.fields {
			paths[path] = true
		}
	}
	mark := Mark{}
	for path := range paths {
		values := wanted[0].values(path)
		differs := func(c Content) bool { return !slices.Equal(c.values(path), values) }
		if !slices.ContainsFunc(wanted, differs) && slices.ContainsFunc(others, differs) {
			mark[path] = values
		}
	}
	return mark
}

// IsOn reports whether a write has the mark.
func (m Mark) IsOn(c Content) bool {
	for path, values := range m {
		if !slices.Equal(c.values(path), values) {
			return false
		}
	}
	return true
}
