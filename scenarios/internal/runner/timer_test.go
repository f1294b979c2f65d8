package runner_test

import (
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func TestATimerGetsEveryStartAndOutlivesAStop(t *testing.T) {
	b := newBench(t)
	b.methods = scenarios.Methods()
	report := b.run(head+`steps:
- measurements: [{method: Timer, params: {action: start, label: all}}]
- measurements: [{method: Timer, params: {action: start, label: part}}]
- measurements: [{method: Timer, params: {action: stop, label: part}}]
- measurements: [{method: Sleep, params: {duration: 50ms}}]
- measurements: [{method: Timer, params: {action: stop, label: all}}]
- measurements: [{method: Timer, params: {action: gather}}]
- measurements: [{method: WaitForNodes, params: {minDesiredNodeCount: 1, maxDesiredNodeCount: 99}}]
`, reports.Pass)
	timer := report.Measurements[1]
	all, _ := timer.Metric("elapsed{label=all}")
	part, timed := timer.Metric("elapsed{label=part}")
	if !timed || all.Range != nil || all.Value-part.Value < 0.05 {
		t.Errorf("got %+v", timer)
	}
}
