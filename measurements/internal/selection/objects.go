package selection

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
)

// Objects is the params that choose objects of a known kind.
type Objects struct {
	Namespace     string `json:"namespace"     doc:"Default: all namespaces."`
	LabelSelector string `json:"labelSelector" doc:"Selects objects by label."`
	FieldSelector string `json:"fieldSelector" doc:"Selects objects by field."`
}

// Query is the watch that the params ask for.
func (o Objects) Query() framework.Query {
	return framework.Query{Namespace: o.Namespace, LabelSelector: o.LabelSelector, FieldSelector: o.FieldSelector}
}

// FirstFew sorts names, and joins those that a message has room for.
func FirstFew(names []string) string {
	const shown = 3
	slices.Sort(names)
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
