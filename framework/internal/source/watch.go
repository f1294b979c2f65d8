package source

import (
	"context"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// watch is the feed of a source that follows objects.
type watch struct {
	sub       *hub.Subscription
	selection selection
}

// Watch opens a source that calls handle for each object that key selects, and then for each change.
func (s *Set) Watch(cluster *framework.Env, key hub.Key, handle func(hub.Event)) *Source {
	w := &watch{selection: selection{cluster: cluster, key: key}}
	source := s.add(w)
	source.watch = w
	w.sub = access.Hub(cluster).Subscribe(s.loop, key, func(e hub.Event) {
		for _, a := range source.audits {
			a.sawEvent(e.Version)
		}
		w.selection.noteObject()
		handle(e)
		s.handled(e.At, e.Late)
	})
	w.sub.OnHealth(func(health hub.Health) {
		w.selection.wasServed = w.selection.wasServed || health.Served
		if !health.Blind {
			source.setState(health.Synced, health.Served, time.Time{})
			return
		}
		spell := health.Spells[len(health.Spells)-1]
		source.setState(health.Synced && !spell.Lossy, health.Served, spell.Started)
	})
	return source
}

func (w *watch) sync(ctx context.Context) error                { return w.sub.Sync(ctx) }
func (w *watch) catchUp(ctx context.Context) (hub.Mark, error) { return w.sub.CatchUp(ctx) }
func (w *watch) prove(ctx context.Context, m hub.Mark) error   { return w.sub.Prove(ctx, m) }
func (w *watch) stop()                                         { w.sub.Stop() }

// gaps are the lossy blind spells.
func (w *watch) gaps() []gap {
	var gaps []gap
	for _, spell := range w.sub.Health().Spells {
		if spell.Lossy {
			length := time.Duration(spell.Seconds * float64(time.Second))
			gaps = append(gaps, gap{spell.Started, spell.Started.Add(length)})
		}
	}
	return gaps
}
