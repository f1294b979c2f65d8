package source

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

var (
	// ErrLateChanges means that the fold was read too early. A second read may do.
	ErrLateChanges  = errors.New("changes from before the gather were seen only after it")
	errStoppedEarly = errors.New("a watch ended before its history was proved")
)

// Audit checks that a fold had seen a source's whole history when the fold was read.
//
// A catch-up shows only that the fold has the objects as they are now. An object may have come and gone in a stall.
// The history is whole if the watch goes on past the mark of the catch-up, with no older event and no new gap.
type Audit struct {
	source *Source
	mark   hub.Mark
	// gapsAtRead is how many gaps the source had when the fold was read.
	gapsAtRead int
	// pastMark is set by the first event that is newer than the mark. missed says that something came before that event.
	pastMark, missed bool
}

// CanAudit reports whether the source is open, and its last catch-up was good.
func (s *Source) CanAudit() bool { return !s.stopped && s.lastCatchUp.Err == nil }

// BeginAudit is called at the moment at which the fold is read.
func (s *Source) BeginAudit() *Audit {
	a := &Audit{source: s, mark: s.lastCatchUp.Mark, gapsAtRead: len(s.gaps())}
	s.audits = append(s.audits, a)
	return a
}

// End stops the audit from following the source's events.
func (a *Audit) End() {
	a.source.audits = slices.DeleteFunc(a.source.audits, func(other *Audit) bool { return other == a })
}

// Source returns the audited source.
func (a *Audit) Source() *Source { return a.source }

// Mark returns how far the source had caught up when the fold was read.
func (a *Audit) Mark() hub.Mark { return a.mark }

// sawEvent takes an event's resource version, which is 0 if it is unknown.
func (a *Audit) sawEvent(version uint64) {
	if a.pastMark {
		return
	}
	a.pastMark = a.mark.Version != 0 && version > a.mark.Version
	if !a.pastMark || a.hasNewGap() {
		a.missed = true
	}
}

func (a *Audit) hasNewGap() bool { return len(a.source.gaps()) > a.gapsAtRead }

// Failure returns what the events so far say against the history, or nil.
func (a *Audit) Failure() error {
	switch {
	case a.missed:
		return ErrLateChanges
	case a.pastMark:
		return nil
	case a.hasNewGap():
		return ErrLateChanges
	case a.source.stopped:
		return errStoppedEarly
	default:
		return nil
	}
}

// Prove waits until the source has passed the mark. It returns nil if the read missed nothing but the known gaps.
func (a *Audit) Prove(ctx context.Context) error {
	err := a.source.feed.prove(ctx, a.mark)
	a.source.set.loop.Do(func() { err = cmp.Or(a.Failure(), err) })
	return err
}
