package endpoints

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/wording"
	"github.com/plimsoll/plimsoll/reports"
)

// Status is how things stand at one moment, with no regard to the grace or the past.
type Status struct {
	// Compared counts the Services, or the tenants' Endpoints objects.
	Compared int
	// Differences are the present ones, of any age, sorted by object.
	Differences []reports.Violation
	// Unknown says what could not be compared, and why.
	Unknown []string
}

// Consistent reports whether something was compared, all could be read, and nothing differs.
func (s Status) Consistent() bool {
	return s.Compared > 0 && len(s.Differences) == 0 && len(s.Unknown) == 0
}

// String says that all is consistent, or why not, in a dozen lines at most.
func (s Status) String() string {
	if s.Consistent() {
		return fmt.Sprintf("consistent (%d compared)", s.Compared)
	}
	lines := slices.Clone(s.Unknown)
	for _, d := range s.Differences {
		lines = append(lines, fmt.Sprintf("%s %s (%s)", d.Kind, d.Object, d.Detail))
	}
	return cmp.Or(wording.Some(lines, 10, "\n"), "nothing was compared")
}

// Status catches up and returns how things stand. Unlike Gather it does not wait for differences to settle.
func (m *Measurement) Status(ctx context.Context) (Status, error) {
	return m.statusAfter(ctx, caughtUp())
}

func (m *Measurement) statusAfter(ctx context.Context, wait fold.Wait) (Status, error) {
	var status *Status
	wait.Write = func(*fold.Sheet) { status = ptr.To(m.fold.status()) }
	err := fold.Act(ctx, m, func() (fold.Wait, error) { return wait, nil })
	if status == nil {
		return Status{}, err
	}
	return *status, nil // if err is about a stale view, Unknown says so
}

// Peek is [Measurement.Status] without the catch-up. It sends no request, so it may be behind.
func (m *Measurement) Peek() (status Status) {
	_ = fold.Peek(m, func() { status = m.fold.status() }) // before Start nothing was compared
	return status
}

// WaitUntilConsistent returns at the event that makes the status consistent, or with the last status when ctx ends.
func (m *Measurement) WaitUntilConsistent(ctx context.Context) (Status, error) {
	status, err := m.Status(ctx)
	for err == nil && !status.Consistent() {
		unknown := status.Unknown
		wait := fold.Wait{Done: m.fold.looksConsistent, Timeout: time.Hour}
		if len(unknown) > 0 {
			// No event says that a cluster which refused a catch-up would now allow one, so try again in a second.
			wait = fold.Wait{Done: func() bool { return false }, Timeout: time.Second}
		}
		status, err = m.statusAfter(ctx, wait)
		if ctx.Err() != nil {
			status.Unknown = unknown // the last catch-up failed only because ctx ended
			return status, ctx.Err()
		}
	}
	return status, err
}

func (m *consistency) looksConsistent() bool {
	compared := 0
	for _, c := range m.comparisons {
		compared += c.compared
		if len(c.open) > 0 {
			return false
		}
	}
	return compared > 0
}

func (m *consistency) status() (s Status) {
	for _, c := range m.comparisons {
		s.Compared += c.compared
		if !c.left && c.coverage().Stale() != nil {
			s.Unknown = append(s.Unknown, c.whyUnknown())
		}
		for _, d := range c.open {
			s.Differences = append(s.Differences, newEpisode(d, changeAt(m.sources.Now()), false).violation())
		}
	}
	slices.SortFunc(s.Differences, func(a, b reports.Violation) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Detail, b.Detail))
	})
	return s
}
