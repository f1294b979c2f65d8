// Package claims holds what a scenario asks for, and the evidence that one run has for it.
//
// The plan lists the claims. A run starts with all of them unmet, and passes only if evidence has met each one.
package claims

import (
	"slices"
	"sync"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// Claim is one entry of a plan's list. A plan may be run many times, so the claim itself never changes.
type Claim struct {
	Kind reports.ClaimKind
	At   userfile.Position
	What string
	// OwnLimits are for a load. They are the metrics of that load on which the scenario has an expectation,
	// in a measurement that runs during the load's step.
	OwnLimits []string
}

// HasOwnLimit reports whether the scenario itself judges that metric of the load.
func (c *Claim) HasOwnLimit(metric string) bool {
	return c != nil && slices.Contains(c.OwnLimits, metric)
}

// List is a plan's claims, in the order of the file.
type List []*Claim

// Add lists a new claim, and returns it.
func (l *List) Add(kind reports.ClaimKind, at userfile.Position, what string) *Claim {
	claim := &Claim{Kind: kind, At: at, What: what}
	*l = append(*l, claim)
	return claim
}

// Evidence is what one run has shown of the claims. It is safe for concurrent use, and its zero value is ready.
// A nil Evidence or a nil claim records nothing.
type Evidence struct {
	mu     sync.Mutex
	states map[*Claim]state
}

type state struct {
	standing standing
	reason   string
	// allowSkip is the method whose skip has left the claim unmet.
	allowSkip string
}

// standing only ever rises, so that no evidence for a claim outweighs evidence against it.
type standing int

const (
	open standing = iota
	met
	waived
	missed
)

// Meet records that the claim was met. It has no effect on a claim that was missed.
func (e *Evidence) Meet(claim *Claim) { e.record(claim, state{standing: met}) }

// Miss records why the claim is unmet. The first reason stands.
func (e *Evidence) Miss(claim *Claim, reason string) {
	e.record(claim, state{standing: missed, reason: reason})
}

// Skip is Miss for a limit that went unjudged because that method, or a part of it, was skipped.
func (e *Evidence) Skip(claim *Claim, method, reason string) {
	e.record(claim, state{standing: missed, reason: reason, allowSkip: method})
}

// Waive is Miss for a claim that the user allows to go unmet.
func (e *Evidence) Waive(claim *Claim, reason string) {
	e.record(claim, state{standing: waived, reason: reason})
}

func (e *Evidence) record(claim *Claim, next state) {
	if e == nil || claim == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.states == nil {
		e.states = map[*Claim]state{}
	}
	if next.standing > e.states[claim].standing {
		e.states[claim] = next
	}
}

// AnyMissed reports whether there is evidence against a claim.
func (e *Evidence) AnyMissed() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.states {
		if s.standing == missed {
			return true
		}
	}
	return false
}

// Report returns the claims as they stand.
func (e *Evidence) Report(list List) []reports.Claim {
	e.mu.Lock()
	defer e.mu.Unlock()
	var all []reports.Claim
	for _, claim := range list {
		s := e.states[claim]
		if s.standing == open {
			s.reason = "the run has no evidence of it"
		}
		all = append(all, reports.Claim{
			Kind:      claim.Kind,
			At:        claim.At.String(),
			What:      claim.What,
			Met:       s.standing == met,
			Waived:    s.standing == waived,
			Reason:    s.reason,
			AllowSkip: s.allowSkip,
		})
	}
	return all
}
