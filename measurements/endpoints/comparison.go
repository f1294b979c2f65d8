package endpoints

import (
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
)

// comparison is one source against one copy: a cluster's pods against its endpoints, or a tenant against the host.
type comparison struct {
	ledger
	// tenant is empty within a cluster.
	tenant  string
	left    bool
	streams []*fold.Source
	// compared counts Services, or a tenant's Endpoints.
	compared, everCompared int
}

func (m *consistency) newComparison(tenant string) *comparison {
	c := &comparison{tenant: tenant}
	c.grace, c.lags = m.config.Grace, &m.lags
	c.coverage = func() fold.Coverage { return m.sources.Coverage(c.streams...) }
	m.comparisons = append(m.comparisons, c)
	return c
}

func (c *comparison) whyUnknown() string {
	if c.tenant == "" {
		return fmt.Sprintf("the view may be stale: %v", c.coverage().Stale())
	}
	return fmt.Sprintf("tenant %s is unknown: %v", c.tenant, c.coverage().Stale())
}

// findings is what one or more comparisons come to.
type findings struct {
	tally
	streams                             []*fold.Source
	compared, everCompared, differences int
	// unknown counts the comparisons that have not caught up, as when live values are read.
	unknown int
	// overdue are the source's changes that are overdue in the copy, by direction. All are also under sideways.
	overdue [directions][]fold.Moment
	// unhealed is the age of the oldest violation that goes on.
	unhealed time.Duration
}

// include adds a comparison, whose violations so far it counts as if they ended now.
func (f *findings) include(c *comparison, now time.Time) {
	seen := c.coverage()
	until := seen.Proven()
	if seen.Stale() != nil {
		until = now
		f.unknown++
	}
	spells := slices.Clone(c.spells)
	for _, d := range c.open {
		if until.Sub(d.since.NotBefore()) <= c.grace {
			continue
		}
		spells = append(spells, newSpell(d, changeAt(now), false))
		f.unhealed = max(f.unhealed, seen.Proven().Sub(d.since.At))
		for _, s := range d.steps {
			if s.origin != fromSource {
				continue
			}
			if f.overdue[sideways] = append(f.overdue[sideways], s.Moment); s.direction != sideways {
				f.overdue[s.direction] = append(f.overdue[s.direction], s.Moment)
			}
		}
	}
	f.add(c.folded)
	f.add(c.count(spells, seen.Proven(), now))
	f.streams = append(f.streams, c.streams...)
	f.compared, f.everCompared, f.differences = f.compared+c.compared, f.everCompared+c.everCompared, f.differences+len(c.open)
}
