// Package reconciles judges the reconciles of a controller-runtime operator that runs as a process.
// The operator's own counters do not tell a conflict from a failure, so it reads the proxy's count of conflicts beside them.
package reconciles

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
	"github.com/plimsoll/plimsoll/reports"
)

const methodName = "Reconciles"

// The families that controller-runtime serves. Its older versions lack terminalFamily.
const (
	resultsFamily  = "controller_runtime_reconcile_total"
	errorsFamily   = "controller_runtime_reconcile_errors_total"
	terminalFamily = "controller_runtime_terminal_reconcile_errors_total"
	timeFamily     = "controller_runtime_reconcile_time_seconds"
)

// Config is the params of Reconciles.
type Config struct {
	Process string `json:"process" doc:"The name that a process step gives. Required."`
	Port    string `json:"port"    doc:"The name of the process's port that serves /metrics. Required."`
}

// Validate reports what is wrong with the config.
func (c Config) Validate() error {
	if c.Process == "" || c.Port == "" {
		return errors.New("process and port are required")
	}
	return nil
}

// Needs names the process and the port that a scenario must have.
func (c Config) Needs() framework.Needs { return c.target().Needs() }

func (c Config) target() scrape.Target { return scrape.Target{Process: c.Process, Port: c.Port} }

var (
	byController = []framework.Label{{Name: "controller"}}

	succeededMetric = framework.MetricInfo{
		Name: "succeeded", Unit: reports.Count, Better: reports.Neutral, Labels: byController,
		Doc: "Reconciles that returned no error, whether or not they asked for another.",
	}
	errorsMetric = framework.MetricInfo{
		Name: "errors", Unit: reports.Count, Better: reports.Neutral, Labels: byController,
		Doc: "Reconciles that returned an error, conflicts included.",
	}
	failedMetric = framework.MetricInfo{
		Name: "failed", Unit: reports.Count, Better: reports.Lower,
		Doc: "The errors of all controllers, less one for each request that was answered with 409.",
	}
	terminalMetric = framework.MetricInfo{
		Name: "terminal", Unit: reports.Count, Better: reports.Lower,
		Doc: "Errors after which a controller does not try again.",
	}
	timeMetric = framework.MetricInfo{
		Name: "time", Distribution: true, Unit: reports.Seconds, Better: reports.Lower,
		Doc: "How long a reconcile took, to within a bucket. Absent if there was none.",
	}
)

// Methods returns Reconciles.
func Methods() []framework.Method {
	return []framework.Method{fold.Define[Config](framework.Method{
		Name:     methodName,
		Summary:  "The reconciles of a controller-runtime operator, with conflicts told apart from failures.",
		PassRule: "No controller had only errors, unless conflicts explain them.",
		Metrics:  []framework.MetricInfo{succeededMetric, errorsMetric, failedMetric, terminalMetric, timeMetric},
	}, func() *counter { return &counter{} })}
}

// New returns a measurement that is not yet started.
func New(config Config) framework.Measurement { return fold.New(methodName, config, &counter{}) }

// counter adds up the operator's counters and its conflicts from the first reading to the last.
type counter struct {
	totals      scrape.Totals
	first, last *reading
	senseless   string
}

func (c *counter) Attach(sources *fold.Sources, config Config) error {
	*c = counter{}
	fold.Poll(sources, probe(sources.Env(), config), c.onReading)
	return nil
}

func (c *counter) onReading(r fold.Reading[reading]) {
	round := r.Value.Round
	c.senseless = cmp.Or(c.senseless, round.Senseless)
	c.totals.AddRound(round)
	if r.Err == nil {
		c.first, c.last = cmp.Or(c.first, &r.Value), &r.Value
	}
}

// increases adds up a family's series by controller, without those whose result is skipped.
func (c *counter) increases(family, skipped string) (byName map[string]float64, sum float64) {
	byName = map[string]float64{}
	for _, series := range c.totals.Increases(family) {
		if skipped == "" || series.Labels["result"] != skipped {
			byName[series.Labels["controller"]] += series.Buckets.Count()
			sum += series.Buckets.Count()
		}
	}
	return byName, sum
}

// doubt says why the counts cannot be judged, or nothing.
func (c *counter) doubt(config Config) string {
	switch {
	case c.senseless != "":
		return config.target().Describe() + ": " + c.senseless
	case c.last == nil || c.totals.Scrapes == 0:
		return config.target().Describe() + " never answered"
	case len(c.totals.Increases(resultsFamily)) == 0:
		return fmt.Sprintf("%s never served %s: no controller of controller-runtime has started", config.target().Describe(), resultsFamily)
	}
	return ""
}

func (c *counter) Write(sheet *fold.Sheet, config Config) {
	if reason := c.doubt(config); reason != "" {
		sheet.Doubt(reason)
		return
	}
	succeeded, _ := c.increases(resultsFamily, "error")
	errored, allErrors := c.increases(errorsFamily, "")
	_, terminal := c.increases(terminalFamily, "")
	conflicts := float64(c.last.ConflictsAfter - c.first.ConflictsBefore)
	samples := c.totals.Scrapes

	sheet.Decide("", reports.Pass, "")
	for _, name := range slices.Sorted(maps.Keys(succeeded)) {
		sheet.With("controller", name).Total(succeededMetric.Of(succeeded[name], samples))
	}
	for _, name := range slices.Sorted(maps.Keys(errored)) {
		sheet.With("controller", name).Total(errorsMetric.Of(errored[name], samples))
		if succeeded[name] == 0 && errored[name] > conflicts {
			reason := fmt.Sprintf("controller %s failed all its %.0f reconciles: see the log of process %s", name, errored[name], config.Process)
			sheet.Decide(failedMetric.Name, reports.Fail, reason)
		}
	}
	sheet.Total(failedMetric.Of(max(allErrors-conflicts, 0), samples), terminalMetric.Of(terminal, samples))
	c.writeTimes(sheet)
	if lost := c.last.Round.Unseen + c.totals.Unseen; lost > 0 {
		sheet.Doubt(fmt.Sprintf("up to %s of counts were lost, as a replica ended between two scrapes", lost.Round(time.Millisecond)))
	}
}

func (c *counter) writeTimes(sheet *fold.Sheet) {
	var times scrape.Series
	for _, series := range c.totals.Increases(timeFamily) {
		times = series.Plus(times)
	}
	sheet.OfHistogram().Current(times.Buckets.Metrics(timeMetric.Like())...)
}
