package cl2

import (
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/measurements/internal/etcd"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/pods"
)

const responsivenessName = "APIResponsivenessPrometheus"

type responsivenessConfig struct {
	EnableViolations        bool          `json:"enableViolations" limit:"switch" doc:"Whether a broken limit fails."`
	AllowedSlowCalls        int           `json:"allowedSlowCalls"        doc:"A kind of call with no more slow calls than this is within its limit."`
	SingleResourceThreshold time.Duration `json:"singleResourceThreshold" default:"1s" limit:"nonzero" doc:"The limit on p99 for calls on one object."`
	CustomThresholds        string        `json:"customThresholds" limit:"true" doc:"YAML text with a list of verb, resource, subresource, scope and threshold."`
	UseSimpleLatencyQuery   bool          `json:"useSimpleLatencyQuery"   doc:"No effect: percentiles are always over the whole run."`
	SummaryName             string        `json:"summaryName"             doc:"The name of the PerfData file."`
	PrometheusClient        string        `json:"prometheusClient"        doc:"No effect: the API server is read directly."`
}

func (c responsivenessConfig) thresholds() (thresholds []apiserver.Threshold, err error) {
	if strings.TrimSpace(c.CustomThresholds) != "" {
		err = userfile.Decode("customThresholds", []byte(c.CustomThresholds), &thresholds)
	}
	return thresholds, err
}

func (c responsivenessConfig) translate() apiserver.ResponsivenessConfig {
	thresholds, _ := c.thresholds() // Validate reports the error
	return apiserver.ResponsivenessConfig{
		SingleResourceThreshold: c.SingleResourceThreshold,
		Thresholds:              thresholds,
		AllowedSlowCalls:        c.AllowedSlowCalls,
		ReportOnly:              !c.EnableViolations,
		OptionalRelaxations:     true,
	}
}

func (c responsivenessConfig) Needs() framework.Needs { return c.translate().Needs() }

func (c responsivenessConfig) Validate() error {
	if _, err := c.thresholds(); err != nil {
		return err
	}
	return c.translate().Validate()
}

func responsivenessMethod() framework.Method {
	return fold.Define[responsivenessConfig](framework.Method{
		Name:               responsivenessName,
		Summary:            "APIResponsiveness with ClusterLoader2's params. It needs no Prometheus.",
		PassRule:           "There were calls, and with enableViolations each kind's p99 is within its limit.",
		Metrics:            metricsOf(apiserver.Methods(), "APIResponsiveness"),
		NeedsStart:         true,
		StartsAnew:         true,
		OnlyWithPrometheus: true,
	}, func() responsiveness {
		return responsiveness{adaptAdjustable[responsivenessConfig](apiserver.NewResponsiveness)}
	})
}

type responsiveness struct {
	adjustableAdapter[responsivenessConfig, apiserver.ResponsivenessConfig]
}

func (m responsiveness) Write(sheet *fold.Sheet, config responsivenessConfig) {
	m.adapter.Write(sheet, config)
	sheet.Summary(config.SummaryName, "")
}

func etcdMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     "EtcdMetrics",
		Summary:  "Measures etcd's disk and peer latency, and its size. It is skipped on an existing cluster.",
		PassRule: "etcd could be read.",
		Metrics:  etcd.Metrics(),
	}, blank[etcd.Fold])
}

// prometheusParams are taken by each Method that reads Prometheus in ClusterLoader2.
type prometheusParams struct {
	EnableViolations bool   `json:"enableViolations" limit:"switch" doc:"Whether a broken limit fails."`
	PrometheusClient string `json:"prometheusClient" doc:"No effect: no Prometheus is read."`
}

type schedulingConfig struct{ prometheusParams }

func (schedulingConfig) translate() apiserver.SchedulingConfig { return apiserver.SchedulingConfig{} }

type scheduling = adjustableAdapter[schedulingConfig, apiserver.SchedulingConfig]

func newScheduling() scheduling {
	return adaptAdjustable[schedulingConfig](apiserver.NewScheduling)
}

func schedulingMethod() framework.Method {
	return fold.Define[schedulingConfig](framework.Method{
		Name:               "PrometheusSchedulingMetrics",
		Summary:            "SchedulingMetrics by another name. It needs no Prometheus.",
		PassRule:           "The scheduler made an attempt.",
		Metrics:            metricsOf(apiserver.Methods(), "SchedulingMetrics"),
		StartsAnew:         true,
		OnlyWithPrometheus: true,
	}, newScheduling)
}

type throughputConfig struct {
	prometheusParams
	Namespace string  `json:"namespace" gather:"fixed" doc:"Read at the start. Default: all namespaces."`
	Threshold float64 `json:"threshold" min:"0" limit:"nonzero" doc:"The least throughput.max, in pods per second."`
}

func (c throughputConfig) Validate() error { return params.Validate(c) }

func (c throughputConfig) Needs() framework.Needs { return c.translate().Needs() }

func (c throughputConfig) translate() pods.ThroughputConfig {
	return pods.ThroughputConfig{Namespace: c.Namespace, Threshold: c.Threshold, EnableViolations: &c.EnableViolations}
}

func throughputMethod() framework.Method {
	return fold.Define[throughputConfig](framework.Method{
		Name:               "SchedulingThroughputPrometheus",
		Summary:            "SchedulingThroughput of all pods. It needs no Prometheus.",
		PassRule:           "Pods were scheduled, and with enableViolations the best five seconds reach the threshold.",
		Metrics:            metricsOf(pods.Methods(), "SchedulingThroughput"),
		StartsAnew:         true,
		OnlyWithPrometheus: true,
	}, func() fold.Fold[throughputConfig] {
		return adaptAdjustable[throughputConfig](pods.NewSchedulingThroughput)
	})
}
