// Package loadline decides which loads a search tries, and what their verdicts add up to. It runs nothing itself.
package loadline

import (
	"math"

	"github.com/plimsoll/plimsoll/reports"
)

// Plan says what to search for.
type Plan struct {
	// Variable is the template variable that sets the load. Low and High are the ends of its range.
	Variable  string
	Low, High int
	// Precision is the gap that may remain above the line, as a share of it.
	Precision float64
	// Confirm is how many trials are needed of the last value that passes, and of the first that fails.
	Confirm int
}

// none stands for a value that no trial has. Values are never negative.
const none = -1

// bounds is what the trials so far show about the load line. Each of its values may be none.
type bounds struct {
	// tried counts the trials of each value.
	tried map[int]int
	// lowestFail and highestPass are the extremes among all trials.
	lowestFail, highestPass int
	// passes is the highest pass below every failure, and fails the lowest failure above every pass.
	passes, fails int
}

func boundsOf(trials []reports.Trial) bounds {
	b := bounds{tried: map[int]int{}}
	for _, trial := range trials {
		b.tried[trial.Value]++
	}
	b.lowestFail = lowestFailAbove(trials, none)
	b.highestPass = highestPassBelow(trials, none)
	b.passes = highestPassBelow(trials, b.lowestFail)
	b.fails = lowestFailAbove(trials, b.highestPass)
	return b
}

func lowestFailAbove(trials []reports.Trial, limit int) int {
	found := none
	for _, trial := range trials {
		if trial.Verdict == reports.Fail && trial.Value > limit && (found == none || trial.Value < found) {
			found = trial.Value
		}
	}
	return found
}

func highestPassBelow(trials []reports.Trial, limit int) int {
	found := none
	for _, trial := range trials {
		if trial.Verdict == reports.Pass && (limit == none || trial.Value < limit) {
			found = max(found, trial.Value)
		}
	}
	return found
}

// contradictory reports whether some value failed at or below one that passed.
func (b bounds) contradictory() bool { return b.lowestFail != none && b.lowestFail <= b.highestPass }

// triedAbove returns the next higher value that was tried, with any verdict. If there is none, it returns limit.
func (b bounds) triedAbove(value, limit int) int {
	for tried := range b.tried {
		if tried > value {
			limit = min(limit, tried)
		}
	}
	return limit
}

// near reports whether high is the next number after low, or exceeds low by no more than a share of it.
func near(low, high int, share float64) bool {
	return high-low <= 1 || float64(high) <= float64(low)*(1+share)
}

// between rounds x to a value that lies strictly between two others.
func between(low int, x float64, high int) int { return min(max(int(math.Round(x)), low+1), high-1) }

// Next returns the value to try after these trials, if the search is to go on. It bisects on a logarithmic scale,
// so it comes to the line from below and does not begin by overloading the cluster with High.
func (plan Plan) Next(trials []reports.Trial) (value int, more bool) {
	b := boundsOf(trials)
	if b.passes == none {
		return plan.Low, b.tried[plan.Low] < plan.Confirm
	}
	// An inconclusive value is a ceiling just as a failing one is, until a second trial of it passes.
	outOfRange := plan.High + 1
	ceiling := b.triedAbove(b.highestPass, outOfRange)
	switch {
	case b.contradictory():
		// The wider the contradiction, the further out the next values go, so that a noisy scenario also ends in few trials.
		reach := max(plan.Precision, float64(b.highestPass)/float64(b.lowestFail)-1)
		step := 1 + 0.75*reach
		if next := b.triedAbove(b.passes, outOfRange); !near(b.passes, next, reach) {
			return between(b.passes, float64(next)/step, next), true
		}
		if !near(b.highestPass, ceiling, reach) {
			return between(b.highestPass, float64(b.highestPass)*step, ceiling), true
		}
	case !near(b.passes, ceiling, plan.Precision):
		return between(b.passes, math.Sqrt(float64(b.passes+1)*float64(ceiling+1))-1, ceiling), true
	}
	if edge := min(ceiling, plan.High); b.tried[edge] < plan.Confirm {
		return edge, true
	}
	return b.passes, b.tried[b.passes] < plan.Confirm
}
