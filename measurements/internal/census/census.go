// Package census counts objects by how they stand, and waits for the count to come right.
package census

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
)

// Standing is how an object counts.
type Standing int

// The standings. An Unclear object may be any of the three before it.
const (
	Uncounted Standing = iota
	Wanted
	Pending
	Broken
	Unclear
	standings
)

// Census counts objects, and can name those that are not as wanted. The zero value is ready.
type Census struct {
	Counts [standings]int
	others map[types.UID]other
}

type other struct {
	fold.Ref
	why string
}

// Watch keeps a census of the selected objects. standingOf also says why an object is not as wanted.
// If the query names the kind, such objects are blamed.
func Watch[T any](c *Census, sources *fold.Sources, view framework.View[T], query framework.Query, standingOf func(*framework.Object[T]) (Standing, string)) {
	*c = Census{others: map[types.UID]other{}}
	fold.Watch(sources, view, query, func(change fold.Change[T]) {
		if change.Old != nil {
			was, _ := standingOf(change.Old)
			c.Counts[was]--
			delete(c.others, change.Old.UID)
		}
		if object := change.New; object != nil {
			is, why := standingOf(object)
			if c.Counts[is]++; is > Wanted {
				c.others[object.UID] = other{fold.Ref{APIVersion: query.APIVersion, Kind: query.Kind, Namespace: object.Namespace, Name: object.Name}, why}
			}
		}
	})
}

// Total counts all but the Uncounted.
func (c *Census) Total() int { return c.Counts[Wanted] + len(c.others) }

// Others names the first few objects that are not as wanted.
func (c *Census) Others() string {
	var names []string
	for _, o := range c.others {
		names = append(names, fmt.Sprintf("%s (%s)", fold.Name(o.Namespace, o.Name), o.why))
	}
	return selection.FirstFew(names)
}
