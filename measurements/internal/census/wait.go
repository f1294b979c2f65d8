package census

import (
	"fmt"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	readyMetric = framework.MetricInfo{
		Name: "ready", Unit: reports.Count, Better: reports.Higher, Exact: true,
		Doc: "Objects that were as wanted when the wait ended.",
	}
	unreadyMetric = framework.MetricInfo{
		Name: "unready", Unit: reports.Count, Better: reports.Lower,
		Doc: "Other selected objects.",
	}
)

// Metrics are those of a [Wait].
func Metrics() []framework.MetricInfo { return []framework.MetricInfo{readyMetric, unreadyMetric} }

// Goal asks that between Least and Most objects are as wanted, and that none is broken.
type Goal struct {
	// What completes "expected ...".
	What        string
	Least, Most int
	Timeout     time.Duration
}

// Config is the params of a [Wait].
type Config interface {
	Goal() Goal
	// Count opens the watch, with [Watch].
	Count(*Census, *fold.Sources)
}

// Wait is the fold that waits for a goal.
type Wait[C Config] struct{ census Census }

func (m *Wait[C]) Attach(sources *fold.Sources, config C) error {
	config.Count(&m.census, sources)
	return nil
}

func (m *Wait[C]) met(goal Goal) bool {
	return goal.Least <= m.census.Counts[Wanted] && m.census.Counts[Wanted] <= goal.Most && m.census.Counts[Broken] == 0
}

func (m *Wait[C]) Wait(config C) fold.Wait {
	goal := config.Goal()
	return fold.Wait{Timeout: goal.Timeout, Done: func() bool { return m.met(goal) }}
}

func (m *Wait[C]) Write(sheet *fold.Sheet, config C) {
	goal := config.Goal()
	m.census.write(sheet)
	m.census.decide(sheet, goal, m.met(goal))
	// A range that begins at zero holds for a misspelt selector too.
	if goal.Least == 0 && goal.Most > 0 && m.census.Total() == 0 {
		sheet.NothingToAwait("expected " + goal.What + ", but nothing was selected")
	}
}

func (c *Census) write(sheet *fold.Sheet) {
	for _, o := range c.others {
		if o.Kind != "" {
			sheet.Blame(o.Ref)
		}
	}
	sheet.Current(c.atLeast(readyMetric, c.Counts[Wanted]), c.atLeast(unreadyMetric, c.Counts[Pending]+c.Counts[Broken]))
}

// atLeast is a count to which the unclear objects may belong too.
func (c *Census) atLeast(info framework.MetricInfo, sure int) reports.Metric {
	return info.Of(float64(sure), c.Total()).Between(float64(sure), float64(sure+c.Counts[Unclear]))
}

func (c *Census) decide(sheet *fold.Sheet, goal Goal, met bool) {
	if met {
		sheet.Decide(readyMetric.Name, reports.Pass, "")
		return
	}
	rule := fold.AtLeast(readyMetric.Name, goal.Least)
	if c.Counts[Wanted] > goal.Most {
		rule = fold.AtMost(readyMetric.Name, goal.Most)
	}
	reason := fmt.Sprintf("expected %s, found %d of %d after %v: %s",
		goal.What, c.Counts[Wanted], c.Total(), sheet.Waited(goal.Timeout), c.Others())
	sheet.Unmet(rule, strings.TrimSuffix(reason, ": "))
}
