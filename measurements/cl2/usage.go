package cl2

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

// constrainedPeriod is the time between scrapes when there are constraints to check.
const constrainedPeriod = 10 * time.Second

type usageConfig struct {
	ResourceConstraints string                `json:"resourceConstraints" limit:"true" bounds:"cpu.max,memory.max" doc:"A file with constraints, which may be a template."`
	Constraints         map[string]constraint `json:"constraints" limit:"true" bounds:"cpu.max,memory.max" doc:"The constraints themselves, in place of a file. Only those of kube-apiserver, kube-controller-manager and kube-scheduler can be checked."`
	NodeMode            string                `json:"nodeMode"            doc:"No effect: only the control plane is measured."`
	Namespace           string                `json:"namespace"           doc:"No effect: ResourceUsage measures pods."`
	Host                string                `json:"host"                doc:"No effect."`
}

type constraint struct {
	CPU    float64 `json:"cpuConstraint"    limit:"nonzero" doc:"The limit on cpu.max, in cores."`
	Memory float64 `json:"memoryConstraint" limit:"nonzero" doc:"The limit on memory.max, in bytes."`
}

// ReadFiles loads the file of constraints.
func (c *usageConfig) ReadFiles(read func(path string, into any) error) error {
	if c.ResourceConstraints == "" {
		return nil
	}
	if c.Constraints != nil {
		return errors.New("give resourceConstraints or constraints, not both")
	}
	return read(c.ResourceConstraints, &c.Constraints)
}

func isControlPlane(container string) bool {
	return slices.Contains([]string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}, container)
}

func (c usageConfig) Needs() framework.Needs {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Constraints)), isControlPlane)
	if len(others) == 0 {
		return framework.Needs{}
	}
	reason := "the constraints of " + selection.FirstFew(others) + " are not checked: ResourceUsage measures containers"
	return framework.Needs{Skips: []framework.Skip{{Reason: reason, HasLimit: true}}}
}

func (c usageConfig) translate() apiserver.UsageConfig {
	if len(c.Constraints) > 0 {
		return apiserver.UsageConfig{Period: constrainedPeriod}
	}
	return apiserver.UsageConfig{}
}

func usageMethod() framework.Method {
	return fold.Define[usageConfig](framework.Method{
		Name:       "ResourceUsageSummary",
		Summary:    "ControlPlaneUsage with ClusterLoader2's constraints.",
		PassRule:   "No component is above its constraints.",
		Metrics:    metricsOf(apiserver.Methods(), "ControlPlaneUsage"),
		StartsAnew: true,
	}, newUsage)
}

type usage struct {
	adapter[usageConfig, apiserver.UsageConfig]
}

func newUsage() usage { return usage{adapt[usageConfig](apiserver.NewUsage)} }

func (m usage) Write(sheet *fold.Sheet, config usageConfig) {
	m.adapter.Write(sheet, config)
	for _, skip := range config.Needs().Skips {
		sheet.Decide("constraints", reports.Skipped, skip.Reason)
	}
	for _, container := range slices.Sorted(maps.Keys(config.Constraints)) {
		if isControlPlane(container) {
			config.Constraints[container].require(sheet, container)
		}
	}
}

func (c constraint) require(sheet *fold.Sheet, container string) {
	component := sheet.With("component", strings.TrimPrefix(container, "kube-"))
	if !component.Has("memory.max") {
		sheet.Decide("constraints", reports.Skipped, "the constraints of "+container+" are not checked, as it cannot be read")
		return
	}
	if c.CPU > 0 {
		component.Require(fold.AtMost("cpu.max", c.CPU), "")
	}
	if c.Memory > 0 {
		component.Require(fold.AtMost("memory.max", c.Memory), "")
	}
}
