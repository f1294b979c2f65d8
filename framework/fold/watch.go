package fold

import (
	"cmp"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// Change is one change of an object. Old is nil for an addition, and New is nil for a deletion, which is also
// how an object leaves a selector. Old and New always have the same UID: a re-creation is two changes.
type Change[T any] struct {
	Old, New *framework.Object[T]
	When     Moment
	// Initial marks an object that was there before the watch.
	Initial bool
	// Net marks the sum of any number of changes, which were not seen one by one.
	Net bool
}

// Object is New, or Old for a deletion.
func (c Change[T]) Object() *framework.Object[T] { return cmp.Or(c.New, c.Old) }

// Watch has handle called for each selected object, and then for each change.
func Watch[T any](sources *Sources, view framework.View[T], query framework.Query, handle func(Change[T])) *Source {
	cluster := cmp.Or(query.On, sources.Env())
	return &Source{sources.set.Watch(cluster, access.Key(view, query), func(e hub.Event) {
		before, _ := e.Old.(*framework.Object[T])
		after, _ := e.New.(*framework.Object[T])
		when := Moment{At: e.At, Late: e.Late}
		handle(Change[T]{Old: before, New: after, When: when, Initial: e.Initial, Net: e.Net})
	})}
}

// OnRequest has observe called for each later request that a watch makes. A poll ignores it.
func (s *Source) OnRequest(observe func(framework.WatchRequest)) *Source {
	if sub := s.source.Subscription(); sub != nil {
		sub.OnRequest(func(request hub.Request) { observe(framework.WatchRequest(request)) })
	}
	return s
}
