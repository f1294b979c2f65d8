// Package loadline decides which loads a search tries, and what their verdicts add up to. It runs nothing itself.
package loadline

import (
	"math"

	"github.com/plimsoll/plimsoll/reports"
)

// Plan says what to search for.
type Plan struct {
	Variable  string
	Low, High int
	// Precision is the gap that may remain above the line, as a share of it.
	Precision float64
	// Confirm is how many trials each edge needs.
	Confirm int
}

// none stands for a value that no trial has. Values are never negative.
const none = -1

// picture is what the trials so far show.
type picture struct {
	runs map[int]int
	// The trials contradict each other if firstFail is not above lastPass.
	firstFail, lastPass int
	// passes and fails are the nearest values that nothing contradicts.
	passes, fails int
}

func pictureOf(trials []reports.Trial) picture {
	p := picture{runs: map[int]int{}}
	for _, t := range trials {
		p.runs[t.Value]++
	}
	p.firstFail, p.lastPass = least(trials, reports.Fail, none), greatest(trials, reports.Pass, none)
	p.passes, p.fails = greatest(trials, reports.Pass, p.firstFail), least(trials, reports.Fail, p.lastPass)
	return p
}

func least(trials []reports.Trial, verdict reports.Verdict, above int) int {
	found := none
	for _, t := range trials {
		if t.Verdict == verdict && t.Value > above && (found == none || t.Value < found) {
			found = t.Value
		}
	}
	return found
}

func greatest(trials []reports.Trial, verdict reports.Verdict, below int) int {
	found := none
	for _, t := range trials {
		if t.Verdict == verdict && (below == none || t.Value < below) {
			found = max(found, t.Value)
		}
	}
	return found
}

func (p picture) contradicts() bool { return p.firstFail != none && p.firstFail <= p.lastPass }

// triedAbove returns the next value that was tried, whatever came of it, or else limit.
func (p picture) triedAbove(value, limit int) int {
	for tried := range p.runs {
		if tried > value {
			limit = min(limit, tried)
		}
	}
	return limit
}

func near(low, high int, share float64) bool {
	return high-low <= 1 || float64(high) <= float64(low)*(1+share)
}

// between rounds x to a value that lies strictly between two others.
func between(low int, x float64, high int) int { return min(max(int(math.Round(x)), low+1), high-1) }

// Next returns the value to try after these trials, if the search is to go on. It halves the ratio between the edges,
// so it comes to the line from below and does not begin by overloading the cluster with High.
func (plan Plan) Next(trials []reports.Trial) (value int, more bool) {
	p := pictureOf(trials)
	if p.passes == none {
		return plan.Low, p.runs[plan.Low] < plan.Confirm
	}
	// An inconclusive value bars the way as a failing one does, until a second trial of it passes.
	beyond := plan.High + 1
	ceiling := p.triedAbove(p.lastPass, beyond)
	switch {
	case p.contradicts():
		// The new edges go further out the wider the doubt is, so that a noisy scenario ends in few trials too.
		reach := max(plan.Precision, float64(p.lastPass)/float64(p.firstFail)-1)
		step := 1 + 0.75*reach
		if next := p.triedAbove(p.passes, beyond); !near(p.passes, next, reach) {
			return between(p.passes, float64(next)/step, next), true
		}
		if !near(p.lastPass, ceiling, reach) {
			return between(p.lastPass, float64(p.lastPass)*step, ceiling), true
		}
	case !near(p.passes, ceiling, plan.Precision):
		return between(p.passes, math.Sqrt(float64(p.passes+1)*float64(ceiling+1))-1, ceiling), true
	}
	if edge := min(ceiling, plan.High); p.runs[edge] < plan.Confirm {
		return edge, true
	}
	return p.passes, p.runs[p.passes] < plan.Confirm
}
