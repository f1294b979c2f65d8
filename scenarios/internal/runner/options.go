package runner

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// Options say where and how a scenario runs. With the zero value it gets its own clusters, and writes no report files.
type Options struct {
	// Cluster takes the place of the scenario's first cluster, and Clusters of those that it names.
	// The run cleans up after itself in them, and does not close them.
	Cluster  clusters.Cluster
	Clusters map[string]clusters.Cluster
	// Provider holds the machine's settings. Its KeepAs and Progress give way to Keep and Log.
	Provider clusters.Options
	// ReportDir gets report.json, junit.xml, report.html and commands' output. It must not hold a report yet.
	ReportDir string
	// Timeout, if set, cuts the run short as the end of its context does. Teardown and clean-up come on top.
	Timeout time.Duration
	// CleanupTimeout replaces the scenario's deleteNamespaceTimeout.
	CleanupTimeout time.Duration
	// Keep leaves the run's clusters and objects in place. Faults are undone all the same.
	Keep bool
	// FailOnSkip fails a run in which a measurement, or a part of one, is skipped.
	FailOnSkip bool
	// Record says whether ReportDir gets a recording: "on", "off", or by default "auto", which is on unless a cluster is an existing one.
	Record string
	// RecordLimit is the size in bytes at which the recording ends. Default: 1 GiB.
	RecordLimit int64
	// PrometheusURL is the server that Prometheus queries go to.
	PrometheusURL string
	// Prometheus starts one on this machine for the run, unless there is a PrometheusURL. It scrapes every PrometheusInterval. Default: 5s.
	Prometheus         bool
	PrometheusInterval time.Duration
	// AllowSkip names the methods whose limits may go unjudged. Any other skipped limit makes the run inconclusive.
	AllowSkip []string
	// MetricsAddr, if set, is where live values are served, at /metrics. With no host, that is on loopback.
	MetricsAddr string
	// Workers, if above zero, is how many pods send the phases, requests and churn of the first cluster, in place of this process.
	// WorkerImage holds this version of Plimsoll. It is a name or, for a kind cluster, an archive that ends in .tar.
	// WorkerContext, if set, is the kubeconfig context of another cluster for them to run in.
	Workers       int
	WorkerImage   string
	WorkerContext string
	// CommandOutput, if set, gets a copy of commands' output.
	CommandOutput io.Writer
	// Log is told what has happened, and Status what is going on, a line at a time. Calls never overlap. Both may be nil.
	Log    func(line string)
	Status func(line string)
}

// check refuses options that are wrong in themselves, or wrong for the scenario.
func (o Options) check(scenario *plan.Scenario) error {
	problems := []error{o.checkRecording(), o.checkWorkers(scenario)}
	for _, name := range slices.Sorted(maps.Keys(o.Clusters)) {
		if scenario.ClusterIndex(name) < 0 {
			problems = append(problems, fmt.Errorf("scenario %s has no cluster named %q", scenario.Name, name))
		}
	}
	if o.PrometheusInterval < 0 {
		problems = append(problems, errors.New("the time between Prometheus' scrapes cannot be negative"))
	}
	return errors.Join(problems...)
}

func (o Options) checkRecording() error {
	switch {
	case !slices.Contains([]string{"", "auto", recordOn, recordOff}, o.Record):
		return fmt.Errorf("--record is %q: use auto, on or off", o.Record)
	case o.Record == recordOn && o.ReportDir == "":
		return errors.New("a recording needs a report folder")
	case o.RecordLimit < 0:
		return errors.New("--record-limit must not be negative")
	}
	return nil
}

// borrowed returns the caller's own cluster for the one at that index in the scenario, or nil.
func (o Options) borrowed(scenario *plan.Scenario, index int) clusters.Cluster {
	if index == 0 && o.Cluster != nil {
		return o.Cluster
	}
	return o.Clusters[scenario.Clusters[index].Name]
}
