package cl2

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/measurements/internal/nodes"
	"github.com/plimsoll/plimsoll/measurements/internal/systempods"
	"github.com/plimsoll/plimsoll/reports"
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
	return framework.Define(framework.Method{
		Name: responsivenessName, Summary: "APIResponsiveness with ClusterLoader2's params. It needs no Prometheus.",
		PassRule: "There were calls, and with enableViolations each kind's p99 is within its limit.",
		Metrics:  controlPlaneMetrics("APIResponsiveness"), NeedsStart: true,
	}, func(config responsivenessConfig) responsiveness {
		native, _ := config.native() // validated when it was loaded
		return responsiveness{apiserver.NewResponsiveness(native), config}
	})
}

type responsiveness struct {
	*apiserver.Responsiveness
	config responsivenessConfig
}

func (m responsiveness) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

func (m responsiveness) GatherWith(ctx context.Context, config responsivenessConfig) (reports.Result, error) {
	native, err := config.native()
	if err != nil {
		return reports.Result{}, err
	}
	r, err := m.Responsiveness.GatherWith(ctx, native)
	r.Method, r.SummaryName = responsivenessName, config.SummaryName
	return r, err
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
	return framework.Define(framework.Method{
		Name: testMetricsName, Summary: "ControlPlaneUsage, SchedulingMetrics, SystemPodMetrics and ClusterOOMsTracker in one.",
		PassRule: "Each of them passes or is skipped. An idle scheduler is no fault.",
		Metrics:  slices.Concat(controlPlaneMetrics("ControlPlaneUsage", "SchedulingMetrics"), systempods.Metrics(), nodes.OOMsMetrics()),
		Actions:  []string{pauseSystemPods, unpauseSystemPods}, NeedsStart: true,
	}, func(config testMetricsConfig) *testMetrics {
		return &testMetrics{
			config: config, usage: apiserver.NewUsage(apiserver.UsageConfig{}), scheduling: apiserver.NewScheduling(apiserver.SchedulingConfig{}),
			systemPods: systemPodsMethod().New(&config.systemPodsConfig), ooms: oomsMethod().New(&config.oomsConfig),
		}
	})
}

type testMetrics struct {
	config     testMetricsConfig
	usage      *apiserver.Usage
	scheduling *apiserver.Scheduling
	systemPods framework.Measurement
	ooms       framework.Measurement
}

func (m *testMetrics) Start(ctx context.Context, env *framework.Env) error {
	return errors.Join(m.usage.Start(ctx, env), m.scheduling.Start(ctx, env), m.systemPods.Start(ctx, env), m.ooms.Start(ctx, env))
}

func (m *testMetrics) Act(ctx context.Context, action string, config testMetricsConfig) error {
	return systemPodsMethod().Act(ctx, m.systemPods, strings.TrimSuffix(action, systemPodsName), &config.systemPodsConfig)
}

func (m *testMetrics) Gather(ctx context.Context) (reports.Result, error) {
	return m.GatherWith(ctx, m.config)
}

func (m *testMetrics) GatherWith(ctx context.Context, config testMetricsConfig) (reports.Result, error) {
	r := reports.Result{Method: testMetricsName}
	include := func(part reports.Result, err error) error {
		r.Add(part.Metrics...)
		r.Series, r.Notes = append(r.Series, part.Series...), append(r.Notes, part.Notes...)
		for _, check := range part.Checks {
			if idle := check.Metric == "attempt.p99"; idle || check.Verdict == reports.Skipped {
				r.Notes = append(r.Notes, part.Method+" is skipped: "+check.Reason)
			} else {
				r.Decide(check.Metric, check.Verdict, check.Reason)
			}
		}
		return err
	}
	err := errors.Join(include(m.usage.Gather(ctx)), include(m.scheduling.Gather(ctx)),
		include(systemPodsMethod().Gather(ctx, m.systemPods, &config.systemPodsConfig)), include(oomsMethod().Gather(ctx, m.ooms, &config.oomsConfig)))
	return r, err
}
