package cl2

import (
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
)

const responsivenessName = "APIResponsivenessPrometheus"

func controlPlaneMetrics(names ...string) []framework.MetricInfo {
	return metricsOf(apiserver.Methods(), names...)
}

func metricsOf(methods []framework.Method, names ...string) (metrics []framework.MetricInfo) {
	for _, method := range methods {
		if slices.Contains(names, method.Name) {
			metrics = append(metrics, method.Metrics...)
		}
	}
	return metrics
}

type responsivenessConfig struct {
	EnableViolations        bool          `json:"enableViolations"        doc:"Whether a broken limit fails."`
	AllowedSlowCalls        int           `json:"allowedSlowCalls"        doc:"A kind of call with no more slow calls than this is within its limit."`
	SingleResourceThreshold time.Duration `json:"singleResourceThreshold" default:"1s" doc:"The limit on p99 for calls on one object."`
	CustomThresholds        string        `json:"customThresholds"        doc:"YAML text with a list of verb, resource, subresource, scope and threshold."`
	UseSimpleLatencyQuery   bool          `json:"useSimpleLatencyQuery"   doc:"No effect: percentiles are always over the whole run."`
	SummaryName             string        `json:"summaryName"             doc:"The name of the PerfData file."`
	PrometheusClient        string        `json:"prometheusClient"        doc:"No effect: the API server is read directly."`
}

func (c responsivenessConfig) native() (apiserver.ResponsivenessConfig, error) {
	native := apiserver.ResponsivenessConfig{
		SingleResourceThreshold: c.SingleResourceThreshold, AllowedSlowCalls: c.AllowedSlowCalls, ReportOnly: !c.EnableViolations,
	}
	if strings.TrimSpace(c.CustomThresholds) != "" {
		if err := userfile.Decode("customThresholds", []byte(c.CustomThresholds), &native.Thresholds); err != nil {
			return native, err
		}
	}
	return native, native.Validate()
}

func (c responsivenessConfig) Validate() error {
	_, err := c.native()
	return err
}

func responsivenessMethod() framework.Method {
	return fold.Define(framework.Method{
		Name: responsivenessName, Summary: "APIResponsiveness with ClusterLoader2's params. It needs no Prometheus.",
		PassRule: "There were calls, and with enableViolations each kind's p99 is within its limit.",
		Metrics:  controlPlaneMetrics("APIResponsiveness"), NeedsStart: true, StartsAnew: true,
	}, blank[responsiveness])
}

type responsiveness struct {
	native fold.Fold[apiserver.ResponsivenessConfig]
}

func (m *responsiveness) Attach(sources *fold.Sources, _ responsivenessConfig) error {
	m.native = apiserver.NewResponsiveness(apiserver.ResponsivenessConfig{}).Fold()
	return m.native.Attach(sources, apiserver.ResponsivenessConfig{})
}

func (*responsiveness) Adjust(_, next responsivenessConfig) (responsivenessConfig, error) {
	return next, nil
}

func (m *responsiveness) Write(sheet *fold.Sheet, config responsivenessConfig) {
	native, _ := config.native() // the config was validated
	m.native.Write(sheet, native)
	sheet.Summary(config.SummaryName, "")
}
