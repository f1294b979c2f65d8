package hub

import (
	"fmt"
	"runtime/debug"
	"slices"
)

// PanicError is a measurement's own panic. It ends the measurement, and not the run.
type PanicError struct {
	Value any
	Stack string
}

func (p *PanicError) Error() string { return fmt.Sprintf("panic: %v", p.Value) }

// NewPanic must be called by the deferred function that recovered value, as that still has the stack.
func NewPanic(value any) *PanicError { return &PanicError{value, string(debug.Stack())} }

// Recover, when deferred, turns a panic into the end of the loop.
func (l *Loop) Recover() {
	if value := recover(); value != nil {
		l.Break(NewPanic(value))
	}
}

// Break closes the loop, and makes p the error of every wait on it.
func (l *Loop) Break(p *PanicError) {
	l.broken.CompareAndSwap(nil, p)
	l.Close()
}

// Panic returns what broke the loop, or nil.
func (l *Loop) Panic() *PanicError { return l.broken.Load() }

// Err says why the loop has ended, and is nil until then.
func (l *Loop) Err() error {
	if p := l.Panic(); p != nil {
		return p
	}
	if l.isClosed() {
		return errClosed
	}
	return nil
}

func (s *Stream) breakLoops(p *PanicError) {
	s.mu.Lock()
	subs := slices.Clone(s.subs)
	s.mu.Unlock()
	for _, sub := range subs {
		sub.loop.Break(p)
	}
}
