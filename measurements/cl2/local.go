package cl2

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/reports"
)

const sleepName, timerName = "Sleep", "Timer"

type sleepConfig struct {
	Duration *time.Duration `json:"duration" min:"0" doc:"Required."`
}

func (c sleepConfig) Validate() error {
	return errors.Join(required("duration", c.Duration), params.Validate(c))
}

func sleepMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:       sleepName,
		Summary:    "Waits.",
		PassRule:   "The time has passed.",
		SingleCall: true,
		Offline:    true,
	}, blank[sleep])
}

type sleep struct{}

func (sleep) Attach(*fold.Sources, sleepConfig) error { return nil }

func (sleep) Wait(config sleepConfig) fold.Wait {
	return fold.Wait{Timeout: *config.Duration, Done: func() bool { return false }}
}

func (sleep) Write(sheet *fold.Sheet, _ sleepConfig) { sheet.Decide("", reports.Pass, "") }

var elapsedMetric = framework.MetricInfo{
	Name: "elapsed", Unit: reports.Seconds, Better: reports.Lower,
	Doc: "The time from start to stop, by the label `label`. With no stop it has no upper bound.",
}

type timerConfig struct {
	Label string `json:"label" doc:"Names the stretch of time. Required at start and stop."`
}

func timerMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     timerName,
		Summary:  "Times labelled stretches of a run, each from an action start to an action stop.",
		PassRule: "A stretch was timed.", Metrics: []framework.MetricInfo{elapsedMetric},
		Actions: []string{"start", "stop"}, NeedsStart: true, Offline: true,
	}, blank[timer])
}

type timer struct {
	sources *fold.Sources
	running map[string]time.Time
	stopped map[string]time.Duration
}

func (m *timer) Attach(sources *fold.Sources, _ timerConfig) error {
	*m = timer{sources: sources, running: map[string]time.Time{}, stopped: map[string]time.Duration{}}
	return nil
}

func (m *timer) Act(action string, config timerConfig) (fold.Wait, error) {
	label := config.Label
	if label == "" {
		return fold.Wait{}, errors.New("label is required")
	}
	if action == "start" {
		m.running[label] = m.sources.Now()
		delete(m.stopped, label)
		return fold.Wait{}, nil
	}
	began, running := m.running[label]
	if !running {
		return fold.Wait{}, fmt.Errorf("%q is not running", label)
	}
	m.stopped[label] = m.sources.Now().Sub(began)
	delete(m.running, label)
	return fold.Wait{}, nil
}

func (m *timer) Write(sheet *fold.Sheet, _ timerConfig) {
	for _, label := range slices.Sorted(maps.Keys(m.stopped)) {
		sheet.With("label", label).Given(elapsedMetric.Of(m.stopped[label].Seconds(), 1))
	}
	for _, label := range slices.Sorted(maps.Keys(m.running)) {
		age := sheet.Now().Sub(m.running[label]).Seconds()
		sheet.With("label", label).Given(elapsedMetric.Of(age, 0).Between(age, math.Inf(1)))
	}
	if sheet.Has(elapsedMetric.Name) {
		sheet.Decide("", reports.Pass, "")
	} else {
		sheet.Doubt("nothing was timed")
	}
}
