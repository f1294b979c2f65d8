package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/plimsoll/plimsoll/framework/processes"
)

// processFault is the part of a fault on a process that cannot be saved. The process ends with the program that started it.
type processFault struct {
	process  *processes.Process
	replicas []int

	// killing is held by a kill that has waited for its write, so that an undo comes wholly before it or after it.
	killing  sync.Mutex
	isUndone bool

	mu           sync.Mutex
	disturbances []*processes.Disturbance
	undos        []undoFunc
}

var errNotPlannedHere = errors.New("a fault on a process can be applied only by the program that planned it")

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

func (s Spec) validateKill() error {
	switch {
	case s.After == nil:
		return nil
	case s.AfterWrites != 0:
		return errors.New("give after or afterWrites, not both")
	}
	if err := s.After.validate(); err != nil {
		return fmt.Errorf("after: %w", err)
	}
	if s.After.isRead() {
		return fmt.Errorf("after is for writes, and a %s is none", s.After.Verb)
	}
	return nil
}

func (a *action) planReplicas(ctx context.Context) ([]Target, error) {
	process, err := a.processes.Process(a.Spec.Process)
	if err != nil {
		return nil, err
	}
	if err := a.checkServed(ctx); err != nil {
		return nil, err
	}
	replicas, err := a.Spec.chooseReplicas(ctx, process)
	if err != nil {
		return nil, err
	}
	a.onProcess = &processFault{process: process, replicas: replicas}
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
		return errNotPlannedHere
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

func (a *action) killProcess(context.Context) error {
	p := a.onProcess
	if p == nil || !a.Spec.Waits() {
		return p.applyToAll((*processes.Process).Kill)
	}
	traffic := a.traffic()
	traffic.Taken = func(write processes.Request) {
		p.killing.Lock()
		defer p.killing.Unlock()
		if !p.isUndone && p.applyTo(write.Replica, (*processes.Process).Kill) == nil { // or else Missed reports that the kill never came
			a.noteHit()
		}
	}
	p.disturb(traffic)
	return nil
}

func (p *processFault) disturb(traffic processes.Traffic) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.disturbances = append(p.disturbances, p.process.Disturb(traffic))
}

// disturbed works on a nil fault too.
func (p *processFault) disturbed() []*processes.Disturbance {
	if p == nil {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.disturbances
}

func (a *action) restoreProcess(ctx context.Context) error {
	p := a.onProcess
	if p == nil {
		return nil
	}
	for _, disturbance := range p.disturbed() {
		disturbance.Undo()
	}
	p.killing.Lock()
	p.isUndone = true
	p.killing.Unlock()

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

// Request returns the first request of the process that the fault has hit, and the replica that sent it.
func (f *Fault) Request() (request processes.Request, replica Target, isHit bool) {
	for _, disturbance := range f.onProcess.disturbed() {
		request, isHit = disturbance.Hit()
		if isHit {
			return request, f.Spec.replicaTarget(request.Replica), true
		}
	}
	return processes.Request{}, Target{}, false
}

func (s Spec) replicaTarget(index int) Target {
	return Target{Name: fmt.Sprintf("%s-%d", s.Process, index)}
}
