package reactions

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// This file follows each reaction from the event that begins it to its end. All of it runs on the reactor's loop.

// maxInFlight bounds the requests of one reactor.
const maxInFlight = 256

// standing says whether the reactor acts on an object. It is decided once, when the condition is first true.
type standing int

const (
	undecided standing = iota
	chosen
	leftAlone
)

// object is a selected object that exists.
type object struct {
	latest   *version
	holds    bool
	standing standing
	// reaction is nil unless the condition holds, and has not been answered yet.
	reaction *reaction
	// written is the version that the last reaction left.
	written string
}

func (o *object) String() string { return fold.Name(o.latest.meta.Namespace, o.latest.meta.Name) }

// stage is what a reaction waits for.
type stage int

const (
	awaitsDelay stage = iota
	awaitsTurn
	awaitsReply
	// awaitsChange follows a conflict: the object has a version that the watch has yet to show.
	awaitsChange
	ended
)

// reaction is the answer to one time that the condition turned true of an object.
type reaction struct {
	object *object
	stage  stage
	// seen is when the event arrived, which may have been up to lag after the change. due is zero until the object is chosen.
	seen, due time.Time
	lag       time.Duration
	stopTimer func()
}

// lateAt says how late the reaction may be at a time.
func (a *reaction) lateAt(now time.Time) time.Duration { return max(now.Sub(a.due), 0) + a.lag }

// isCalledOff reports whether the object has gone, or its condition has been false, since the reaction began.
func (a *reaction) isCalledOff() bool { return a.object.reaction != a }

func (r *Reactor) onEvent(e hub.Event) {
	if e.New == nil {
		uid := e.Old.(*framework.Object[version]).UID
		r.callOff(r.objects[uid])
		delete(r.objects, uid)
		return
	}
	current := e.New.(*framework.Object[version])
	if e.Old == nil {
		r.objects[current.UID] = &object{}
		r.result.seen++
	}
	o := r.objects[current.UID]
	o.latest = &current.Value
	if o.standing == leftAlone {
		return
	}
	held := o.holds
	o.holds = r.holds(o)
	switch {
	case !o.holds:
		r.callOff(o)
	case !held:
		r.begin(o, e)
	case o.reaction != nil && o.reaction.stage == awaitsChange:
		r.enqueue(o.reaction)
	case o.reaction == nil && e.Net && o.latest.meta.ResourceVersion != o.written:
		r.doubt(fmt.Errorf("its watch lost changes of %s, so when may have turned true again unseen", o))
	}
}

// holds evaluates the condition. It does not hold for an object that lacks a field which it reads, as a new one lacks its status.
func (r *Reactor) holds(o *object) bool {
	if r.spec.Delete && o.latest.meta.DeletionTimestamp != nil {
		return false
	}
	holds, err := r.when.Holds(expr.Pair{New: &o.latest.snapshot})
	switch {
	case err == nil:
	case expr.IsAbsence(err):
		r.result.absence = err
	default:
		r.doubt(fmt.Errorf("when could not be evaluated for %s: %w", o, err))
	}
	return holds
}

func (r *Reactor) begin(o *object, e hub.Event) {
	if r.stopping {
		return
	}
	a := &reaction{object: o, seen: e.At, lag: e.Late}
	o.reaction = a
	r.open[a] = struct{}{}
	if o.standing == undecided && r.options.MayTouch != nil {
		r.enqueue(a)
	} else {
		r.schedule(a)
	}
}

// schedule starts the delay for an object that may be touched, if the object is in the share.
func (r *Reactor) schedule(a *reaction) {
	o := a.object
	if o.standing == undecided && !r.sampler.chooses(&o.latest.meta) {
		r.result.passedOver++
		r.leaveAlone(a)
		return
	}
	o.standing = chosen
	delay, err := r.delayFor(o)
	if err != nil {
		r.doubt(fmt.Errorf("after could not be evaluated for %s: %w", o, err))
		r.end(a)
		return
	}
	a.due = a.seen.Add(max(delay, 0))
	switch {
	case !a.due.After(r.loop.Now()):
		r.enqueue(a)
	case r.stopping:
		r.result.NotDue++
		r.end(a)
	default:
		a.stage = awaitsDelay
		a.stopTimer = r.loop.At(a.due, func() { r.enqueue(a) })
	}
}

func (r *Reactor) delayFor(o *object) (time.Duration, error) {
	if r.after == nil {
		return r.delay, nil
	}
	return r.after.Duration(expr.Pair{New: &o.latest.snapshot})
}

func (r *Reactor) leaveAlone(a *reaction) {
	a.object.standing = leftAlone
	r.end(a)
}

func (r *Reactor) enqueue(a *reaction) {
	a.stage = awaitsTurn
	r.ready = append(r.ready, a)
	r.dispatch()
}

// dispatch starts the requests of the reactions that are ready, as far as there is room.
func (r *Reactor) dispatch() {
	for len(r.ready) > 0 && r.inFlight < maxInFlight {
		a := r.ready[0]
		r.ready[0], r.ready = nil, r.ready[1:]
		if a.stage == ended {
			continue
		}
		a.stage = awaitsReply
		r.inFlight++
		request := r.write
		if a.object.standing == undecided {
			request = r.askPermission
		}
		target := a.object.latest
		r.env.Go(func(ctx context.Context) {
			onReply := request(ctx, a, target)
			if ctx.Err() != nil {
				return
			}
			r.loop.Do(func() {
				r.inFlight--
				onReply()
				r.dispatch()
			})
		})
	}
}

// askPermission runs beside the loop, and returns what to do on it.
func (r *Reactor) askPermission(ctx context.Context, a *reaction, target *version) (onReply func()) {
	mayTouch, err := r.options.MayTouch(ctx, &target.meta)
	return func() {
		switch {
		case a.isCalledOff():
			r.noteCalledOff(a)
			r.end(a)
		case err != nil:
			r.doubt(fmt.Errorf("it cannot tell whose %s is: %w", a.object, err))
			r.end(a)
		case !mayTouch:
			r.result.foreign++
			r.leaveAlone(a)
		default:
			r.schedule(a)
		}
	}
}

// write runs beside the loop, and returns what to do on it.
func (r *Reactor) write(ctx context.Context, a *reaction, target *version) (onReply func()) {
	late := a.lateAt(r.env.Now())
	reply := r.send(ctx, target, late)
	latency := a.lateAt(r.env.Now())
	return func() {
		switch {
		case reply.outdated && a.isCalledOff():
			r.noteCalledOff(a)
		case reply.outdated && a.object.latest == target:
			a.stage = awaitsChange
			return
		case reply.outdated:
			r.enqueue(a)
			return
		case reply.err != nil:
			r.result.Failed++
			r.result.failure = cmp.Or(r.result.failure, r.report(fmt.Errorf("%s %s: %w", r.spec.Kind, a.object, reply.err)))
		default:
			r.result.Acted++
			if reply.version == target.meta.ResourceVersion {
				r.result.Unchanged++
			}
			r.result.lateness.Add(late)
			r.result.latency.Add(latency)
			a.object.written = reply.version
		}
		r.end(a)
	}
}

// callOff ends an object's reaction. One whose request is under way ends with the reply, as the write may be what changed the object.
func (r *Reactor) callOff(o *object) {
	a := o.reaction
	o.reaction = nil
	if a != nil && a.stage != awaitsReply {
		r.noteCalledOff(a)
		r.end(a)
	}
}

// noteCalledOff also counts the time for which a reaction was overdue, so that falling behind cannot hide as being called off.
func (r *Reactor) noteCalledOff(a *reaction) {
	r.result.CalledOff++
	overdue := r.loop.Now().Sub(a.due) + a.lag
	if !a.due.IsZero() && overdue > 0 {
		r.result.lateness.Add(overdue)
	}
}

func (r *Reactor) end(a *reaction) {
	if a.stopTimer != nil {
		a.stopTimer()
	}
	if !a.isCalledOff() {
		a.object.reaction = nil
	}
	if a.object.standing == chosen {
		r.lastEnded = r.loop.Now()
	}
	a.stage = ended
	delete(r.open, a)
}

// dropNotDue leaves only the reactions that are due, and lets no more begin.
func (r *Reactor) dropNotDue() {
	r.stopping = true
	for a := range r.open {
		if a.stage == awaitsDelay {
			r.result.NotDue++
			r.end(a)
		}
	}
}

func (r *Reactor) doubt(err error) {
	if r.result.doubt == nil {
		r.result.doubt = r.report(err)
	}
}

// report redacts an error, and passes it on if it is the first.
func (r *Reactor) report(err error) error {
	err = r.env.Redactor().Error(err)
	if !r.troubled && r.options.Trouble != nil {
		r.options.Trouble(err)
	}
	r.troubled = true
	return err
}
