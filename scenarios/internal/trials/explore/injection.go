package explore

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/points"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/state"
)

// target is what a trial injects.
type target struct {
	points.Case
	// conflict makes a failed write a conflict, in place of a 500.
	conflict bool
}

// targetsOf returns the trials that a case needs. Controllers tend to handle a conflict apart from other errors.
func targetsOf(c points.Case) []target {
	if c.Fault == points.FailedWrite && c.Point.Conditional {
		return []target{{Case: c}, {Case: c, conflict: true}}
	}
	return []target{{Case: c}}
}

func (t target) String() string {
	if t.conflict {
		return t.Case.String() + ", with a conflict"
	}
	return t.Case.String()
}

// phase is how far a fault has come.
type phase int

const (
	// early is before the stage of the fault's point, and armed is in that stage, before the write.
	early phase = iota
	armed
	// holding and restarting last from the write until the watch is released, or the process is ready again.
	holding
	restarting
	over
)

// injection is the one fault of a trial. It is safe for concurrent use.
type injection struct {
	target
	// restarted is closed once a crashed process is ready again, or has failed to be.
	restarted  chan struct{}
	restarting sync.WaitGroup
	// alive ends with the trial.
	alive context.Context
	end   context.CancelFunc

	mu          sync.Mutex
	disturbance *processes.Disturbance
	// struck and ended are zero until then.
	struck, ended time.Time
	err           error
}

func newInjection(t target) *injection {
	i := &injection{target: t, restarted: make(chan struct{})}
	i.alive, i.end = context.WithCancel(context.Background())
	return i
}

// close comes after the trial.
func (i *injection) close() {
	i.end()
	i.restarting.Wait()
}

// arm aims at the point's write. It comes at the start of the point's stage.
func (i *injection) arm(process *processes.Process, base *baseline) {
	traffic := processes.Traffic{
		Name: string(i.Fault), Nth: i.Point.Nth, OnlyChanges: true,
		Match: func(r processes.Request) bool {
			hasKey := r.DoesWork() && base.keyOf(r) == i.Point.Key
			return hasKey && (i.Point.Mark == nil || i.Point.Mark.IsOn(state.ContentOf(r.Body())))
		},
	}
	switch {
	case i.Fault == points.Crash:
		traffic.Taken = func(r processes.Request) { i.crash(process, r.Replica) }
	case i.Fault == points.LostReply:
		traffic.LoseReply = true
	case i.Fault.HoldsWatch():
		traffic.WatchDelay = processes.Forever
	case i.conflict:
		traffic.FailRate, traffic.Code, traffic.Before = 1, http.StatusConflict, process.Overtake
	default:
		traffic.FailRate, traffic.Code = 1, http.StatusInternalServerError
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	i.disturbance = process.Disturb(traffic)
}

func (i *injection) crash(process *processes.Process, replica int) {
	restart, killErr := process.Kill(replica)
	i.restarting.Go(func() {
		defer close(i.restarted)
		err := errors.Join(killErr, process.FreeLeases(i.alive), restart(i.alive))
		i.mu.Lock()
		defer i.mu.Unlock()
		i.ended, i.err = time.Now(), err
	})
}

// progress returns the phase, and when that began if the fault has struck.
func (i *injection) progress() (phase, time.Time) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.disturbance == nil {
		return early, time.Time{}
	}
	select {
	case <-i.disturbance.Reached():
	default:
		return armed, time.Time{}
	}
	if i.struck.IsZero() {
		i.struck = time.Now()
	}
	switch {
	case !i.ended.IsZero():
		return over, i.ended
	case i.Fault == points.Crash:
		return restarting, i.struck
	case i.Fault.HoldsWatch():
		return holding, i.struck
	}
	return over, i.struck
}

func (i *injection) hasStruck() bool {
	now, _ := i.progress()
	return now > armed
}

// request returns the write that the fault hit. It is for a fault that has struck.
func (i *injection) request() processes.Request {
	i.mu.Lock()
	defer i.mu.Unlock()
	hit, _ := i.disturbance.Hit()
	return hit
}

// release ends the hold of a watch.
func (i *injection) release() {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !i.ended.IsZero() {
		return
	}
	i.ended = time.Now()
	if i.Fault == points.MissedEvents {
		i.disturbance.Expire()
	} else {
		i.disturbance.Undo()
	}
}

// awaitRestart returns at once unless the process has been crashed. The error says why it did not come back.
func (i *injection) awaitRestart(ctx context.Context) error {
	if i.Fault != points.Crash || !i.hasStruck() {
		return nil
	}
	select {
	case <-i.restarted:
		return i.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// disarm keeps the fault from striking in teardown, and from holding it up.
func (i *injection) disarm() {
	i.mu.Lock()
	disturbance := i.disturbance
	i.mu.Unlock()
	if disturbance != nil {
		disturbance.Undo()
	}
}

// span returns when the fault struck, and when it ended. It is for a fault that has struck.
func (i *injection) span() (from, to time.Time) {
	now, since := i.progress()
	if now != over {
		return since, time.Now()
	}
	return i.struck, since
}
