package summary

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// Sides says how many runs were compared.
func Sides(c *compare.Comparison) string {
	return fmt.Sprintf("%s against %s", layout.Count(c.New.Runs, "new run"), layout.Count(c.Base.Runs, "base run"))
}

// Method says how a comparison was decided, if by a test. The notes cover the other case.
func Method(c *compare.Comparison) string {
	switch {
	case !c.Tested:
		return ""
	case c.Sequential:
		return "A regression is both beyond tolerance and significant, by a confidence sequence that allows for a look after each pair. " +
			"Intervals are corrected for the number of metrics."
	default:
		return "A regression is both beyond tolerance and significant, by a t-test. Intervals are corrected for the number of metrics."
	}
}

// Functions is the table of the functions that grew most.
func Functions(c *compare.Comparison) layout.Section {
	s := layout.Section{Heading: "Functions that grew most", Columns: []string{"Profile", "Base", "New", "Function"}}
	for _, f := range c.Functions {
		s.Rows = append(s.Rows, []string{f.Profile, f.Unit.Format(f.Base), f.Unit.Format(f.New), f.Name})
	}
	return s
}

// SimulatedIn is [Simulated] for the first run of a comparison that had simulated pods.
func SimulatedIn(c *compare.Comparison) string {
	for _, r := range slices.Concat(c.New.Reports, c.Base.Reports) {
		if line := Simulated(r.Run.Clusters); line != "" {
			return line
		}
	}
	return ""
}

// Tally counts the metrics of each status.
func Tally(c *compare.Comparison) string {
	var parts []string
	for start, i := 0, 1; i <= len(c.Changes); i++ {
		if i == len(c.Changes) || c.Changes[i].Status != c.Changes[start].Status {
			parts = append(parts, fmt.Sprintf("%d %s", i-start, c.Changes[start].Status))
			start = i
		}
	}
	if len(parts) == 0 {
		return "No metrics"
	}
	return layout.Count(len(c.Changes), "metric") + ": " + strings.Join(parts, ", ")
}

// Center spells one side of a change.
func Center(unit reports.Unit, s *compare.Sample) string {
	if s == nil {
		return "-"
	}
	return unit.Format(s.Center)
}

// Notable reports whether a change deserves a place in a short table.
func Notable(c compare.Change) bool {
	return c.Status != compare.Unchanged && c.Status.Verdict() != reports.Skipped
}

// Comparison outlines a comparison for the terminal and for Markdown.
func Comparison(c *compare.Comparison) layout.Outline {
	o := layout.Outline{Title: fmt.Sprintf("%s  %s  (%s)", strings.ToUpper(string(c.Verdict)), c.Scenario, Sides(c))}
	o.Lead = slices.DeleteFunc([]string{Tally(c) + ".", SimulatedIn(c)}, func(line string) bool { return line == "" })
	reasons := map[reports.Verdict][]string{}
	for _, p := range c.Problems {
		reasons[p.Verdict] = append(reasons[p.Verdict], p.Reason)
	}
	var changed, unchanged []compare.Change
	notes := slices.Clone(c.Notes)
	for _, change := range c.Changes {
		switch {
		case Notable(change):
			changed = append(changed, change)
		case change.Status == compare.Unchanged:
			unchanged = append(unchanged, change)
		}
		if change.Status == compare.Accepted {
			notes = append(notes, fmt.Sprintf("%s: %s", change.Subject, change.Detail))
		}
	}
	if line := Method(c); line != "" {
		notes = append(notes, line)
	}
	same := changeTable("Unchanged", unchanged, 30)
	same.Folded = true
	o.Add(
		layout.Section{Heading: "Failed", Items: layout.First(reasons[reports.Fail], 8)},
		layout.Section{Heading: "Inconclusive", Items: layout.First(reasons[reports.Inconclusive], 8)},
		Functions(c),
		changeTable("Changes", changed, 60),
		same,
		layout.Section{Heading: "Differences in set-up", Items: layout.First(c.Differences, 20)},
		layout.Section{Heading: "Notes", Items: layout.First(notes, 20)},
	)
	return o
}

func changeTable(heading string, changes []compare.Change, most int) layout.Section {
	s := layout.Section{Heading: heading, Columns: []string{"Status", "Measurement", "Metric", "Base", "New", "Change"}}
	if len(changes) > most {
		s.Items = []string{fmt.Sprintf("and %d more, in the json and html formats", len(changes)-most)}
		changes = changes[:most]
	}
	for _, c := range changes {
		s.Rows = append(s.Rows, []string{string(c.Status), c.Measurement(), c.Metric, Center(c.Unit, c.Base), Center(c.Unit, c.New), c.Text()})
	}
	return s
}
