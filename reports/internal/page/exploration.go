package page

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

const mostPoints = 500

type explorationView struct {
	Line         string
	Findings     []findingView
	MoreFindings int
	Faults       []string
	Points       []pointView
	MorePoints   int
	Unconfirmed  []string
	NotReached   []string
	Varying      []string
	// Kept has the trials that still have their folders.
	Kept table
}

type findingView struct {
	reports.Defect
	// Href is the address of the page of its trial, if that is beside this one.
	Href string
}

type pointView struct {
	ID, Note string
	Cells    []outcomeView
}

// outcomeView is empty for a case that was not asked for.
type outcomeView struct {
	Class, Text string
	// Finding is the number of the case's finding, from 1.
	Finding int
}

func newExplorationView(e *reports.Exploration, beside folder) *explorationView {
	if e == nil {
		return nil
	}
	v := &explorationView{
		Line:        summary.Explored(e),
		Faults:      layout.First(e.Faults, 10),
		Unconfirmed: layout.First(summary.CasesThatWere(e, reports.Unconfirmed), 40),
		NotReached:  layout.First(summary.CasesThatWere(e, reports.NotReached), 40),
		Varying:     layout.First(e.Varying, 100),
		Kept:        keptTrials(e.Trials, beside),
	}
	findings, moreFindings := first(e.Findings, mostResults)
	v.MoreFindings = moreFindings
	findingOf := map[string]int{}
	for i, defect := range findings {
		v.Findings = append(v.Findings, findingView{defect, beside.pageOf(defect.Dir)})
		findingOf[defect.ID] = i + 1
		for _, id := range defect.Also {
			findingOf[id] = i + 1
		}
	}
	classes := map[reports.Outcome]string{
		reports.Survived: "pass", reports.Broke: "fail", reports.Unconfirmed: "noisy", reports.NotReached: "inconclusive",
		reports.NotApplicable: "skipped faint",
	}
	points, more := first(e.Points, mostPoints)
	v.MorePoints = more
	for _, point := range points {
		row := pointView{ID: point.ID, Note: pointNote(point)}
		for _, fault := range v.Faults {
			outcome := point.Outcomes[fault]
			row.Cells = append(row.Cells, outcomeView{cmp.Or(classes[outcome], "skipped"), string(outcome), findingOf[fault+"/"+point.ID]})
		}
		v.Points = append(v.Points, row)
	}
	return v
}

func keptTrials(trials []reports.FaultTrial, beside folder) table {
	kept := slices.DeleteFunc(slices.Clone(trials), func(t reports.FaultTrial) bool { return t.Dir == "" })
	budget := mostPoints
	return tableOf(kept, mostPoints, &budget, "Report,Case,Outcome", func(t reports.FaultTrial) row {
		id, outcome := t.Fault+"/"+t.Point, string(t.Outcome)
		if t.Fault == "" {
			id = "no fault"
		}
		if t.Reason != "" {
			outcome += ": " + t.Reason
		}
		return row{Cells: []string{t.Dir, id, outcome}, Links: map[int]string{0: beside.pageOf(t.Dir)}}
	})
}

func pointNote(point reports.Point) string {
	switch {
	case !point.Shared:
		return "only in some runs"
	case point.Alike > 0:
		return fmt.Sprintf("stands for %d more", point.Alike)
	}
	return ""
}
