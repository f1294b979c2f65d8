package cl2

import (
	"errors"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/measurements/internal/etcd"
	"github.com/plimsoll/plimsoll/measurements/internal/nodes"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/systempods"
)

const (
	testMetricsName   = "TestMetrics"
	pauseSystemPods   = systempods.Pause + systemPodsName
	unpauseSystemPods = systempods.Unpause + systemPodsName
)

// Both types are embedded below, so each needs a name of its own.
type (
	systemPodsConfig = systempods.Config
	oomsConfig       = nodes.OOMsConfig
)

type testMetricsConfig struct {
	systemPodsConfig
	oomsConfig
	usageConfig
	GatherKubeletsMetrics bool `json:"gatherKubeletsMetrics" doc:"Skipped: raw metrics are not dumped."`
}

func (c testMetricsConfig) Needs() framework.Needs {
	needs := skipping("the raw metrics dump and the usage of containers outside the control plane are not collected")
	for _, part := range []framework.Planner{c.usageConfig, c.systemPodsConfig, c.oomsConfig} {
		needs.Skips = append(needs.Skips, part.Needs().Skips...)
		needs.VacuousMetrics = append(needs.VacuousMetrics, part.Needs().VacuousMetrics...)
		needs.HasLimit = needs.HasLimit || part.Needs().HasLimit
	}
	needs.LimitsOff = !needs.HasLimit && len(c.Constraints) == 0
	return needs
}

func testMetricsMethod() framework.Method {
	return fold.Define(framework.Method{
		Name: testMetricsName,
		Summary: "ResourceUsageSummary, SchedulingMetrics, EtcdMetrics, CPU and memory profiles, SystemPodMetrics and " +
			"ClusterOOMsTracker in one.",
		PassRule: "Usage, restarts and OOM kills each pass or are skipped. The other parts decide nothing.",
		Metrics: slices.Concat(
			metricsOf(apiserver.Methods(), "ControlPlaneUsage", "SchedulingMetrics"),
			etcd.Metrics(),
			[]framework.MetricInfo{profileMetric("cpu"), profileMetric("heap")},
			systempods.Metrics(),
			nodes.OOMsMetrics(),
		),
		Actions: []string{pauseSystemPods, unpauseSystemPods}, NeedsStart: true, StartsAnew: true,
	}, func() *testMetrics { return &testMetrics{usage: newUsage(), scheduling: newScheduling()} })
}

type testMetrics struct {
	params.Adjuster[testMetricsConfig]
	usage      usage
	scheduling scheduling
	etcd       etcd.Fold
	profiles   [4]componentProfiles
	systemPods systempods.Restarts
	ooms       nodes.OOMs
}

func (m *testMetrics) Attach(sources *fold.Sources, config testMetricsConfig) error {
	// A recording knows the sources by their order.
	err := errors.Join(
		m.usage.Attach(sources, config.usageConfig),
		m.scheduling.Attach(sources, schedulingConfig{}),
		m.etcd.Attach(sources, etcd.Config{}),
		m.systemPods.Attach(sources, config.systemPodsConfig),
		m.ooms.Attach(sources, config.oomsConfig),
	)
	for i, component := range []clusters.Component{clusters.APIServer, clusters.ControllerManager, clusters.Scheduler, clusters.Etcd} {
		err = errors.Join(err, m.profiles[i].attach(sources, component))
	}
	return err
}

func (m *testMetrics) Act(action string, config testMetricsConfig) (fold.Wait, error) {
	return m.systemPods.Act(strings.TrimSuffix(action, systemPodsName), config.systemPodsConfig)
}

func (m *testMetrics) Write(sheet *fold.Sheet, config testMetricsConfig) {
	// The skip of a part with no limit is only a note.
	part := func(name, skipped string, config framework.Planner) *fold.Sheet {
		if skipped != "" && !config.Needs().HasLimit {
			return sheet.NotesOnly(name)
		}
		return sheet
	}
	m.usage.Write(sheet, config.usageConfig)
	m.scheduling.Write(sheet.NotesOnly("SchedulingMetrics"), schedulingConfig{})
	m.etcd.Write(sheet.NotesOnly("EtcdMetrics"), etcd.Config{})
	m.systemPods.Write(part(systemPodsName, m.systemPods.Skipped(), config.systemPodsConfig), config.systemPodsConfig)
	m.ooms.Write(part(oomsName, m.ooms.Skipped(), config.oomsConfig), config.oomsConfig)
	for i := range m.profiles {
		m.profiles[i].write(sheet)
	}
}
