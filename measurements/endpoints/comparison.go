package endpoints

import (
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
)

// comparison is one source against one copy: a cluster's pods against its endpoints, or a tenant against the host.
type comparison struct {
	differenceTracker
	// tenant is empty within a cluster.
	tenant  string
	left    bool
	watches []*fold.Source
	// compared counts Services, or a tenant's Endpoints.
	compared, everCompared int
}

func (m *consistency) newComparison(tenant string) *comparison {
	c := &comparison{tenant: tenant}
	c.grace, c.lags = m.config.Grace, &m.lags
	c.coverage = func() fold.Coverage { return m.sources.Coverage(c.watches...) }
	m.comparisons = append(m.comparisons, c)
	return c
}

func (c *comparison) whyUnknown() string {
	if c.tenant == "" {
		return fmt.Sprintf("the view may be stale: %v", c.coverage().Stale())
	}
	return fmt.Sprintf("tenant %s is unknown: %v", c.tenant, c.coverage().Stale())
}

// summary is the sum of one or more comparisons.
type summary struct {
	violationCounts
	watches                             []*fold.Source
	compared, everCompared, differences int
	// unknown counts the comparisons whose watches have not caught up.
	unknown int
	// overdue has, by direction, the times of the source's changes that the copy has failed to follow within the grace.
	overdue [directions][]fold.Moment
	// unhealed is the age of the oldest violation that goes on.
	unhealed time.Duration
}

// include adds a comparison. Its open differences count as if they ended now.
func (f *summary) include(c *comparison, now time.Time) {
	coverage := c.coverage()
	until := coverage.Proven()
	if coverage.Stale() != nil {
		until = now
		f.unknown++
	}
	episodes := slices.Clone(c.episodes)
	for _, d := range c.open {
		if until.Sub(d.since.NotBefore()) <= c.grace {
			continue
		}
		episodes = append(episodes, newEpisode(d, changeAt(now), false))
		f.unhealed = max(f.unhealed, coverage.Proven().Sub(d.since.At))
		f.addOverdue(d.steps)
	}
	f.add(c.dropped)
	f.add(c.count(episodes, coverage.Proven(), now))
	f.watches = append(f.watches, c.watches...)
	f.compared += c.compared
	f.everCompared += c.everCompared
	f.differences += len(c.open)
}

func (f *summary) addOverdue(steps []step) {
	for _, s := range steps {
		if s.origin != fromSource {
			continue
		}
		f.overdue[anyDirection] = append(f.overdue[anyDirection], s.Moment)
		if s.direction != anyDirection {
			f.overdue[s.direction] = append(f.overdue[s.direction], s.Moment)
		}
	}
}
