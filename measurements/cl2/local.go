package cl2

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const sleepName, timerName = "Sleep", "Timer"

// pause waits on the environment's clock.
func pause(ctx context.Context, env *framework.Env, d time.Duration) error {
	loop, over := env.NewLoop(), false
	defer loop.Close()
	loop.After(d, func() { over = true })
	return loop.Wait(ctx, func() bool { return over })
}

type sleepConfig struct {
	Duration *time.Duration `json:"duration" doc:"Required."`
}

func (c sleepConfig) Validate() error {
	if c.Duration == nil {
		return errors.New("duration is required")
	}
	return selection.NotNegative("duration", *c.Duration)
}

func sleepMethod() framework.Method {
	return framework.Define(framework.Method{Name: sleepName, Summary: "Waits.", PassRule: "The time has passed.", SingleCall: true},
		func(config sleepConfig) *sleep { return &sleep{duration: *config.Duration} })
}

type sleep struct {
	duration time.Duration
	env      *framework.Env
}

func (m *sleep) Start(_ context.Context, env *framework.Env) error {
	m.env = env
	return nil
}

func (m *sleep) Gather(ctx context.Context) (reports.Result, error) {
	r := reports.Result{Method: sleepName}
	if err := pause(ctx, m.env, m.duration); err != nil {
		r.Doubt(fmt.Sprintf("cut short: %v", err))
	} else {
		r.Decide("", reports.Pass, "")
	}
	return r, nil
}

var elapsedMetric = framework.MetricInfo{Name: "elapsed", Unit: reports.Seconds, Better: reports.Lower, Doc: "From start to stop, by the label `label`. Open-ended with no stop."}

type timerConfig struct {
	Label string `json:"label" doc:"Names the stretch of time. Required at start and stop."`
}

func timerMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: timerName, Summary: "Times labelled stretches of a run, each from an action start to an action stop.",
		PassRule: "A stretch was timed.", Metrics: []framework.MetricInfo{elapsedMetric},
		Actions: []string{"start", "stop"}, NeedsStart: true,
	}, func(timerConfig) *timer {
		return &timer{running: map[string]time.Time{}, stopped: map[string]time.Duration{}}
	})
}

type timer struct {
	env     *framework.Env
	running map[string]time.Time
	stopped map[string]time.Duration
}

func (m *timer) Start(_ context.Context, env *framework.Env) error {
	m.env = env
	return nil
}

func (m *timer) Act(_ context.Context, action string, config timerConfig) error {
	began, running := m.running[config.Label]
	switch {
	case config.Label == "":
		return errors.New("label is required")
	case action == "start":
		m.running[config.Label] = m.env.Now()
		delete(m.stopped, config.Label)
	case !running:
		return fmt.Errorf("%q is not running", config.Label)
	default:
		m.stopped[config.Label] = m.env.Now().Sub(began)
		delete(m.running, config.Label)
	}
	return nil
}

func (m *timer) Gather(context.Context) (reports.Result, error) {
	r := reports.Result{Method: timerName}
	add := func(label string, metric reports.Metric) {
		metric.Labels = map[string]string{"label": label}
		r.Add(metric)
	}
	for _, label := range slices.Sorted(maps.Keys(m.stopped)) {
		add(label, elapsedMetric.Of(m.stopped[label].Seconds(), 1))
	}
	for _, label := range slices.Sorted(maps.Keys(m.running)) {
		age := m.env.Now().Sub(m.running[label]).Seconds()
		add(label, elapsedMetric.Of(age, 0).Between(age, math.Inf(1)))
	}
	if len(r.Metrics) == 0 {
		r.Doubt("nothing was timed")
	} else {
		r.Decide("", reports.Pass, "")
	}
	return r, nil
}
