package fold

import (
	"cmp"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/framework/internal/source"
)

// Topic names one kind of the run's own acts, such as faults or requests. T must survive encoding/json.
type Topic[T any] string

// Writes has the kind of each object that [framework.Env.Wrote] is told of.
const Writes Topic[string] = hub.WritesTopic

// Announce tells the folds that listen on env's cluster. With none, it costs next to nothing.
func (t Topic[T]) Announce(env *framework.Env, act T) { access.Hub(env).Announce(string(t), act) }

// Listen has handle called for each later act on a cluster, or on the fold's own if on is nil. No act is ever lost or late.
func (t Topic[T]) Listen(sources *Sources, on *framework.Env, handle func(T)) {
	source.Listen(sources.set, access.Hub(cmp.Or(on, sources.Env())), string(t), handle)
}

// FaultApplied is announced, with the fault's type, on a cluster that the run has just put a fault on.
const FaultApplied Topic[string] = "fault applied"
