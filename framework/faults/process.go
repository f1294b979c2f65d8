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

// processFault is the part of a fault on a process that cannot be saved. The process ends with the program that started it.
type processFault struct {
	process  *processes.Process
	replicas []int

	// disarm cancels a kill that waits for writes. killed is closed once that kill has come.
	disarm        func()
	killed        chan struct{}
	killedAt      time.Time
	killedReplica int

	mu    sync.Mutex
	undos []undoFunc
}

// undoFunc reverses a fault on one replica.
type undoFunc = func(context.Context) error

func (s Spec) validateProcess() error {
	_, err := processes.ParseName(s.Lease)
	switch {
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
	case !isShare(s.FailRate):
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

func (a *action) planReplicas(ctx context.Context) ([]Target, error) {
	process, err := a.processes.Process(a.Spec.Process)
	if err != nil {
		return nil, err
	}
	replicas, err := a.Spec.chooseReplicas(ctx, process)
	if err != nil {
		return nil, err
	}
	a.onProcess = &processFault{process: process, replicas: replicas, killed: make(chan struct{})}
	var targets []Target
	for _, replica := range replicas {
		targets = append(targets, a.Spec.replicaTarget(replica))
	}
	return targets, nil
}

func (s Spec) chooseReplicas(ctx context.Context, process *processes.Process) ([]int, error) {
	count := process.Replicas()
	switch {
	case s.Lease != "":
		holder, err := process.Holder(ctx, s.Lease)
		return []int{holder}, err
	case s.Replica == nil:
		all := make([]int, count)
		for i := range all {
			all[i] = i
		}
		return all, nil
	case *s.Replica >= count:
		return nil, fmt.Errorf("replica is %d, but process %s has %d, counted from 0", *s.Replica, s.Process, count)
	}
	return []int{*s.Replica}, nil
}

// replicaFault acts on one replica. It returns an undo even with an error.
type replicaFault func(process *processes.Process, replica int) (undoFunc, error)

// applyTo acts on one replica, and keeps the undo.
func (p *processFault) applyTo(replica int, fault replicaFault) error {
	undo, err := fault(p.process, replica)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.undos = append(p.undos, undo)
	return err
}

func (p *processFault) applyToAll(fault replicaFault) error {
	if p == nil {
		return errors.New("a fault on a process can be applied only by the program that planned it")
	}
	var problems []error
	for _, replica := range p.replicas {
		problems = append(problems, p.applyTo(replica, fault))
	}
	return errors.Join(problems...)
}

func (a *action) pauseProcess(context.Context) error {
	return a.onProcess.applyToAll((*processes.Process).Pause)
}

func (a *action) killProcess(context.Context) (err error) {
	p := a.onProcess
	if p == nil || a.Spec.AfterWrites == 0 {
		return p.applyToAll((*processes.Process).Kill)
	}
	p.disarm, err = p.process.AfterWrites(a.Spec.AfterWrites, p.replicas, func(replica int) {
		if err := p.applyTo(replica, (*processes.Process).Kill); err != nil {
			return // Missed reports that the kill never came
		}
		p.killedAt, p.killedReplica = time.Now(), replica
		a.noteHit()
		close(p.killed)
	})
	return err
}

func (a *action) disturbTraffic(context.Context) error {
	s := a.Spec
	return a.onProcess.applyToAll(func(process *processes.Process, replica int) (undoFunc, error) {
		stop := process.Disturb(processes.Traffic{
			Replica: replica, Delay: s.Delay, FailRate: s.FailRate, Code: s.Code, CutWatches: s.CutWatches, WatchDelay: s.WatchDelay,
			Hit: a.noteHit,
		})
		return func(context.Context) error {
			stop()
			return nil
		}, nil
	})
}

func (a *action) restoreProcess(ctx context.Context) error {
	p := a.onProcess
	if p == nil {
		return nil
	}
	if p.disarm != nil {
		p.disarm()
	}
	p.mu.Lock()
	undos := p.undos
	p.undos = nil
	p.mu.Unlock()

	// Side by side, as each undo waits until its replica is ready.
	problems := make([]error, len(undos))
	var undoing sync.WaitGroup
	for i, undo := range undos {
		undoing.Go(func() { problems[i] = undo(ctx) })
	}
	undoing.Wait()
	return errors.Join(problems...)
}

// DelayedKill says when a fault with AfterWrites killed a replica, and which replica, once the kill has come.
func (f *Fault) DelayedKill() (at time.Time, replica Target, happened bool) {
	if f.onProcess == nil {
		return time.Time{}, Target{}, false
	}
	select {
	case <-f.onProcess.killed:
		return f.onProcess.killedAt, f.Spec.replicaTarget(f.onProcess.killedReplica), true
	default:
		return time.Time{}, Target{}, false
	}
}

func (s Spec) replicaTarget(index int) Target {
	return Target{Name: fmt.Sprintf("%s-%d", s.Process, index)}
}
