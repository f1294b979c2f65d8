// Package resources measures the memory, CPU and restarts of containers. It reads the kubelets'
// resource metrics through the API server, so it needs neither Prometheus nor metrics-server.
package resources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework"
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
	Period        time.Duration `json:"period"        doc:"The time between scrapes. A kubelet has a new reading every 10 to 20 seconds. Default: 5s."`
	Timeout       time.Duration `json:"timeout"       doc:"How long a gather waits for a new reading of each running container. Default: 1m."`
}

// Validate reports all that is wrong with the config.
func (c Config) Validate() error {
	return errors.Join(selection.Validate(c.query()), selection.NotNegative("period", c.Period), selection.NotNegative("timeout", c.Timeout))
}

func (c Config) query() framework.Query {
	return framework.Query{Namespace: c.Namespace, LabelSelector: c.LabelSelector}
}

var (
	memoryMetric   = framework.MetricInfo{Name: "memory.max", Unit: reports.Bytes, Better: reports.Lower, Doc: "The largest working set read from any one container."}
	cpuMetric      = framework.MetricInfo{Name: "cpu.seconds", Unit: reports.Seconds, Better: reports.Lower, Doc: "CPU time of all containers since the start."}
	restartsMetric = framework.MetricInfo{Name: "restarts", Unit: reports.Count, Better: reports.Lower, Exact: true, Doc: "Restarts of all containers since the start."}
)

// Methods returns ResourceUsage.
func Methods() []framework.Method {
	return []framework.Method{framework.Define(framework.Method{
		Name:     methodName,
		Summary:  "Memory, CPU and restarts of the selected pods' containers, from the kubelets.",
		PassRule: "No container restarts, and each one was read. On simulated nodes it is inconclusive.",
		Metrics:  []framework.MetricInfo{memoryMetric, cpuMetric, restartsMetric},
	}, New)}
}

// Measurement is ResourceUsage.
type Measurement struct {
	config   Config
	env      *framework.Env
	loop     *framework.Loop
	kubelets kubelets
	ledger   *ledger // used on the loop
}

// New returns a measurement that is not yet started.
func New(config Config) *Measurement {
	config.Period, config.Timeout = cmp.Or(config.Period, defaultPeriod), cmp.Or(config.Timeout, defaultTimeout)
	return &Measurement{config: config}
}

// Start takes the first readings, from which CPU time is counted. A second Start does nothing.
func (m *Measurement) Start(ctx context.Context, env *framework.Env) error {
	if err := m.config.Validate(); err != nil || m.loop != nil {
		return err
	}
	core, err := corev1client.NewForConfig(env.Config())
	if err != nil {
		return err
	}
	m.env, m.kubelets, m.ledger = env, kubelets{core}, newLedger(m.config)
	loop := env.NewLoop()
	framework.Watch(loop, podView, m.config.query(), m.ledger.onPod)
	if err := loop.Sync(ctx); err != nil {
		loop.Close()
		return err
	}
	m.loop = loop
	m.scrape(ctx)
	env.Go(func(ctx context.Context) {
		for pause(ctx, m.config.Period) {
			m.scrape(ctx)
		}
	})
	return nil
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// scrape reads each node that runs a selected container.
func (m *Measurement) scrape(ctx context.Context) {
	var nodes []string
	m.loop.Do(func() { nodes = m.ledger.nodesToScrape() })
	m.kubelets.readAll(ctx, nodes, func(node string, readings map[containerID]reading, err error) {
		m.loop.Do(func() { m.ledger.onScrape(node, readings, err, m.env.Now()) })
	})
}

// Gather waits until the kubelets have read each running container anew, since the readings
// that they hold may be from before the load, and reports on everything since Start.
func (m *Measurement) Gather(ctx context.Context) (reports.Result, error) {
	if m.loop == nil {
		return reports.Result{}, selection.ErrNotStarted
	}
	_ = m.loop.CatchUp(ctx, framework.State) // Settle reports a stale view
	timeout := m.config.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = min(timeout, time.Until(deadline)*3/4) // the rest is for catching up
	}
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	held := map[*container]int64{}
	for {
		m.scrape(wait)
		var waiting bool
		m.loop.Do(func() { waiting = m.ledger.awaits(held) })
		if !waiting || !pause(wait, min(gatherPeriod, m.config.Period)) {
			break
		}
	}
	result := reports.Result{Method: methodName}
	m.loop.Settle(ctx, framework.History, 0, func() bool { return true }, func(stale error) {
		if stale != nil {
			result.Doubt(stale.Error())
		}
		if m.ledger.selected == 0 {
			what := "container"
			if m.config.Container != "" {
				what = fmt.Sprintf("container %q", m.config.Container)
			}
			result.Doubt(fmt.Sprintf("no %s of a %s was seen to run", what, selection.Describe("pod", m.config.query())))
		}
		m.ledger.report(&result, held, m.loop.BlindSpells(), m.env.Now())
	})
	return result, nil
}
