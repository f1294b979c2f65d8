package readiness

import (
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	shareMetric = framework.MetricInfo{
		Name: "availability", Unit: reports.Ratio, Better: reports.Higher,
		Doc: "The share of the probes that succeeded, outside pauses.",
	}
	failedRunsMetric = framework.MetricInfo{
		Name: "outage.max", Unit: reports.Seconds, Better: reports.Lower,
		Doc: "The longest run of failed probes, from the first one's start to the next probe after the last.",
	}
)

// Share is the part of a fold that counts good probes of its own cluster, with no thresholds. APIAvailability is made of it.
type Share struct {
	sources      *fold.Sources
	period       time.Duration
	probes, good int
	downSince    time.Time
	longest      time.Duration

	// countingSince is the start, or the end of the last pause. It is zero during a pause.
	countingSince time.Time
	// countedBefore is the time outside pauses, up to the last call of Pause.
	countedBefore time.Duration
	wasPaused     bool
}

// Metrics declares what Report writes.
func (*Share) Metrics() []framework.MetricInfo {
	return []framework.MetricInfo{shareMetric, failedRunsMetric}
}

// Probe starts afresh, with one probe each period and one at each fault.
func (s *Share) Probe(sources *fold.Sources, period, timeout time.Duration) error {
	*s = Share{sources: sources, period: period, countingSince: sources.Now()}
	p, err := newProber(sources.Env(), sources.Env().Config(), Config{Period: period, Timeout: timeout}.withDefaults())
	if err != nil {
		return err
	}
	probes := p.poll(sources, s.count)
	fold.FaultApplied.Listen(sources, nil, func(string) { probes.Again() })
	return nil
}

// Pause stops the counting of probes, or with false resumes it.
func (s *Share) Pause(paused bool) {
	s.countedBefore = s.countedTime()
	s.countingSince, s.downSince = s.sources.Now(), time.Time{}
	if paused {
		s.countingSince, s.wasPaused = time.Time{}, true
	}
}

func (s *Share) isPaused() bool { return s.countingSince.IsZero() }

// countedTime is the time since the start, less the pauses.
func (s *Share) countedTime() time.Duration {
	if s.isPaused() {
		return s.countedBefore
	}
	return s.countedBefore + s.sources.Now().Sub(s.countingSince)
}

func (s *Share) count(p probe) {
	if s.isPaused() {
		return
	}
	// A server that is only draining still serves.
	good := p.ok() || slices.Equal(p.FailedChecks, []string{"shutdown"})
	s.probes++
	if !good && s.downSince.IsZero() {
		s.downSince = p.Ended
	}
	if !s.downSince.IsZero() {
		s.longest = max(s.longest, p.Ended.Sub(s.downSince), s.period)
	}
	if good {
		s.good++
		s.downSince = time.Time{}
	}
}

// Report writes the figures, and the rule that at least that percentage of the probes succeeded.
func (s *Share) Report(sheet *fold.Sheet, percent float64) {
	share := float64(s.good) / float64(s.probes)
	sheet.Mean(shareMetric.Of(share, s.probes))
	outageMax := failedRunsMetric.Of(s.longest.Seconds(), s.probes)
	outageMax.Resolution = s.period.Seconds() // a shorter outage can fall between two probes
	sheet.Max(outageMax)
	// The probes of the start and the gather alone say nothing of the time between them.
	if counted := s.countedTime(); s.wasPaused && counted < s.period {
		sheet.Doubt(fmt.Sprintf("the probes were paused for all but %s, which is less than the %v between two of them",
			reports.Seconds.Format(counted.Seconds()), s.period))
	}
	if float64(s.good)*100 < percent*float64(s.probes) {
		sheet.Decide(shareMetric.Name, reports.Fail, fmt.Sprintf("expected an availability of %v%%, found %s: %d of %d probes failed",
			percent, reports.Ratio.Format(share), s.probes-s.good, s.probes))
		return
	}
	sheet.Decide(shareMetric.Name, reports.Pass, "")
}
