package faults

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/processes"
)

// processFault is the part of a fault on a process that cannot be saved.
type processFault struct {
	set      *processes.Set
	process  *processes.Process
	replicas []int
	// struck is closed when the kill that waited for writes has come.
	struck   chan struct{}
	struckAt time.Time
	victim   int
	disarm   func()

	mu    sync.Mutex
	undos []func(context.Context) error
}

func (s Spec) validateProcess() error {
	switch _, err := processes.ParseName(s.Lease); {
	case s.Process == "":
		return fmt.Errorf("%s needs a process", s.Type)
	case s.Replica != nil && s.Lease != "":
		return errors.New("give replica or lease, not both")
	case s.Replica != nil && *s.Replica < 0:
		return errors.New("replica must not be negative")
	case s.Lease != "" && err != nil:
		return fmt.Errorf("lease %w", err)
	}
	return nil
}

func (s Spec) validateTraffic() error {
	switch {
	case !(s.FailRate >= 0 && s.FailRate <= 1): // also refuses NaN
		return fmt.Errorf("failRate is %v, but must be above 0 and at most 1", s.FailRate)
	case s.Code != 0 && (s.Code < http.StatusBadRequest || s.Code > 599):
		return fmt.Errorf("code is %d, but must be from 400 to 599", s.Code)
	case s.Code != 0 && s.FailRate == 0:
		return errors.New("code needs a failRate")
	case s.Delay == 0 && s.FailRate == 0 && !s.CutWatches && s.WatchDelay == 0:
		return errors.New("apiTraffic needs a delay, failRate, cutWatches or watchDelay")
	}
	return nil
}

func (a *action) planReplicas(ctx context.Context) (targets []Target, err error) {
	on := a.onProcess
	if on.process, err = on.set.Process(a.Spec.Process); err != nil {
		return nil, err
	}
	switch count := on.process.Replicas(); {
	case a.Spec.Lease != "":
		holder, err := on.process.Holder(ctx, a.Spec.Lease)
		if err != nil {
			return nil, err
		}
		on.replicas = []int{holder}
	case a.Spec.Replica == nil:
		for replica := range count {
			on.replicas = append(on.replicas, replica)
		}
	case *a.Spec.Replica >= count:
		return nil, fmt.Errorf("replica is %d, but process %s has %d, counted from 0", *a.Spec.Replica, a.Spec.Process, count)
	default:
		on.replicas = []int{*a.Spec.Replica}
	}
	for _, replica := range on.replicas {
		targets = append(targets, a.Spec.replica(replica))
	}
	return targets, nil
}

func (on *processFault) note(undo func(context.Context) error, err error) error {
	on.mu.Lock()
	defer on.mu.Unlock()
	on.undos = append(on.undos, undo)
	return err
}

func (on *processFault) strikeAll(strike func(*processes.Process, int) (func(context.Context) error, error)) error {
	if on == nil {
		return errNoProcess
	}
	var problems []error
	for _, replica := range on.replicas {
		problems = append(problems, on.note(strike(on.process, replica)))
	}
	return errors.Join(problems...)
}

var errNoProcess = errors.New("a fault on a process can be applied only by the program that planned it")

func (a *action) pauseProcess(context.Context) error {
	return a.onProcess.strikeAll((*processes.Process).Pause)
}

func (a *action) killProcess(context.Context) (err error) {
	on := a.onProcess
	if on == nil || a.Spec.AfterWrites == 0 {
		return on.strikeAll((*processes.Process).Kill)
	}
	on.disarm, err = on.process.AfterWrites(a.Spec.AfterWrites, on.replicas, func(replica int) {
		if on.note(on.process.Kill(replica)) == nil {
			on.struckAt, on.victim = time.Now(), replica
			close(on.struck)
		}
	})
	return err
}

func (a *action) disturbTraffic(context.Context) error {
	s := a.Spec
	return a.onProcess.strikeAll(func(p *processes.Process, replica int) (func(context.Context) error, error) {
		undo := p.Disturb(processes.Traffic{
			Replica: replica, Delay: s.Delay, FailRate: s.FailRate, Code: s.Code, CutWatches: s.CutWatches, WatchDelay: s.WatchDelay,
		})
		return func(context.Context) error { undo(); return nil }, nil
	})
}

func (a *action) restoreProcess(ctx context.Context) error {
	on := a.onProcess
	if on == nil {
		return nil
	}
	if on.disarm != nil {
		on.disarm()
	}
	on.mu.Lock()
	undos := on.undos
	on.undos = nil
	on.mu.Unlock()
	problems := make([]error, len(undos))
	var undoing sync.WaitGroup // side by side, as each waits until its replica is ready
	for i, undo := range undos {
		undoing.Go(func() { problems[i] = undo(ctx) })
	}
	undoing.Wait()
	return errors.Join(problems...)
}

// Strike says when a fault with AfterWrites acted, and on which of its targets, once it has.
func (f *Fault) Strike() (at time.Time, on Target, struck bool) {
	if f.onProcess == nil {
		return at, on, false
	}
	select {
	case <-f.onProcess.struck:
		return f.onProcess.struckAt, f.Spec.replica(f.onProcess.victim), true
	default:
		return at, on, false
	}
}

// Missed returns an error if the writes that a fault waited for have not come, so that it has tested nothing.
func (f *Fault) Missed() error {
	if _, _, struck := f.Strike(); struck || f.Spec.AfterWrites == 0 {
		return nil
	}
	return fmt.Errorf("%s never happened: afterWrites is %d, and the process made fewer", f, f.Spec.AfterWrites)
}

func (s Spec) replica(index int) Target { return Target{Name: fmt.Sprintf("%s-%d", s.Process, index)} }
