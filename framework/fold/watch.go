package fold

import (
	"cmp"
	"context"
	"time"

	"github.com/plimsoll/plimsoll/framework"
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
	w := &watch{}
	source := sources.add(w)
	w.sub = cmp.Or(query.On, sources.env).Hub().Subscribe(sources.loop, view.Key(query), func(e hub.Event) {
		for _, a := range source.audits {
			a.saw(e.Version)
		}
		before, _ := e.Old.(*framework.Object[T])
		after, _ := e.New.(*framework.Object[T])
		when := Moment{At: e.At, Late: e.At.Sub(e.Earliest)}
		handle(Change[T]{Old: before, New: after, When: when, Initial: e.Initial, Net: e.Partial})
		sources.settled(when)
	})
	w.sub.OnSight(func(sight hub.Sight) {
		whole, since := sight.Synced, time.Time{}
		if sight.Blind {
			spell := sight.Spells[len(sight.Spells)-1]
			whole, since = whole && !spell.Lossy, spell.Started
		}
		source.become(whole, sight.Served, since)
	})
	return source
}

// OnCall has observe called for each later request that a watch makes.
func (s *Source) OnCall(observe func(framework.Call)) *Source {
	if w, ok := s.feed.(*watch); ok {
		w.sub.OnCall(func(call hub.Call) { observe(framework.Call(call)) })
	}
	return s
}

type watch struct{ sub *hub.Subscription }

func (w *watch) sync(ctx context.Context) error                { return w.sub.Sync(ctx) }
func (w *watch) catchUp(ctx context.Context) (hub.Mark, error) { return w.sub.Reach(ctx) }
func (w *watch) prove(ctx context.Context, m hub.Mark) error   { return w.sub.Prove(ctx, m) }
func (w *watch) refused() bool                                 { return w.sub.Refused() }
func (w *watch) stop()                                         { w.sub.Stop() }

func (w *watch) gaps() []gap {
	var gaps []gap
	for _, spell := range w.sub.Sight().Spells {
		if spell.Lossy {
			gaps = append(gaps, gap{spell.Started, spell.Started.Add(time.Duration(spell.Seconds * float64(time.Second)))})
		}
	}
	return gaps
}

// OnRequest has observe called for each later request that a watch makes.
func (s *Source) OnRequest(observe func(framework.WatchRequest)) *Source { return s.OnCall(observe) }
