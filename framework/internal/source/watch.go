package source

import (
	"context"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// watch is the feed of a source that follows objects.
type watch struct{ sub *hub.Subscription }

// Watch opens a source that calls handle for each object that key selects, and then for each change.
func (s *Set) Watch(cluster *hub.Hub, key hub.Key, handle func(hub.Event)) *Source {
	w := &watch{}
	source := s.add(w)
	source.watch = w
	w.sub = cluster.Subscribe(s.loop, key, func(e hub.Event) {
		for _, a := range source.audits {
			a.sawEvent(e.Version)
		}
		handle(e)
		s.handled(e.At, e.At.Sub(e.Earliest))
	})
	w.sub.OnSight(func(sight hub.Sight) {
		if !sight.Blind {
			source.setState(sight.Synced, sight.Served, time.Time{})
			return
		}
		spell := sight.Spells[len(sight.Spells)-1]
		source.setState(sight.Synced && !spell.Lossy, sight.Served, spell.Started)
	})
	return source
}

func (w *watch) sync(ctx context.Context) error                { return w.sub.Sync(ctx) }
func (w *watch) catchUp(ctx context.Context) (hub.Mark, error) { return w.sub.Reach(ctx) }
func (w *watch) prove(ctx context.Context, m hub.Mark) error   { return w.sub.Prove(ctx, m) }
func (w *watch) stop()                                         { w.sub.Stop() }

// gaps are the lossy blind spells.
func (w *watch) gaps() []gap {
	var gaps []gap
	for _, spell := range w.sub.Sight().Spells {
		if spell.Lossy {
			length := time.Duration(spell.Seconds * float64(time.Second))
			gaps = append(gaps, gap{spell.Started, spell.Started.Add(length)})
		}
	}
	return gaps
}
