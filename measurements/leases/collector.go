package leases

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	collectName   = "LeaseGarbageCollection"
	defaultPeriod = 15 * time.Second
)

var (
	metricCulled = count("culled", reports.Neutral,
		"Expired leases that the collector deleted.")
	metricWouldCull = count("would_cull", reports.Neutral,
		"With dryRun, the leases that it would have deleted.")
	metricAlreadyGone = count("already_gone", reports.Neutral,
		"Leases that someone else deleted between the list and the delete.")
	metricConflicts = count("conflicts", reports.Neutral,
		"Leases that changed between the list and the delete, and were kept.")
	metricUndated = count("malformed", reports.Lower,
		"Malformed leases in the last pass. They have no expiry, and are kept.")
	metricPasses = count("passes", reports.Neutral,
		"Passes whose list succeeded.")
)

func collectMethod() framework.Method {
	return framework.Method{
		Name:     collectName,
		Summary:  "Deletes the expired leases of a selector, periodically, sparing any that is renewed meanwhile.",
		PassRule: "The selector matched a lease, and the pass at gather could list the leases and delete the expired ones.",
		Metrics: []framework.MetricInfo{
			metricCulled, metricWouldCull, metricAlreadyGone, metricConflicts, metricUndated, metricPasses,
			metricLists, metricDeletes, metricListLatency, metricDeleteLatency,
		},
	}
}

// CollectorConfig is the params of LeaseGarbageCollection.
type CollectorConfig struct {
	Namespace     string        `json:"namespace"     doc:"The leases' namespace. Default: all."`
	LabelSelector string        `json:"labelSelector" doc:"Selects the leases that may be deleted. Required, and must ask for some label."`
	Period        time.Duration `json:"period"        default:"15s" min:"0" doc:"The pause between passes."`
	Grace         time.Duration `json:"grace" min:"0" doc:"How long a lease is left alone after its expiry, to allow for clock skew."`
	DryRun        bool          `json:"dryRun"        doc:"Count what would be deleted, and write nothing."`
}

// Validate returns all that is wrong with the config.
func (c CollectorConfig) Validate() error {
	problems := []error{params.Validate(c)}
	requirements, err := labels.ParseToRequirements(c.LabelSelector)
	if err != nil {
		problems = append(problems, fmt.Errorf("labelSelector: %w", err))
	} else if !slices.ContainsFunc(requirements, needsLabel) {
		problems = append(problems, errors.New("labelSelector is required, and must ask for a label that the leases have: "+
			"else every expired lease would be deleted"))
	}
	return errors.Join(problems...)
}

func needsLabel(r labels.Requirement) bool {
	negations := []selection.Operator{selection.NotEquals, selection.NotIn, selection.DoesNotExist}
	return !slices.Contains(negations, r.Operator())
}

func (c CollectorConfig) describe() string {
	return Config{Namespace: c.Namespace, LabelSelector: c.LabelSelector}.describe()
}

// Collector is the measurement LeaseGarbageCollection. It makes a pass at Start, one every period until it or its
// environment is closed, and one at each Gather.
// Start fails if the server refuses the list; other faults are left to later passes.
type Collector struct {
	*collectorHost
	fold *collector
}

type collectorHost = fold.Measurement[CollectorConfig]

// NewCollector returns a collector that has yet to be started.
func NewCollector(config CollectorConfig) *Collector {
	c := &collector{}
	return &Collector{fold.New(collectName, config, c), c}
}

// Close ends the periodic passes before the environment does. One that is under way finishes.
func (c *Collector) Close() {
	_ = fold.Peek(c, func() { // with no start there is nothing to end
		c.fold.closed = true
		c.fold.stopTimer()
	})
}

type collector struct {
	stopTimer func()
	closed    bool

	requestStats requestStats
	last         pass
	// The rest is of the passes whose list succeeded.
	passes, matched, undated, wouldCull int
}

func (c *collector) Attach(sources *fold.Sources, config CollectorConfig) error {
	*c = collector{stopTimer: func() {}}
	sweeper, err := newSweeper(sources.Env(), config)
	if err != nil {
		return err
	}
	var passes *fold.Source
	probe := fold.Probe[pass]{Read: sweeper.sweep, Cumulative: true, Close: sweeper.close}
	passes = fold.Poll(sources, probe, func(r fold.Reading[pass]) {
		c.add(r.Value)
		c.stopTimer()
		if !c.closed {
			c.stopTimer = sources.After(cmp.Or(config.Period, defaultPeriod), passes.Again)
		}
	})
	return nil
}

func (c *collector) add(p pass) {
	for _, call := range p.Calls {
		c.requestStats.add(call)
	}
	c.last = p
	if p.ListError == "" {
		c.passes++
		c.undated = p.Undated
		c.matched += p.Matched
		c.wouldCull += p.WouldCull
	}
}

func (c *collector) Write(sheet *fold.Sheet, config CollectorConfig) {
	if c.passes > 0 {
		c.writeTotals(sheet, config.DryRun)
	}
	c.requestStats.write(sheet)
	switch last := c.last; {
	case last.ListError != "":
		sheet.Doubt("cannot list " + config.describe() + ": " + last.ListError)
	case last.DeleteRefused:
		sheet.Decide("", reports.Fail, "expired leases remain: "+last.DeleteError)
	case last.DeleteError != "":
		sheet.Doubt("expired leases may remain: " + last.DeleteError)
	case c.matched == 0:
		sheet.Decide(metricCulled.Name, reports.Inconclusive, "there were no "+config.describe())
	default:
		sheet.Decide("", reports.Pass, "")
	}
}

func (c *collector) writeTotals(sheet *fold.Sheet, dryRun bool) {
	total := func(info framework.MetricInfo, n int) reports.Metric { return info.Of(float64(n), c.passes) }
	// The server may have acted on a delete that went unanswered.
	culled := c.requestStats.deletes(http.StatusOK)
	most := float64(culled + c.requestStats.deletes(0) + c.requestStats.deletes(http.StatusGatewayTimeout))
	if !dryRun && (c.last.ListError != "" || c.last.DeleteError != "") {
		most = math.Inf(1)
	}
	sheet.Count(total(metricCulled, culled).Between(float64(culled), most))
	if dryRun {
		sheet.Count(total(metricWouldCull, c.wouldCull))
	}
	sheet.Count(total(metricAlreadyGone, c.requestStats.deletes(http.StatusNotFound)))
	sheet.Count(total(metricConflicts, c.requestStats.deletes(http.StatusConflict)))
	sheet.Count(total(metricPasses, c.passes))
	sheet.Current(metricUndated.Of(float64(c.undated), 1))
}
