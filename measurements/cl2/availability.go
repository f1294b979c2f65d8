package cl2

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/readiness"
)

const availabilityName = "APIAvailability"

type availabilityConfig struct {
	PollFrequency              time.Duration `json:"pollFrequency"          doc:"Time between probes of /readyz. Required."`
	Threshold                  float64       `json:"threshold" limit:"nonzero" bounds:"availability" doc:"The least availability, in percent."`
	HostPollTimeoutSeconds     int           `json:"hostPollTimeoutSeconds" default:"5" min:"0" doc:"The longest that a probe may take."`
	HostPollExecTimeoutSeconds int           `json:"hostPollExecTimeoutSeconds" doc:"No effect: no probe runs in a pod."`
	UseHostInternalIPs         bool          `json:"useHostInternalIPs"     doc:"Skipped: single hosts are not probed."`
	UseHostPublicIPs           bool          `json:"useHostPublicIPs"       doc:"Skipped: single hosts are not probed."`
}

func (c availabilityConfig) Validate() error {
	err := params.Validate(c)
	if c.PollFrequency <= 0 {
		err = errors.Join(err, errors.New("pollFrequency is required, and must be above zero"))
	}
	if c.Threshold < 0 || c.Threshold > 100 {
		err = errors.Join(err, fmt.Errorf("threshold is %v, but is a percentage", c.Threshold))
	}
	return err
}

func (c availabilityConfig) Needs() framework.Needs {
	if c.UseHostInternalIPs || c.UseHostPublicIPs {
		return skipping("control-plane hosts are not probed one by one")
	}
	return framework.Needs{}
}

func availabilityMethod() framework.Method {
	return fold.Define[availabilityConfig](framework.Method{
		Name:     availabilityName,
		Summary:  "Probes the API server, and gives the share of probes that succeeded.",
		PassRule: "There was a probe, and the availability reaches the threshold.",
		Metrics:  new(readiness.Share).Metrics(), Actions: []string{"pause", "unpause"}, NeedsStart: true, StartsAnew: true,
	}, func() *availability { return &availability{} })
}

type availability struct {
	params.Adjuster[availabilityConfig]
	share readiness.Share
}

func (m *availability) Attach(sources *fold.Sources, c availabilityConfig) error {
	return m.share.Probe(sources, c.PollFrequency, time.Duration(cmp.Or(c.HostPollTimeoutSeconds, 5))*time.Second)
}

func (m *availability) Act(action string, _ availabilityConfig) (fold.Wait, error) {
	m.share.Pause(action == "pause")
	return fold.Wait{}, nil
}

func (m *availability) Write(sheet *fold.Sheet, c availabilityConfig) {
	m.share.Report(sheet, c.Threshold)
}
