package summary

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

// Explored says in a sentence how far an exploration got.
func Explored(e *reports.Exploration) string {
	cases, gaps := e.Coverage()
	line := fmt.Sprintf("Process %s: %s, with %s. Reached %d of %s in %s.", e.Process, layout.Count(len(e.Points), "point"),
		strings.Join(e.Faults, ", "), cases-len(gaps), layout.Count(cases, "case"), layout.Count(len(e.Trials), "trial"))
	alike, unshared := 0, 0
	for _, point := range e.Points {
		alike += point.Alike
		if !point.Shared {
			unshared++
		}
	}
	if unshared > 0 {
		line += fmt.Sprintf(" That count leaves out %s that only some runs have.", layout.Count(unshared, "point"))
	}
	if alike > 0 {
		line += fmt.Sprintf(" The points stand for %s of the same sort.", layout.Count(alike, "more write"))
	}
	return line
}

// defectDetails are the lines that follow a finding's summary and its command.
func defectDetails(d reports.Defect) []string {
	var lines []string
	for _, symptom := range d.Symptoms[min(1, len(d.Symptoms)):] {
		lines = append(lines, "and "+symptom.Text)
	}
	lines = layout.First(lines, 3)
	if d.At != "" {
		lines = append(lines, "the state differed at "+d.At)
	}
	if len(d.Also) > 0 {
		lines = append(lines, "the same with "+strings.Join(layout.First(d.Also, 4), ", "))
	}
	if d.Dir != "" {
		lines = append(lines, "the trial is in "+d.Dir)
	}
	return lines
}

// CasesThatWere lists the cases with an outcome. Each has the reason of its last trial that has one.
// Gaps at points that only some runs have come last.
func CasesThatWere(e *reports.Exploration, outcome reports.Outcome) []string {
	reasons := map[string]string{}
	for _, trial := range e.Trials {
		if trial.Reason != "" {
			reasons[trial.Fault+"/"+trial.Point] = ": " + layout.Clip(trial.Reason, 300)
		}
	}
	var lines, harmless []string
	for _, point := range e.Points {
		for _, fault := range e.Faults {
			switch id := fault + "/" + point.ID; {
			case point.Outcomes[fault] != outcome:
			case point.Shared || !outcome.IsGap():
				lines = append(lines, id+reasons[id])
			default:
				harmless = append(harmless, id+": only some runs have this write")
			}
		}
	}
	return append(lines, harmless...)
}

func exploration(e *reports.Exploration) []layout.Section {
	findings := layout.Section{Heading: "Findings"}
	for _, d := range e.Findings {
		details := slices.DeleteFunc(append([]string{d.Command}, defectDetails(d)...), func(line string) bool { return line == "" })
		findings.Notes = append(findings.Notes, layout.Note{Text: d.Summary, Details: details})
	}
	return []layout.Section{
		findings,
		{Heading: "Broke once, and not again", Items: layout.First(CasesThatWere(e, reports.Unconfirmed), 10)},
		{Heading: "Not reached", Items: layout.First(CasesThatWere(e, reports.NotReached), 20)},
		{Heading: "Not tried", Items: layout.First(CasesThatWere(e, reports.NotTried), 10)},
	}
}
