package summary

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// LoadLine says in a sentence what a search knows.
func LoadLine(s *reports.Search) string {
	switch {
	case s.Passes == nil:
		return fmt.Sprintf("No value of %s is known to pass.", s.Variable)
	case *s.Passes == s.High:
		return fmt.Sprintf("%s passes at %d, the top of the range, so the load line may be higher.", s.Variable, s.High)
	case s.Fails == nil:
		return fmt.Sprintf("%s passes at %d, which is a lower bound of the load line.", s.Variable, *s.Passes)
	}
	line := fmt.Sprintf("%s passes at %d and fails at %d.", s.Variable, *s.Passes, *s.Fails)
	if slices.ContainsFunc(s.Trials, func(t reports.Trial) bool { return t.Verdict == reports.Fail && t.Value < *s.Fails }) {
		line += " In between, trials contradicted each other."
	}
	return line
}

func trials(s *reports.Search) layout.Section {
	section := layout.Section{Heading: "Trials", Columns: []string{"Verdict", "Trial", "Load", "Time", ""}}
	for i, t := range s.Trials {
		section.Rows = append(section.Rows, []string{
			string(t.Verdict), strconv.Itoa(i + 1), fmt.Sprint(s.Variable, "=", t.Value), Duration(t.Seconds), layout.Clip(t.Reason, 80),
		})
	}
	return section
}
