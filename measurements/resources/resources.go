// Package resources measures the memory, CPU and restarts of containers. It reads the kubelets'
// resource metrics through the API server, so it needs neither Prometheus nor metrics-server.
// It measures a process on this machine in the same terms.
package resources

import (
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	methodName     = "ResourceUsage"
	defaultPeriod  = 5 * time.Second
	defaultTimeout = time.Minute
	// gatherPeriod is the most time between scrapes while a gather waits.
	gatherPeriod = time.Second
)

// Config is the params of ResourceUsage.
type Config struct {
	Namespace     string        `json:"namespace"     doc:"Default: all namespaces."`
	LabelSelector string        `json:"labelSelector" doc:"Selects pods by label."`
	Container     string        `json:"container"     doc:"Only containers of this name. Default: all."`
	Period        time.Duration `json:"period"        default:"5s" min:"0" doc:"The time between scrapes. A kubelet has a new reading every 10 to 20 seconds."`
	Timeout       time.Duration `json:"timeout"       default:"1m" min:"0" doc:"How long a gather waits for a new reading of each running container."`
	Process       string        `json:"process" doc:"The name that a process step gives, in place of pods. Its period is 1s by default."`
}

// Validate reports all that is wrong with the config.
func (c Config) Validate() error {
	var both error
	if c.Process != "" && c.Namespace+c.LabelSelector+c.Container != "" {
		both = errors.New("process leaves no room for namespace, labelSelector or container")
	}
	return errors.Join(both, selection.Validate(c.query()), params.Validate(c))
}

// Needs names the process that a scenario must start, if any.
func (c Config) Needs() framework.Needs { return framework.Needs{Process: c.Process} }

func (c Config) query() framework.Query {
	return framework.Query{Namespace: c.Namespace, LabelSelector: c.LabelSelector}
}

var (
	memoryMetric = framework.MetricInfo{
		Name: "memory.max", Unit: reports.Bytes, Better: reports.Lower,
		Doc: "The largest working set read from any one container, or the resident memory of any one replica of a process.",
	}
	cpuMetric = framework.MetricInfo{
		Name: "cpu.seconds", Unit: reports.Seconds, Better: reports.Lower,
		Doc: "CPU time of all containers or replicas since the start.",
	}
	restartsMetric = framework.MetricInfo{
		Name: "restarts", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Restarts of all containers since the start, or exits of a process that no fault caused.",
	}
)

// Methods returns ResourceUsage.
func Methods() []framework.Method {
	return []framework.Method{fold.Define[Config](framework.Method{
		Name:    methodName,
		Summary: "Memory, CPU and restarts of the selected pods' containers, from the kubelets, or of a process.",
		PassRule: "No container restarts, and each one was read. On simulated nodes it is inconclusive. A process only has " +
			"to have run.",
		Metrics: []framework.MetricInfo{memoryMetric, cpuMetric, restartsMetric},
	}, newUsage)}
}

// New returns ResourceUsage, not yet started. Its Start takes the first readings, from which CPU time is counted.
// Its Gather waits for a new reading of each running container, because a kubelet may still hold one from before the load.
func New(config Config) *fold.Measurement[Config] {
	return fold.New(methodName, config, newUsage())
}

// usage is the fold of containers or that of a process, as the config says.
type usage struct{ fold.Fold[Config] }

func newUsage() *usage { return &usage{} }

func (u *usage) Attach(sources *fold.Sources, config Config) error {
	if config.Process != "" {
		u.Fold = &processUsage{}
	} else {
		u.Fold = newContainerUsage()
	}
	return u.Fold.Attach(sources, config)
}

func (u *usage) Wait(config Config) fold.Wait {
	if waiter, ok := u.Fold.(fold.Waiter[Config]); ok {
		return waiter.Wait(config)
	}
	return fold.Wait{}
}
