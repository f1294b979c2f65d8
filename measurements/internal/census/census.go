// Package census counts objects by how they stand, and waits for the count to come right.
package census

import (
	"fmt"
	"maps"
	"slices"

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
	others map[types.UID]string
}

// Watch keeps a census of the selected objects. standingOf also says why an object is not as wanted.
func Watch[T any](c *Census, sources *fold.Sources, view framework.View[T], query framework.Query, standingOf func(*framework.Object[T]) (Standing, string)) {
	*c = Census{others: map[types.UID]string{}}
	fold.Watch(sources, view, query, func(change fold.Change[T]) {
		if change.Old != nil {
			was, _ := standingOf(change.Old)
			c.Counts[was]--
			delete(c.others, change.Old.UID)
		}
		if object := change.New; object != nil {
			is, why := standingOf(object)
			if c.Counts[is]++; is > Wanted {
				c.others[object.UID] = fmt.Sprintf("%s (%s)", fold.Name(object.Namespace, object.Name), why)
			}
		}
	})
}

// Total counts all but the Uncounted.
func (c *Census) Total() int { return c.Counts[Wanted] + len(c.others) }

// Others names the first few objects that are not as wanted.
func (c *Census) Others() string { return selection.FirstFew(slices.Collect(maps.Values(c.others))) }
