package framework

import (
	"context"
	"slices"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// Scope returns the environment for one measurement. It shares e's watches and peers. Its Close ends only the loops
// and the background work that were started through it, and a panic in those goes to its Panic, not to the process.
func (e *Env) Scope() *Env {
	scope := &Env{config: e.config, options: e.options, hub: e.hub, peers: e.peers, parent: e}
	scope.ctx, scope.cancel = context.WithCancel(e.ctx)
	return scope
}

// Panic returns the first panic in a scope's handlers or background work, or nil.
func (e *Env) Panic() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.panic != nil {
		return e.panic
	}
	for _, loop := range e.loops {
		if p := loop.Panic(); p != nil {
			return p
		}
	}
	return nil
}

func (e *Env) adopt(loop *hub.Loop) {
	if e.parent == nil {
		return
	}
	e.parent.adopt(loop)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.loops = slices.DeleteFunc(e.loops, func(l *hub.Loop) bool { return l.Err() != nil && l.Panic() == nil })
	if e.loops = append(e.loops, loop); e.closed {
		loop.Close()
	}
}

func (e *Env) closeLoops() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, loop := range e.loops {
		loop.Close()
	}
}

func (e *Env) recoverWork() {
	value := recover()
	if value == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.panic = hub.NewPanic(value)
	for _, loop := range e.loops {
		loop.Break(e.panic)
	}
}
