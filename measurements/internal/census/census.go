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

// The standings. An Unclear object may be Wanted, Pending or Broken.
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

// Classifier says how an object counts. If the object is not as wanted, it also says why.
type Classifier[T any] func(*framework.Object[T]) (standing Standing, why string)

// Watch keeps a census of the selected objects. If the query names the kind, those that are not as wanted are blamed.
func Watch[T any](c *Census, sources *fold.Sources, view framework.View[T], query framework.Query, classify Classifier[T]) {
	*c = Census{others: map[types.UID]other{}}
	fold.Watch(sources, view, query, func(change fold.Change[T]) {
		if change.Old != nil {
			standing, _ := classify(change.Old)
			c.Counts[standing]--
			delete(c.others, change.Old.UID)
		}
		object := change.New
		if object == nil {
			return
		}
		standing, why := classify(object)
		c.Counts[standing]++
		if standing != Uncounted && standing != Wanted {
			ref := fold.Ref{APIVersion: query.APIVersion, Kind: query.Kind, Namespace: object.Namespace, Name: object.Name}
			c.others[object.UID] = other{ref, why}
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
