// Package scope ties event loops and background work to a lifetime: that of a cluster's environment, or of one measurement.
package scope

import (
	"context"
	"slices"
	"sync"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// Scope owns the loops and the background work that were started through it, or through one of its children.
type Scope struct {
	hub    *hub.Hub
	facts  *Facts
	parent *Scope
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	closed  bool
	workers sync.WaitGroup
	// Only a child keeps its loops and its panic. The root's loops end with the hub.
	loops []*hub.Loop
	panic *hub.PanicError
}

// NewRoot returns the scope of a cluster. It owns the hub.
func NewRoot(h *hub.Hub) *Scope {
	s := &Scope{hub: h, facts: &Facts{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// NewChild returns the scope of one measurement. A panic in it ends its loops, and not the process.
func (s *Scope) NewChild() *Scope {
	child := &Scope{hub: s.hub, facts: s.facts, parent: s}
	child.ctx, child.cancel = context.WithCancel(s.ctx)
	return child
}

// Hub returns the cluster's hub.
func (s *Scope) Hub() *hub.Hub { return s.hub }

// Facts returns what the run has learnt about the cluster.
func (s *Scope) Facts() *Facts { return s.facts }

// NewLoop returns a loop that ends with the scope.
func (s *Scope) NewLoop() *hub.Loop {
	loop := s.hub.NewLoop()
	for owner := s; owner.parent != nil; owner = owner.parent {
		owner.keep(loop)
	}
	return loop
}

func (s *Scope) keep(loop *hub.Loop) {
	s.mu.Lock()
	defer s.mu.Unlock()
	endedWell := func(l *hub.Loop) bool { return l.Err() != nil && l.Panic() == nil }
	s.loops = append(slices.DeleteFunc(s.loops, endedWell), loop)
	if s.closed {
		loop.Close()
	}
}

// Go runs work in the background, unless the scope is closed. Close cancels its context and waits for it.
func (s *Scope) Go(work func(ctx context.Context)) {
	if !s.addWorker() {
		return
	}
	go func() {
		defer s.workerDone()
		if s.parent != nil {
			defer s.recoverWorker()
		}
		work(s.ctx)
	}()
}

// addWorker counts a worker in this scope and in all above it, or in none if one of them is closed.
func (s *Scope) addWorker() (added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	if s.parent != nil && !s.parent.addWorker() {
		return false
	}
	s.workers.Add(1)
	return true
}

func (s *Scope) workerDone() {
	for owner := s; owner != nil; owner = owner.parent {
		owner.workers.Done()
	}
}

func (s *Scope) recoverWorker() {
	value := recover()
	if value == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.panic = hub.NewPanic(value)
	for _, loop := range s.loops {
		loop.Break(s.panic)
	}
}

// Panic returns the first panic in a child's handlers or background work, or nil.
func (s *Scope) Panic() *hub.PanicError {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.panic != nil {
		return s.panic
	}
	for _, loop := range s.loops {
		if p := loop.Panic(); p != nil {
			return p
		}
	}
	return nil
}

// Close ends the loops and the background work, and waits for the work. It may be repeated.
func (s *Scope) Close() {
	s.mu.Lock()
	s.closed = true
	loops := slices.Clone(s.loops)
	s.mu.Unlock()

	s.cancel()
	for _, loop := range loops {
		loop.Close()
	}
	if s.parent == nil {
		s.hub.Close()
	}
	s.workers.Wait()
}
