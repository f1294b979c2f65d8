package hub

import "context"

// The names in this file go once their callers use the new ones.

type (
	Call  = Request
	Sight = Health
)

func (s *Subscription) OnCall(f func(Request))                  { s.OnRequest(f) }
func (s *Subscription) OnSight(f func(Health))                  { s.OnHealth(f) }
func (s *Subscription) Sight() Health                           { return s.Health() }
func (s *Subscription) Reach(ctx context.Context) (Mark, error) { return s.CatchUp(ctx) }
func (s *Stream) Called(r Request)                              { s.Requested(r) }
func (p *Player) Cast(loop *Loop, number int)                   { p.Assign(loop, number) }

func withOldFields(handle func(Event)) func(Event) {
	return func(e Event) {
		e.Earliest, e.Partial = e.At.Add(-e.Late), e.Net
		handle(e)
	}
}
