package steps

import (
	"testing"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
)

// doubtCounter is a host that counts a step's warnings and doubts.
type doubtCounter struct {
	Host
	warnings, doubts int
}

func (h *doubtCounter) Warnf(string, ...any) { h.warnings++ }

func (h *doubtCounter) Doubt(string) { h.doubts++ }

func (*doubtCounter) Record(func(*reports.Report, *reports.Step)) {}

func TestOnlyARateThatTheGeneratorMissedLeavesTheRunInDoubt(t *testing.T) {
	onTime := sent.Pace{Achieved: 1}
	for name, c := range map[string]struct {
		shards           []sent.Pace
		warnings, doubts int
	}{
		"on time":                  {[]sent.Pace{onTime, onTime}, 0, 0},
		"a short stall, long load": {[]sent.Pace{onTime, {Behind: true, Starved: true, Achieved: 0.99}}, 1, 0},
		"a slow server":            {[]sent.Pace{onTime, {Behind: true, Achieved: 0.5}}, 1, 0},
		"one worker missed its rate": {[]sent.Pace{
			{Behind: true, Starved: true, Achieved: 0.99}, {Behind: true, Starved: true, Achieved: 0.9}, onTime,
		}, 1, 1},
	} {
		var whole load.Result
		for _, pace := range c.shards {
			whole.Merge(&load.Result{Pace: pace})
		}
		host := &doubtCounter{}
		new(Schedule).report(NewRun(host, &Settings{}, &Connection{}, name), whole)
		if host.warnings != c.warnings || host.doubts != c.doubts {
			t.Errorf("%s: %d warnings and %d doubts, want %d and %d", name, host.warnings, host.doubts, c.warnings, c.doubts)
		}
	}
}
