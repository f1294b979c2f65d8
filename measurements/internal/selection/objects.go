package selection

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/wording"
)

// Selectors are the params that choose among the objects of a known kind. A config embeds them.
type Selectors struct {
	LabelSelector string `json:"labelSelector" gather:"fixed" doc:"Selects objects by label."`
	FieldSelector string `json:"fieldSelector" gather:"fixed" doc:"Selects objects by field."`
}

// Query is the watch that the params ask for.
func (s Selectors) Query() framework.Query {
	return framework.Query{LabelSelector: s.LabelSelector, FieldSelector: s.FieldSelector}
}

// Objects are [Selectors] with a namespace.
type Objects struct {
	Namespace string `json:"namespace" gather:"fixed" doc:"Default: all namespaces."`
	Selectors
}

// Query is the watch that the params ask for.
func (o Objects) Query() framework.Query {
	query := o.Selectors.Query()
	query.Namespace = o.Namespace
	return query
}

// FirstFew sorts names, and joins as many as a message has room for.
func FirstFew(names []string) string {
	slices.Sort(names)
	return wording.Some(names, 3, ", ")
}
