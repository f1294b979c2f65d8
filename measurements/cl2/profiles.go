package cl2

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/telemetry"
	"github.com/plimsoll/plimsoll/reports"
)

// profilePeriod is long, so that profiling does not disturb a test that was not written with it in mind.
const profilePeriod = 30 * time.Second

// profileMethod returns the Method that saves one kind of profile.
func profileMethod(name, kind string) framework.Method {
	metric := profileMetric(kind)
	return fold.Define(framework.Method{
		Name:     name,
		Summary:  "Saves a component's " + kind + " profile. It is skipped where that cannot be had.",
		PassRule: "The profile was read.",
		Metrics:  []framework.MetricInfo{metric},
	}, func() *profile { return &profile{kind: kind, metric: metric.Name} })
}

func profileMetric(kind string) framework.MetricInfo {
	metrics := metricsOf(telemetry.Methods(), "Profile")
	return metrics[slices.IndexFunc(metrics, func(m framework.MetricInfo) bool { return strings.HasPrefix(m.Name, kind) })]
}

type profileConfig struct {
	ComponentName string `json:"componentName" doc:"kube-apiserver, kube-controller-manager, kube-scheduler or etcd. Any other is skipped."`
}

// skipReason is empty if the component can be profiled.
func (c profileConfig) skipReason() string {
	if isControlPlane(c.ComponentName) || c.ComponentName == string(clusters.Etcd) {
		return ""
	}
	return fmt.Sprintf("there is no component %q to profile", c.ComponentName)
}

func (c profileConfig) Needs() framework.Needs {
	if reason := c.skipReason(); reason != "" {
		return skipping(reason)
	}
	return framework.Needs{}
}

// componentProfiles is the method Profile for one component. Its failures are only noted.
type componentProfiles struct {
	config telemetry.ProfileConfig
	native fold.Fold[telemetry.ProfileConfig]
}

func (p *componentProfiles) attach(sources *fold.Sources, component clusters.Component, kinds ...string) error {
	p.config = telemetry.ProfileConfig{Target: telemetry.Target{Component: component}, Profiles: kinds, Period: profilePeriod}
	p.native = telemetry.NewProfile(p.config).Fold()
	return p.native.Attach(sources, p.config)
}

func (p *componentProfiles) write(sheet *fold.Sheet) {
	p.native.Write(sheet.NotesOnly("Profile"), p.config)
}

type profile struct {
	kind, metric string
	profiles     componentProfiles
}

func (m *profile) Attach(sources *fold.Sources, config profileConfig) error {
	if config.skipReason() != "" {
		return nil
	}
	return m.profiles.attach(sources, clusters.Component(strings.TrimPrefix(config.ComponentName, "kube-")), m.kind)
}

func (m *profile) Write(sheet *fold.Sheet, config profileConfig) {
	if reason := config.skipReason(); reason != "" {
		sheet.Decide("", reports.Skipped, reason)
		return
	}
	m.profiles.write(sheet)
	if sheet.Has(m.metric) {
		sheet.Decide("", reports.Pass, "")
	} else {
		sheet.Decide("", reports.Skipped, "this cluster gave no profile of "+config.ComponentName)
	}
}
