// Package devices measures dynamic resource allocation, on the tool's own clock.
package devices

import (
	"cmp"
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/dra"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	methodName       = "ResourceClaimAllocationLatency"
	defaultThreshold = 5 * time.Minute
	// defaultWait lets the claims that are on their way be allocated, and does not hold a run up for those that are stuck.
	defaultWait = 30 * time.Second
)

var (
	allocationMetric = framework.MetricInfo{
		Name: "claim_allocation", Unit: reports.Seconds, Better: reports.Lower, Distribution: true,
		Doc: "From a claim's first sighting to its first allocation.",
	}
	creationMetric = framework.MetricInfo{
		Name: "pod_create_to_claim_create", Unit: reports.Seconds, Better: reports.Lower, Distribution: true,
		Doc: "From a pod's first sighting to that of a claim which was made for it.",
	}
	allocatedMetric = framework.MetricInfo{
		Name: "allocated", Unit: reports.Count, Better: reports.Neutral,
		Doc: "New claims that were allocated.",
	}
	unallocatedMetric = framework.MetricInfo{
		Name: "unallocated", Unit: reports.Count, Better: reports.Lower, Exact: true,
		Doc: "Claims that still wait for their first allocation.",
	}
	abandonedMetric = framework.MetricInfo{
		Name: "abandoned", Unit: reports.Count, Better: reports.Lower,
		Doc: "Claims that were deleted while they waited.",
	}
)

// Methods describes ResourceClaimAllocationLatency to scenario files.
func Methods() []framework.Method {
	return []framework.Method{fold.Define(framework.Method{
		Name:    methodName,
		Summary: "Times each new ResourceClaim until the scheduler has allocated its devices.",
		PassRule: "Each percentile of claim_allocation is within its threshold, and no claim still waits. " +
			"With no new claim the result is inconclusive.",
		Metrics:    []framework.MetricInfo{allocationMetric, creationMetric, allocatedMetric, unallocatedMetric, abandonedMetric},
		NeedsStart: true,
	}, func() *allocation { return &allocation{} })}
}

// Config selects ResourceClaims, and bounds the time until they are allocated.
type Config struct {
	Namespace     string `json:"namespace" gather:"fixed" doc:"Default: all namespaces."`
	LabelSelector string `json:"labelSelector" gather:"fixed" doc:"Selects claims by label. A pod's claim has the labels that its template gives it."`
	FieldSelector string `json:"fieldSelector" gather:"fixed" doc:"Selects claims by field."`

	Threshold       time.Duration `json:"threshold"       default:"5m" min:"0" limit:"nonzero" bounds:"claim_allocation.p50,claim_allocation.p90,claim_allocation.p99" doc:"The limit on each percentile of claim_allocation."`
	Perc50Threshold time.Duration `json:"perc50Threshold" min:"0" limit:"nonzero" bounds:"claim_allocation.p50" doc:"The limit on claim_allocation.p50. Default: threshold."`
	Perc90Threshold time.Duration `json:"perc90Threshold" min:"0" limit:"nonzero" bounds:"claim_allocation.p90" doc:"The limit on claim_allocation.p90. Default: threshold."`
	Perc99Threshold time.Duration `json:"perc99Threshold" min:"0" limit:"nonzero" bounds:"claim_allocation.p99" doc:"The limit on claim_allocation.p99. Default: threshold."`
	Timeout         time.Duration `json:"timeout" min:"0" limit:"timeout" doc:"How long a gather waits for claims. If this is given, a claim that still waits then fails the result. Default: 30s."`
}

// New returns ResourceClaimAllocationLatency, not yet started. Claims that exist at Start give no sample.
func New(config Config) *fold.Measurement[Config] { return fold.New(methodName, config, &allocation{}) }

// Validate reports all that is wrong with the config.
func (c Config) Validate() error {
	return errors.Join(selection.Validate(c.query()), params.Validate(c))
}

func (c Config) query() framework.Query {
	return framework.Query{
		APIVersion: dra.APIVersion, Kind: dra.Claims.Kind,
		Namespace: c.Namespace, LabelSelector: c.LabelSelector, FieldSelector: c.FieldSelector,
	}
}

// limits starts with the limit on p99.
func (c Config) limits() []params.Limit {
	all := cmp.Or(c.Threshold, defaultThreshold)
	return params.Thresholds{All: all, P50: c.Perc50Threshold, P90: c.Perc90Threshold, P99: c.Perc99Threshold}.Limits()
}

// longestWait is how long one claim may wait before it counts as stuck.
func (c Config) longestWait() time.Duration { return c.limits()[0].Most }
