package endpoints

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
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
func (m *Measurement) Status(ctx context.Context) (status Status, err error) {
	if m.loop == nil {
		return status, errNotStarted
	}
	m.each(func(c *comparison) { _ = c.catchUp(ctx, m.env, m.loop, framework.State) }) // noted in c.stale
	m.loop.Do(func() { status = m.status() })
	return status, nil
}

// WaitUntilConsistent returns at the event that makes the status consistent, or with the last status when ctx ends.
func (m *Measurement) WaitUntilConsistent(ctx context.Context) (status Status, err error) {
	for {
		current, err := m.Status(ctx)
		if err != nil || current.Consistent() {
			return current, err
		}
		if ctx.Err() == nil || status.Compared == 0 {
			status = current
		}
		if len(current.Unknown) > 0 && current.Compared > 0 && len(current.Differences) == 0 {
			// No event marks a refused catch-up's end.
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		} else if m.loop.Wait(ctx, m.looksConsistent) != nil {
			m.loop.Do(func() { status.Differences = m.status().Differences })
		}
		if ctx.Err() != nil {
			return status, ctx.Err()
		}
	}
}

func (m *Measurement) looksConsistent() bool {
	if m.across == nil {
		return m.within.compared > 0 && len(m.within.open) == 0
	}
	compared := 0
	for _, t := range m.across.tenants {
		if compared += t.compared; len(t.open) > 0 {
			return false
		}
	}
	return compared > 0
}

func (m *Measurement) status() (s Status) {
	now := m.env.Now()
	for _, c := range m.comparisons() {
		if s.Compared += c.compared; c.stale != nil && len(c.streams) > 0 {
			s.Unknown = append(s.Unknown, c.whyUnknown())
		}
		for _, d := range c.open {
			s.Differences = append(s.Differences, newSpell(d, change{moment: moment{now, now}}, false).violation())
		}
	}
	slices.SortFunc(s.Differences, func(a, b reports.Violation) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Detail, b.Detail))
	})
	return s
}
