package page

import (
	"fmt"
	"io"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

const mostChanges = 400

type comparisonView struct {
	head
	Functions          layout.Section
	Groups             []changeGroup
	Series             []chart
	Distributions      []chart
	Differences, Notes []string
}

type changeGroup struct {
	Heading string
	Open    bool
	Changes []changeView
	More    int
}

type changeView struct {
	compare.Change
	BaseText, NewText string
	// BaseDots and NewDots place each run on a scale from zero, as one path a side.
	BaseDots, NewDots string
	// LimitPath marks the limit on that scale. Both are empty for a metric with no limit.
	LimitPath, LimitText string
}

// Comparison writes the page of a comparison. It links to those of its runs that lie below dir, unless that is empty.
func Comparison(w io.Writer, c *compare.Comparison, dir string) error {
	v := comparisonView{
		head: head{
			Verdict:   c.Verdict,
			Title:     c.Scenario,
			Subtitle:  summary.Sides(c),
			Facts:     []string{summary.Tally(c)},
			Simulated: summary.SimulatedIn(c),
			Files:     runLinks(dir, slices.Concat(c.Base.Reports, c.New.Reports)),
		},
		Functions:   summary.Functions(c),
		Differences: layout.First(c.Differences, 40),
		Notes:       layout.First(c.Notes, 40),
	}
	if line := summary.Method(c); line != "" {
		v.Notes = append(slices.Clone(v.Notes), line)
	}
	problems := make([]summary.Problem, len(c.Problems))
	for i, p := range c.Problems {
		problems[i] = summary.Problem{Verdict: p.Verdict, Reason: p.Reason}
	}
	v.setProblems(problems)

	groups := []changeGroup{{Heading: "Changes", Open: true}, {Heading: "Unchanged"}, {Heading: "Not gated"}}
	for _, change := range c.Changes {
		switch {
		case summary.Notable(change):
			groups[0].add(change)
		case change.Status == compare.Unchanged:
			groups[1].add(change)
		default:
			groups[2].add(change)
		}
	}
	v.Groups = slices.DeleteFunc(groups, func(g changeGroup) bool { return len(g.Changes) == 0 })
	if len(v.Groups) > 0 {
		v.Groups[0].Open = true
	}
	v.Series, v.Distributions = overlays(c)
	return write(w, "comparison.html", v)
}

// Total counts the changes left off too.
func (g changeGroup) Total() int { return len(g.Changes) + g.More }

func (g *changeGroup) add(c compare.Change) {
	if len(g.Changes) == mostChanges {
		g.More++
		return
	}
	var base, next []float64
	if c.Base != nil {
		base = c.Base.Values
	}
	if c.New != nil {
		next = c.New.Values
	}
	values := slices.Concat(base, next)
	if c.Limit != nil {
		values = append(values, *c.Limit)
	}
	x, _ := valueAxis(c.Unit, values)
	view := changeView{
		Change:   c,
		BaseText: summary.Center(c.Unit, c.Base),
		NewText:  summary.Center(c.Unit, c.New),
		BaseDots: dots(base, x, 250),
		NewDots:  dots(next, x, 750),
	}
	if c.Limit != nil {
		view.LimitPath = fmt.Sprintf("M%d 0V%d", x.place(*c.Limit), box)
		sign := "≤ "
		if c.Better == reports.Higher {
			sign = "≥ "
		}
		view.LimitText = sign + c.Unit.Format(*c.Limit)
	}
	g.Changes = append(g.Changes, view)
}
