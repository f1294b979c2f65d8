package cl2

import (
	"errors"
	"path"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/systempods"
)

type restartsConfig struct {
	prometheusParams
	DefaultAllowedRestarts int    `json:"defaultAllowedRestarts" min:"0" limit:"true" doc:"The limit on each container's restarts."`
	CustomAllowedRestarts  string `json:"customAllowedRestarts" limit:"true" doc:"YAML text with a list of pod, in which * matches anything, and allowedRestarts. The highest limit that matches counts."`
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

func (c restartsConfig) Needs() framework.Needs {
	return framework.Needs{HasLimit: c.enforced(), LimitsOff: !c.enforced()}
}

func restartsMethod() framework.Method {
	return fold.Define(framework.Method{
		Name: "ContainerRestarts",
		Summary: "Counts container restarts in kube-system. It needs no Prometheus, and is skipped where there are no " +
			"containers.",
		PassRule:           "With enableViolations, no container restarted more often than its pod's limit.",
		Metrics:            systempods.Metrics(),
		NeedsStart:         true,
		StartsAnew:         true,
		OnlyWithPrometheus: true,
	}, blank[containerRestarts])
}

type containerRestarts struct {
	params.Adjuster[restartsConfig]
	restarts systempods.Restarts
}

func (m *containerRestarts) Attach(sources *fold.Sources, _ restartsConfig) error {
	return m.restarts.Attach(sources, systempods.Config{SystemPodMetricsEnabled: ptr.To(true)})
}

func (m *containerRestarts) Write(sheet *fold.Sheet, config restartsConfig) {
	allowances, _ := config.allowances() // the config was validated
	m.restarts.Judge(sheet, config.enforced(), func(pod, _ string) int {
		limit := config.DefaultAllowedRestarts
		for _, allowed := range allowances {
			if matches, _ := path.Match(allowed.Pod, pod); matches { // a bad pattern allows nothing
				limit = max(limit, allowed.AllowedRestarts)
			}
		}
		return limit
	})
}
