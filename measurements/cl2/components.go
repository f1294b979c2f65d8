package cl2

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/measurements/internal/etcd"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/measurements/internal/systempods"
	"github.com/plimsoll/plimsoll/measurements/pods"
	"github.com/plimsoll/plimsoll/measurements/telemetry"
	"github.com/plimsoll/plimsoll/reports"
)

// profilePeriod keeps the profiles of a config that was not written with them in mind from disturbing it.
const profilePeriod = 30 * time.Second

func componentMethods() []framework.Method {
	methods := []framework.Method{
		fold.Define(framework.Method{
			Name: "EtcdMetrics", Summary: "Measures etcd's disk and peer latency, and its size. It is skipped on an existing cluster.",
			PassRule: "etcd could be read.", Metrics: etcd.Metrics(),
		}, blank[etcd.Fold]),
		fold.Define(framework.Method{
			Name: "PrometheusSchedulingMetrics", Summary: "SchedulingMetrics by another name. It needs no Prometheus.",
			PassRule: "The scheduler made an attempt.", Metrics: controlPlaneMetrics("SchedulingMetrics"), StartsAnew: true,
		}, blank[scheduling]),
		fold.Define(framework.Method{
			Name: "SchedulingThroughputPrometheus", Summary: "SchedulingThroughput of all pods. It needs no Prometheus.",
			PassRule: "Pods were scheduled, and with enableViolations the best five seconds reach the threshold.",
			Metrics:  metricsOf(pods.Methods(), "SchedulingThroughput"), StartsAnew: true,
		}, blank[throughput]),
		fold.Define(framework.Method{
			Name: "ContainerRestarts", Summary: "Counts container restarts in kube-system. It needs no Prometheus, and is skipped where there are no containers.",
			PassRule: "With enableViolations, no container restarted more often than its pod's limit.", Metrics: systempods.Metrics(), NeedsStart: true, StartsAnew: true,
		}, blank[containerRestarts]),
		fold.Define(framework.Method{
			Name: "ResourceUsageSummary", Summary: "ControlPlaneUsage with ClusterLoader2's constraints.",
			PassRule: "No component is above its constraints.", Metrics: controlPlaneMetrics("ControlPlaneUsage"), StartsAnew: true,
		}, blank[usage]),
	}
	for _, named := range [][2]string{{"CPUProfile", "cpu"}, {"MemoryProfile", "heap"}, {"BlockProfile", "block"}} {
		metrics := slices.DeleteFunc(metricsOf(telemetry.Methods(), "Profile"), func(m framework.MetricInfo) bool { return !strings.HasPrefix(m.Name, named[1]) })
		methods = append(methods, fold.Define(framework.Method{
			Name: named[0], Summary: "Saves a component's " + named[1] + " profile. It is skipped where that cannot be had.", PassRule: "The profile was read.", Metrics: metrics,
		}, func() *profile { return &profile{kind: named[1], metric: metrics[0].Name} }))
	}
	return methods
}

// prometheusParams are those that each Method takes which reads Prometheus in ClusterLoader2.
type prometheusParams struct {
	EnableViolations bool   `json:"enableViolations" doc:"Whether a broken limit fails."`
	PrometheusClient string `json:"prometheusClient" doc:"No effect: no Prometheus is read."`
}

type scheduling struct {
	native fold.Fold[apiserver.SchedulingConfig]
}

func (m *scheduling) Attach(sources *fold.Sources, _ prometheusParams) error {
	m.native = apiserver.NewScheduling(apiserver.SchedulingConfig{}).Fold()
	return m.native.Attach(sources, apiserver.SchedulingConfig{})
}

func (*scheduling) Adjust(_, next prometheusParams) (prometheusParams, error) { return next, nil }

func (m *scheduling) Write(sheet *fold.Sheet, _ prometheusParams) {
	m.native.Write(sheet, apiserver.SchedulingConfig{})
}

type throughputConfig struct {
	prometheusParams
	Namespace string  `json:"namespace" gather:"fixed" doc:"Read at the start. Default: all namespaces."`
	Threshold float64 `json:"threshold" min:"0" doc:"The least throughput.max, in pods per second."`
}

func (c throughputConfig) Validate() error { return params.Validate(c) }

type throughput struct {
	params.Adjuster[throughputConfig]
	native fold.Fold[pods.ThroughputConfig]
}

func (m *throughput) Attach(sources *fold.Sources, config throughputConfig) error {
	m.native = pods.NewSchedulingThroughput(pods.ThroughputConfig{}).Fold()
	return m.native.Attach(sources, pods.ThroughputConfig{Namespace: config.Namespace})
}

func (m *throughput) Write(sheet *fold.Sheet, config throughputConfig) {
	m.native.Write(sheet, pods.ThroughputConfig{Namespace: config.Namespace, Threshold: config.Threshold, EnableViolations: &config.EnableViolations})
}

type restartsConfig struct {
	prometheusParams
	DefaultAllowedRestarts int    `json:"defaultAllowedRestarts" min:"0" doc:"The limit on each container's restarts."`
	CustomAllowedRestarts  string `json:"customAllowedRestarts"  doc:"YAML text with a list of pod, in which * matches anything, and allowedRestarts. The highest limit that matches counts."`
	FailureEnabled         *bool  `json:"failureEnabled"         doc:"With false, a broken limit does not fail. Default: true."`
}

type allowance struct {
	Pod             string `json:"pod"`
	Container       string `json:"container"`
	Namespace       string `json:"namespace"`
	AllowedRestarts int    `json:"allowedRestarts"`
}

func (c restartsConfig) allowances() (all []allowance, err error) {
	if strings.TrimSpace(c.CustomAllowedRestarts) != "" {
		err = userfile.Decode("customAllowedRestarts", []byte(c.CustomAllowedRestarts), &all)
	}
	return all, err
}

func (c restartsConfig) Validate() error {
	_, err := c.allowances()
	return errors.Join(err, params.Validate(c))
}

// enforced reports whether a broken limit fails the run.
func (c restartsConfig) enforced() bool {
	return c.EnableViolations && ptr.Deref(c.FailureEnabled, true)
}

func (c restartsConfig) Needs() framework.Needs { return framework.Needs{HasLimit: c.enforced()} }

// Gates reports whether the config can fail a run.
func (c restartsConfig) Gates() bool { return c.EnableViolations && ptr.Deref(c.FailureEnabled, true) }

type containerRestarts struct {
	params.Adjuster[restartsConfig]
	restarts systempods.Restarts
}

func (m *containerRestarts) Attach(sources *fold.Sources, _ restartsConfig) error {
	return m.restarts.Attach(sources, systempods.Config{SystemPodMetricsEnabled: true})
}

func (m *containerRestarts) Write(sheet *fold.Sheet, config restartsConfig) {
	allowances, _ := config.allowances() // the config was validated
	m.restarts.Judge(sheet, config.Gates(), func(pod, _ string) int {
		limit := config.DefaultAllowedRestarts
		for _, a := range allowances {
			if matches, _ := path.Match(a.Pod, pod); matches { // a bad pattern allows nothing
				limit = max(limit, a.AllowedRestarts)
			}
		}
		return limit
	})
}

type usageConfig struct {
	ResourceConstraints string                `json:"resourceConstraints" doc:"A file with constraints, which may be a template."`
	Constraints         map[string]constraint `json:"constraints"         doc:"The same, in place. Only those of kube-apiserver, kube-controller-manager and kube-scheduler can be checked."`
	NodeMode            string                `json:"nodeMode"            doc:"No effect: only the control plane is measured."`
	Namespace           string                `json:"namespace"           doc:"No effect: ResourceUsage measures pods."`
	Host                string                `json:"host"                doc:"No effect."`
}

type constraint struct {
	CPU    float64 `json:"cpuConstraint"    doc:"The limit on cpu.max, in cores."`
	Memory float64 `json:"memoryConstraint" doc:"The limit on memory.max, in bytes."`
}

// ReadFiles is how a scenario's loader puts in the files that params name.
func (c *usageConfig) ReadFiles(read func(path string, into any) error) error {
	if c.ResourceConstraints == "" {
		return nil
	} else if c.Constraints != nil {
		return errors.New("give resourceConstraints or constraints, not both")
	}
	return read(c.ResourceConstraints, &c.Constraints)
}

func measurable(container string) bool {
	return slices.Contains([]string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}, container)
}

func (c usageConfig) Needs() framework.Needs {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Constraints)), measurable)
	if len(others) == 0 {
		return framework.Needs{}
	}
	reason := "the constraints of " + selection.FirstFew(others) + " are not checked: ResourceUsage measures containers"
	return framework.Needs{Skips: []framework.Skip{{Reason: reason, HasLimit: true}}}
}

func (c usageConfig) Skips() []string { return c.SkippedLimits() }

// SkippedLimits are those of the skips that leave a limit unjudged.
func (c usageConfig) SkippedLimits() []string {
	if others := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Constraints)), measurable); len(others) > 0 {
		return []string{"the constraints of " + selection.FirstFew(others) + " are not checked: ResourceUsage measures containers"}
	}
	return nil
}

type usage struct {
	native fold.Fold[apiserver.UsageConfig]
}

func (m *usage) Attach(sources *fold.Sources, config usageConfig) error {
	var native apiserver.UsageConfig
	if len(config.Constraints) > 0 {
		native.Period = 10 * time.Second
	}
	m.native = apiserver.NewUsage(native).Fold()
	return m.native.Attach(sources, native)
}

func (m *usage) Write(sheet *fold.Sheet, config usageConfig) {
	m.native.Write(sheet, apiserver.UsageConfig{})
	for _, skip := range config.Skips() {
		sheet.Decide("constraints", reports.Skipped, skip)
	}
	for _, container := range slices.Sorted(maps.Keys(config.Constraints)) {
		limits, component := config.Constraints[container], sheet.With("component", strings.TrimPrefix(container, "kube-"))
		if !measurable(container) {
			continue
		} else if !component.Has("memory.max") {
			sheet.Decide("constraints", reports.Skipped, "the constraints of "+container+" are not checked, as it cannot be read")
			continue
		}
		if limits.CPU > 0 {
			component.Require(fold.AtMost("cpu.max", limits.CPU), "")
		}
		if limits.Memory > 0 {
			component.Require(fold.AtMost("memory.max", limits.Memory), "")
		}
	}
}

type profileConfig struct {
	ComponentName string `json:"componentName" doc:"kube-apiserver, kube-controller-manager, kube-scheduler or etcd. Any other is skipped."`
}

// skipReason is empty if the component can be profiled.
func (c profileConfig) skipReason() string {
	if measurable(c.ComponentName) || c.ComponentName == string(clusters.Etcd) {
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

func (c profileConfig) Skips() []string {
	if !measurable(c.ComponentName) && c.ComponentName != string(clusters.Etcd) {
		return []string{fmt.Sprintf("there is no component %q to profile", c.ComponentName)}
	}
	return nil
}

// profiles is Profile of one component, whose failures are only noted.
type profiles struct {
	config telemetry.ProfileConfig
	native fold.Fold[telemetry.ProfileConfig]
}

func (p *profiles) attach(sources *fold.Sources, component clusters.Component, kinds ...string) error {
	p.config = telemetry.ProfileConfig{Target: telemetry.Target{Component: component}, Profiles: kinds, Period: profilePeriod}
	p.native = telemetry.NewProfile(p.config).Fold()
	return p.native.Attach(sources, p.config)
}

func (p *profiles) write(sheet *fold.Sheet) { p.native.Write(sheet.Aside("Profile"), p.config) }

type profile struct {
	kind, metric string
	profiles     profiles
}

func (m *profile) Attach(sources *fold.Sources, config profileConfig) error {
	if config.Skips() != nil {
		return nil
	}
	return m.profiles.attach(sources, clusters.Component(strings.TrimPrefix(config.ComponentName, "kube-")), m.kind)
}

func (m *profile) Write(sheet *fold.Sheet, config profileConfig) {
	if config.Skips() == nil {
		m.profiles.write(sheet)
	}
	if sheet.Has(m.metric) {
		sheet.Decide("", reports.Pass, "")
	} else {
		sheet.Decide("", reports.Skipped, cmp.Or(strings.Join(config.Skips(), ""), "this cluster gave no profile of "+config.ComponentName))
	}
}
