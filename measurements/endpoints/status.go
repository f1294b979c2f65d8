package endpoints

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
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
	const shown = 10
	if s.Consistent() {
		return fmt.Sprintf("consistent (%d compared)", s.Compared)
	}
	lines := slices.Clone(s.Unknown)
	for _, d := range s.Differences {
		lines = append(lines, fmt.Sprintf("%s %s (%s)", d.Kind, d.Object, d.Detail))
	}
	if len(lines) > shown {
		lines = append(lines[:shown], fmt.Sprintf("and %d more", len(lines)-shown))
	}
	return cmp.Or(strings.Join(lines, "\n"), "nothing was compared")
}

// Status catches up and returns how things stand. Unlike Gather it does not wait for differences to settle.
func (m *Measurement) Status(ctx context.Context) (Status, error) {
	return m.statusAfter(ctx, caughtUp())
}

func (m *Measurement) statusAfter(ctx context.Context, wait fold.Wait) (status Status, err error) {
	read := false
	wait.Write = func(*fold.Sheet) { status, read = m.fold.status(), true }
	if err := fold.Act(ctx, m, func() (fold.Wait, error) { return wait, nil }); !read {
		return status, err
	}
	return status, nil // a stale view is among its unknowns
}

// Peek is [Measurement.Status] without the catch-up. It sends no request, so it may be behind.
func (m *Measurement) Peek() (status Status) {
	_ = fold.Peek(m, func() { status = m.fold.status() }) // before Start nothing was compared
	return status
}

// WaitUntilConsistent returns at the event that makes the status consistent, or with the last status when ctx ends.
func (m *Measurement) WaitUntilConsistent(ctx context.Context) (status Status, err error) {
	for status, err = m.Status(ctx); err == nil && !status.Consistent(); {
		wait, unknown := fold.Wait{Done: m.fold.looksConsistent, Timeout: time.Hour}, status.Unknown
		if len(unknown) > 0 {
			// No event marks a refused catch-up's end.
			wait = fold.Wait{Done: func() bool { return false }, Timeout: time.Second}
		}
		if status, err = m.statusAfter(ctx, wait); ctx.Err() != nil {
			status.Unknown, err = unknown, ctx.Err()
		}
	}
	return status, err
}

func (m *consistency) looksConsistent() bool {
	compared := 0
	for _, c := range m.comparisons {
		if compared += c.compared; len(c.open) > 0 {
			return false
		}
	}
	return compared > 0
}

func (m *consistency) status() (s Status) {
	for _, c := range m.comparisons {
		if s.Compared += c.compared; !c.left && c.coverage().Stale() != nil {
			s.Unknown = append(s.Unknown, c.whyUnknown())
		}
		for _, d := range c.open {
			s.Differences = append(s.Differences, newSpell(d, changeAt(m.sources.Now()), false).violation())
		}
	}
	slices.SortFunc(s.Differences, func(a, b reports.Violation) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Detail, b.Detail))
	})
	return s
}
