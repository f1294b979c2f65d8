package cl2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/readiness"
	"github.com/plimsoll/plimsoll/reports"
)

const availabilityName = "APIAvailability"

var (
	availabilityMetric = framework.MetricInfo{Name: "availability", Unit: reports.Ratio, Better: reports.Higher, Doc: "The share of the probes that succeeded, outside pauses."}
	outageMetric       = framework.MetricInfo{Name: "outage.max", Unit: reports.Seconds, Better: reports.Lower, Doc: "The longest run of failed probes, from the first one's start to the next probe after the last."}
)

type availabilityConfig struct {
	PollFrequency          time.Duration `json:"pollFrequency"          doc:"Time between probes of /readyz. Required."`
	Threshold              float64       `json:"threshold"              doc:"The least availability, in percent."`
	HostPollTimeoutSeconds int           `json:"hostPollTimeoutSeconds" doc:"The longest that a probe may take. Default: 5."`
	UseHostInternalIPs     bool          `json:"useHostInternalIPs"     doc:"Skipped: single hosts are not probed."`
	UseHostPublicIPs       bool          `json:"useHostPublicIPs"       doc:"Skipped: single hosts are not probed."`
}

func (c availabilityConfig) Validate() error {
	err := selection.NotNegative("hostPollTimeoutSeconds", c.HostPollTimeoutSeconds)
	if c.PollFrequency <= 0 {
		err = errors.Join(err, errors.New("pollFrequency is required, and must be above zero"))
	}
	if c.Threshold < 0 || c.Threshold > 100 {
		err = errors.Join(err, fmt.Errorf("threshold is %v, but is a percentage", c.Threshold))
	}
	return err
}

func (c availabilityConfig) Skips() []string {
	if c.UseHostInternalIPs || c.UseHostPublicIPs {
		return []string{"control-plane hosts are not probed one by one"}
	}
	return nil
}

func availabilityMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: availabilityName, Summary: "Probes the API server, and gives the share of probes that succeeded.",
		PassRule: "There was a probe, and the availability reaches the threshold.",
		Metrics:  []framework.MetricInfo{availabilityMetric, outageMetric}, Actions: []string{"pause", "unpause"}, NeedsStart: true,
	}, func(config availabilityConfig) *availability { return &availability{config: config} })
}

type availability struct {
	config availabilityConfig
	prober *readiness.Measurement

	mu           sync.Mutex
	paused       bool
	probes, good int
	downSince    time.Time
	longest      time.Duration
}

func (m *availability) Start(ctx context.Context, env *framework.Env) error {
	m.prober = readiness.New(readiness.Config{
		Period: m.config.PollFrequency, Timeout: time.Duration(cmp.Or(m.config.HostPollTimeoutSeconds, 5)) * time.Second,
		FailureThreshold: 1, OnStatus: m.count,
	})
	return m.prober.Start(ctx, env)
}

func (m *availability) count(s readiness.Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.paused {
		return
	}
	// A server that is only draining still serves.
	good := s.Probed == readiness.Ready || slices.Equal(s.FailedChecks, []string{"shutdown"})
	if m.probes++; !good && m.downSince.IsZero() {
		m.downSince = s.ProbeTime
	}
	if !m.downSince.IsZero() {
		m.longest = max(m.longest, s.ProbeTime.Sub(m.downSince), m.config.PollFrequency)
	}
	if good {
		m.good, m.downSince = m.good+1, time.Time{}
	}
}

func (m *availability) Act(_ context.Context, action string, _ availabilityConfig) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.paused, m.downSince = action == "pause", time.Time{}
	return nil
}

func (m *availability) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

func (m *availability) GatherWith(ctx context.Context, config availabilityConfig) (reports.Result, error) {
	r := reports.Result{Method: availabilityName}
	if _, err := m.prober.Gather(ctx); err != nil { // for its last probe
		return r, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.probes == 0 {
		r.Doubt("there was no probe")
		return r, nil
	}
	share := float64(m.good) / float64(m.probes)
	r.Add(availabilityMetric.Of(share, m.probes), outageMetric.Of(m.longest.Seconds(), m.probes))
	if float64(m.good)*100 < config.Threshold*float64(m.probes) {
		r.Decide(availabilityMetric.Name, reports.Fail, fmt.Sprintf("expected an availability of %v%%, found %s: %d of %d probes failed",
			config.Threshold, reports.Ratio.Format(share), m.probes-m.good, m.probes))
	} else {
		r.Decide(availabilityMetric.Name, reports.Pass, "")
	}
	return r, nil
}
