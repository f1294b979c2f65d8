package cl2

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/measurements/internal/nodes"
	"github.com/plimsoll/plimsoll/measurements/internal/systempods"
)

const (
	responsivenessName, testMetricsName = "APIResponsivenessPrometheus", "TestMetrics"
	pauseSystemPods, unpauseSystemPods  = "pauseSystemPodMetrics", "unpauseSystemPodMetrics"
)

func controlPlaneMetrics(methods ...string) (metrics []framework.MetricInfo) {
	for _, method := range apiserver.Methods() {
		if slices.Contains(methods, method.Name) {
			metrics = append(metrics, method.Metrics...)
		}
	}
	return metrics
}

type responsivenessConfig struct {
	EnableViolations        bool          `json:"enableViolations"        doc:"Whether a broken limit fails."`
	AllowedSlowCalls        int           `json:"allowedSlowCalls"        doc:"A kind of call with no more slow calls than this is within its limit."`
	SingleResourceThreshold time.Duration `json:"singleResourceThreshold" doc:"The limit on p99 for calls on one object. Default: 1s."`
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
		Metrics:  controlPlaneMetrics("APIResponsiveness"), NeedsStart: true,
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

type (
	systemPodsConfig = systempods.Config
	oomsConfig       = nodes.OOMsConfig
)

type testMetricsConfig struct {
	systemPodsConfig
	oomsConfig
	ResourceConstraints   string `json:"resourceConstraints"   doc:"Skipped: put an expect on cpu.max or memory.max."`
	NodeMode              string `json:"nodeMode"              doc:"No effect: only the control plane is measured."`
	GatherKubeletsMetrics bool   `json:"gatherKubeletsMetrics" doc:"Skipped: raw metrics are not dumped."`
}

func (c testMetricsConfig) Skips() []string {
	skips := []string{"etcd's metrics, the raw metrics dump, profiles and the usage of containers outside the control plane are not collected"}
	if c.ResourceConstraints != "" {
		skips = append(skips, "resourceConstraints is not checked: put an expect on cpu.max or memory.max")
	}
	return slices.Concat(skips, c.systemPodsConfig.Skips(), c.oomsConfig.Skips())
}

func testMetricsMethod() framework.Method {
	return fold.Define(framework.Method{
		Name: testMetricsName, Summary: "ControlPlaneUsage, SchedulingMetrics, SystemPodMetrics and ClusterOOMsTracker in one.",
		PassRule: "Each of them passes or is skipped. An idle scheduler is no fault.",
		Metrics:  slices.Concat(controlPlaneMetrics("ControlPlaneUsage", "SchedulingMetrics"), systempods.Metrics(), nodes.OOMsMetrics()),
		Actions:  []string{pauseSystemPods, unpauseSystemPods}, NeedsStart: true,
	}, blank[testMetrics])
}

type testMetrics struct {
	usage      fold.Fold[apiserver.UsageConfig]
	scheduling fold.Fold[apiserver.SchedulingConfig]
	systemPods systempods.Restarts
	ooms       nodes.OOMs
}

func (m *testMetrics) Attach(sources *fold.Sources, config testMetricsConfig) error {
	m.usage, m.scheduling = apiserver.NewUsage(apiserver.UsageConfig{}).Fold(), apiserver.NewScheduling(apiserver.SchedulingConfig{}).Fold()
	return errors.Join(m.usage.Attach(sources, apiserver.UsageConfig{}), m.scheduling.Attach(sources, apiserver.SchedulingConfig{}),
		m.systemPods.Attach(sources, config.systemPodsConfig), m.ooms.Attach(sources, config.oomsConfig))
}

func (*testMetrics) Adjust(_, next testMetricsConfig) (testMetricsConfig, error) { return next, nil }

func (m *testMetrics) Act(action string, config testMetricsConfig) (fold.Wait, error) {
	return m.systemPods.Act(strings.TrimSuffix(action, systemPodsName), config.systemPodsConfig)
}

func (m *testMetrics) Write(sheet *fold.Sheet, config testMetricsConfig) {
	part := func(name, skipped string) *fold.Sheet {
		if skipped != "" {
			return sheet.Aside(name)
		}
		return sheet
	}
	m.usage.Write(sheet, apiserver.UsageConfig{})
	m.scheduling.Write(sheet.Aside("SchedulingMetrics"), apiserver.SchedulingConfig{})
	m.systemPods.Write(part(systemPodsName, m.systemPods.Skipped()), config.systemPodsConfig)
	m.ooms.Write(part(oomsName, m.ooms.Skipped()), config.oomsConfig)
}
