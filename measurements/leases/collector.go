package leases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	collectName   = "LeaseGarbageCollection"
	defaultPeriod = 15 * time.Second
)

var (
	metricCulled      = count("culled", reports.Neutral, "Expired leases that the collector deleted.")
	metricWouldCull   = count("would_cull", reports.Neutral, "With dryRun, the leases that it would have deleted.")
	metricAlreadyGone = count("already_gone", reports.Neutral, "Leases that someone else deleted between the list and the delete.")
	metricConflicts   = count("conflicts", reports.Neutral, "Leases that changed between the list and the delete, and were kept.")
	metricUndated     = count("malformed", reports.Lower, "Malformed leases in the last pass. They have no expiry, and are kept.")
	metricPasses      = count("passes", reports.Neutral, "Passes whose list succeeded.")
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
	Period        time.Duration `json:"period"        doc:"The pause between passes. Default: 15s."`
	Grace         time.Duration `json:"grace"         doc:"How long a lease is left alone after its expiry, to allow for clock skew."`
	DryRun        bool          `json:"dryRun"        doc:"Count what would be deleted, and write nothing."`
}

// Validate returns all that is wrong with the config.
func (c CollectorConfig) Validate() error {
	var problems []error
	requirements, err := labels.ParseToRequirements(c.LabelSelector)
	if err != nil {
		problems = append(problems, fmt.Errorf("labelSelector: %w", err))
	} else if !slices.ContainsFunc(requirements, needsLabel) {
		problems = append(problems, errors.New("labelSelector is required, and must ask for a label that the leases have: else every expired lease would be deleted"))
	}
	if c.Period < 0 || c.Grace < 0 {
		problems = append(problems, errors.New("period and grace must not be negative"))
	}
	return errors.Join(problems...)
}

func needsLabel(r labels.Requirement) bool {
	return r.Operator() != selection.NotEquals && r.Operator() != selection.NotIn && r.Operator() != selection.DoesNotExist
}

// Collector is the measurement LeaseGarbageCollection. It makes a pass at Start, one
// every period until it or its environment is closed, and one at each Gather.
type Collector struct {
	config CollectorConfig
	env    *framework.Env
	loop   *framework.Loop
	client rest.Interface
	// turn is held for the length of a pass, so that the collector never races itself.
	turn chan struct{}
	// spared is what the last dry run would have deleted. It belongs to whoever holds the turn.
	spared map[types.UID]bool

	// The rest belongs to the loop.
	calls                                            calls
	passes, undated                                  int
	culled, wouldCull, alreadyGone, conflicts, maybe int
	matched                                          bool
}

// NewCollector returns a collector that has yet to be started.
func NewCollector(config CollectorConfig) *Collector {
	return &Collector{config: config, turn: make(chan struct{}, 1)}
}

// Start makes the first pass. It fails if the server refuses the list; other faults are left to later passes.
func (c *Collector) Start(ctx context.Context, env *framework.Env) error {
	if err := c.config.Validate(); err != nil {
		return err
	}
	if c.loop != nil {
		return errors.New(collectName + " was started twice")
	}
	config := env.Config()
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := coordinationclient.NewForConfig(config)
	if err != nil {
		return err
	}
	c.env, c.loop, c.client = env, env.NewLoop(), client.RESTClient()
	if err := cmp.Or(c.pass(ctx).listErr, ctx.Err()); refused(err) || ctx.Err() != nil {
		c.loop.Close()
		return fmt.Errorf("list %s: %w", c.describe(), err)
	}
	c.scheduleNext()
	return nil
}

func (c *Collector) scheduleNext() {
	c.loop.After(cmp.Or(c.config.Period, defaultPeriod), func() {
		c.env.Go(func(ctx context.Context) {
			c.pass(ctx)
			c.scheduleNext()
		})
	})
}

// Gather makes one more pass, and reports on all of them.
func (c *Collector) Gather(ctx context.Context) (reports.Result, error) {
	if c.loop == nil {
		return reports.Result{}, errors.New(collectName + " was gathered before it was started")
	}
	last := c.pass(ctx)
	r := reports.Result{Method: collectName}
	c.loop.Do(func() {
		if c.passes > 0 {
			c.measure(&r, last.listErr != nil || last.deleteErr != nil)
		}
		c.calls.report(&r)
		switch {
		case last.listErr != nil:
			r.Doubt(fmt.Sprintf("cannot list %s: %v", c.describe(), last.listErr))
		case refused(last.deleteErr):
			r.Decide("", reports.Fail, fmt.Sprintf("expired leases remain: %v", last.deleteErr))
		case last.deleteErr != nil:
			r.Doubt(fmt.Sprintf("expired leases may remain: %v", last.deleteErr))
		case !c.matched:
			r.Decide(metricCulled.Name, reports.Inconclusive, "there were no "+c.describe())
		default:
			r.Decide("", reports.Pass, "")
		}
	})
	return r, nil
}

// Close ends the periodic passes before the environment does. One that is under way finishes.
func (c *Collector) Close() {
	if c.loop != nil {
		c.loop.Close()
	}
}

func (c *Collector) measure(r *reports.Result, unfinished bool) {
	most := float64(c.culled + c.maybe)
	if unfinished && !c.config.DryRun {
		most = math.Inf(1)
	}
	r.Add(metricCulled.Of(float64(c.culled), c.passes).Between(float64(c.culled), most))
	if c.config.DryRun {
		r.Add(metricWouldCull.Of(float64(c.wouldCull), c.passes))
	}
	r.Add(
		metricAlreadyGone.Of(float64(c.alreadyGone), c.passes), metricConflicts.Of(float64(c.conflicts), c.passes),
		metricUndated.Of(float64(c.undated), 1), metricPasses.Of(float64(c.passes), c.passes),
	)
}

func (c *Collector) describe() string {
	return Config{Namespace: c.config.Namespace, LabelSelector: c.config.LabelSelector}.describe()
}

// refused reports whether asking again would get the same answer.
func refused(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) }
