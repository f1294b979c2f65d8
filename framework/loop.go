package framework

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/reports"
)

// Loop runs one measurement's handlers, timers and conditions one at a time, so that its
// state needs no lock. Code on the loop must not block, and of the loop's methods
// may call only After, BlindSpells and Blind; it may also call [Watch] and [Subscription.Stop].
//
// Events of one subscription come in the cluster's order, and those of different ones as they arrived.
// A handler that panics closes the loop, and the panic is then the error of every wait.
type Loop struct {
	env  *Env
	loop *hub.Loop
}

// NewLoop returns a loop that lives until it, or the environment, is closed.
func (e *Env) NewLoop() *Loop {
	l := &Loop{env: e, loop: e.scope().NewLoop()}
	return l
}

// Hub serves package fold. Others have no use for it.
func (l *Loop) Hub() *hub.Loop { return l.loop }

// Do runs f on the loop, after the events that have arrived so far, and waits for it.
// It still works once the loop is closed.
func (l *Loop) Do(f func()) { l.loop.Do(f) }

// After runs f on the loop once d has passed. After stop was called on the loop, f does not run.
func (l *Loop) After(d time.Duration, f func()) (stop func()) { return l.loop.After(d, f) }

// Sync waits until the handlers have seen the initial state of every subscription, those that they
// made meanwhile included. A kind that is not served yet counts as empty, and is watched once it is.
// Sync gives up at a refusal such as 403, or after a minute, with the server's last error.
func (l *Loop) Sync(ctx context.Context) error { return l.loop.Sync(ctx) }

// Wait returns nil at the event or timer after which done holds, or an error if ctx ends first.
// It checks done on the loop after every event, so done must take constant time.
func (l *Loop) Wait(ctx context.Context, done func() bool) error { return l.loop.Wait(ctx, done) }

// Depth is how much catching up has to prove.
type Depth int

const (
	// State proves that the handlers have seen the objects as they now are, and the run's own
	// writes. It costs one consistent read of metadata.
	State Depth = iota
	// History also proves that no object came and went unseen, as a rule on a minimum or
	// a maximum needs. On a quiet stream the server takes up to two seconds to vouch for that.
	History
)

// WithHistory makes every catch-up under ctx go to the depth of [History].
// It is for callers who will put rules of their own on the result.
func WithHistory(ctx context.Context) context.Context { return hub.WithHistory(ctx) }

func (d Depth) wantsHistory(ctx context.Context) bool {
	return d == History || hub.WantsHistory(ctx)
}

// CatchUp returns nil once the handlers have seen all that happened before the call.
// It revives a stalled watch and rides out passing faults for up to 20 seconds.
// After an error the measurement's state may be stale, and its verdict must not be a pass.
func (l *Loop) CatchUp(ctx context.Context, depth Depth) error {
	return l.loop.CatchUp(ctx, depth.wantsHistory(ctx))
}

// Settle is the wait of a Gather. It waits until done holds on a view that has caught up,
// for at most timeout on the environment's clock, and then runs read on the loop, in the
// same turn as the last check of done. With a timeout of zero it only catches up.
//
// read runs exactly once. Its argument is nil if the view was current, whether or not done held:
// a wait that timed out may then fail. Otherwise it says why the result must be inconclusive.
func (l *Loop) Settle(ctx context.Context, depth Depth, timeout time.Duration, done func() bool, read func(stale error)) {
	l.loop.Settle(ctx, depth.wantsHistory(ctx), timeout, done, read)
}

// Blind reports whether any subscription is known to be behind. Call it on the loop.
func (l *Loop) Blind() bool { return l.loop.Blind() }

// BlindSpells returns the spells so far, open ones included. Call it on the loop. Those of a stopped
// subscription are left out: keep its [Sight] first if they matter.
// A lossy one leaves every minimum, maximum and count of changes open-ended.
func (l *Loop) BlindSpells() []reports.BlindSpell { return l.loop.BlindSpells() }

// Close ends the loop's subscriptions and timers early.
func (l *Loop) Close() { l.loop.Close() }

func (m Method) NewConfig() any {
	if m.ConfigType() == nil {
		return nil
	}
	return reflect.New(m.ConfigType()).Interface()
}
func (m Method) New(config any) Measurement { return m.binding().New(config).(Measurement) }
func (m Method) Gather(ctx context.Context, measurement Measurement, config any) (reports.Result, error) {
	with := reflect.ValueOf(measurement).MethodByName("GatherWith")
	if !with.IsValid() {
		return measurement.Gather(ctx)
	}
	out := with.Call([]reflect.Value{reflect.ValueOf(ctx), reflect.ValueOf(config).Elem()})
	err, _ := out[1].Interface().(error)
	return out[0].Interface().(reports.Result), err
}
func (m Method) Act(ctx context.Context, measurement Measurement, action string, config any) error {
	if m.binding().Act == nil || !slices.Contains(m.Actions, action) {
		return fmt.Errorf("%s has no action %q", m.Name, action)
	}
	return m.binding().Act(ctx, measurement, action, config)
}
