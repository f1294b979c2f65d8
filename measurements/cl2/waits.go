package cl2

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/census"
	"github.com/plimsoll/plimsoll/measurements/internal/nodes"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
)

const (
	runningPodsName = "WaitForRunningPods"
	nodesName       = "WaitForNodes"
	claimsName      = "WaitForBoundPVCs"
	volumesName     = "WaitForAvailablePVs"
)

// required returns an error that names the param if it was not given.
func required[T any](param string, value *T) error {
	if value == nil {
		return errors.New(param + " is required")
	}
	return nil
}

type runningPodsConfig struct {
	DesiredPodCount *int `json:"desiredPodCount" min:"0" limit:"true" doc:"Exactly how many pods must be Running and Ready. Required."`
	selection.Objects

	Timeout         time.Duration `json:"timeout"         default:"1m" min:"0" limit:"timeout" doc:""`
	RefreshInterval time.Duration `json:"refreshInterval" doc:"No effect: the wait ends at the event that satisfies it."`
	IsFatal         bool          `json:"isFatal"         doc:"Whether a failure ends the run."`
}

func (c runningPodsConfig) Validate() error {
	return errors.Join(required("desiredPodCount", c.DesiredPodCount), selection.Validate(c.Query()), params.Validate(c))
}

func (c runningPodsConfig) Needs() framework.Needs { return framework.Needs{Fatal: c.IsFatal} }

func (c runningPodsConfig) Goal() census.Goal {
	return exactly(*c.DesiredPodCount, "ready "+selection.Describe("pods", c.Query())+" and no others", c.Timeout)
}

func exactly(count int, what string, timeout time.Duration) census.Goal {
	return census.Goal{What: fmt.Sprint(count, " ", what), Least: count, Most: count, Timeout: cmp.Or(timeout, time.Minute)}
}

func runningPodsMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     runningPodsName,
		Summary:  "Waits until exactly so many selected pods are Running and Ready.",
		PassRule: "Within the timeout desiredPodCount pods are ready, and any others have Succeeded or Failed.",
		Metrics:  census.PodMetrics(), SingleCall: true,
	}, blank[census.Pods[runningPodsConfig]])
}

type nodesConfig struct {
	MinDesiredNodeCount *int `json:"minDesiredNodeCount" min:"0" limit:"true" doc:"The fewest usable nodes. Required."`
	MaxDesiredNodeCount *int `json:"maxDesiredNodeCount" min:"0" limit:"true" doc:"The most usable nodes. Required."`
	selection.Objects
	Timeout         time.Duration `json:"timeout"         default:"30m" min:"0" limit:"timeout" doc:""`
	RefreshInterval time.Duration `json:"refreshInterval" doc:"No effect: the wait ends at the event that satisfies it."`
}

func (c nodesConfig) Validate() error {
	err := errors.Join(required("minDesiredNodeCount", c.MinDesiredNodeCount), required("maxDesiredNodeCount", c.MaxDesiredNodeCount))
	if err == nil && *c.MinDesiredNodeCount > *c.MaxDesiredNodeCount {
		err = errors.New("minDesiredNodeCount is above maxDesiredNodeCount")
	}
	return errors.Join(err, selection.Validate(c.Query()), params.Validate(c))
}

func (c nodesConfig) Goal() census.Goal {
	least, most := *c.MinDesiredNodeCount, *c.MaxDesiredNodeCount
	what := fmt.Sprintf("%d to %d usable %s", least, most, selection.Describe("nodes", c.Query()))
	return census.Goal{What: what, Least: least, Most: most, Timeout: cmp.Or(c.Timeout, 30*time.Minute)}
}

func (c nodesConfig) Count(into *census.Census, sources *fold.Sources) {
	nodes.CountUsable(into, sources, c.Query())
}

func nodesMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     nodesName,
		Summary:  "Waits for a number of nodes that are Ready, uncordoned and free of the built-in condition taints.",
		PassRule: "Within the timeout their number is within the bounds.",
		Metrics:  census.Metrics(), SingleCall: true,
	}, blank[census.Wait[nodesConfig]])
}

type claimsConfig struct {
	DesiredPVCCount *int `json:"desiredPVCCount" min:"0" limit:"true" doc:"Exactly how many claims must be Bound. Required."`
	selection.Objects
	Timeout time.Duration `json:"timeout" default:"1m" min:"0" limit:"timeout" doc:""`
}

func (c claimsConfig) Validate() error {
	return errors.Join(required("desiredPVCCount", c.DesiredPVCCount), selection.Validate(c.Query()), params.Validate(c))
}

func (c claimsConfig) Goal() census.Goal {
	return exactly(*c.DesiredPVCCount, "bound "+selection.Describe("claims", c.Query()), c.Timeout)
}

func (c claimsConfig) Count(into *census.Census, sources *fold.Sources) {
	into.CountClaims(sources, c.Query())
}

func claimsMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     claimsName,
		Summary:  "Waits until exactly so many PersistentVolumeClaims are Bound.",
		PassRule: "Within the timeout desiredPVCCount claims are Bound, and any others are Pending.",
		Metrics:  census.Metrics(), SingleCall: true,
	}, blank[census.Wait[claimsConfig]])
}

type volumesConfig struct {
	DesiredPVCount *int    `json:"desiredPVCount" min:"0" limit:"true" doc:"Exactly how many volumes must be Available or Bound. Required."`
	Provisioner    *string `json:"provisioner"    doc:"Only volumes that this provisioner made count, or all if it is empty. Required."`
	selection.Objects
	Timeout time.Duration `json:"timeout" default:"1m" min:"0" limit:"timeout" doc:""`
}

func (c volumesConfig) Validate() error {
	return errors.Join(required("desiredPVCount", c.DesiredPVCount), required("provisioner", c.Provisioner),
		selection.Validate(c.Query()), params.Validate(c))
}

func (c volumesConfig) Goal() census.Goal {
	volumes := selection.Describe("volumes of "+cmp.Or(*c.Provisioner, "any provisioner"), c.Query())
	return exactly(*c.DesiredPVCount, "available or bound "+volumes, c.Timeout)
}

func (c volumesConfig) Count(into *census.Census, sources *fold.Sources) {
	into.CountVolumes(sources, c.Query(), *c.Provisioner)
}

func volumesMethod() framework.Method {
	return fold.Define(framework.Method{
		Name:     volumesName,
		Summary:  "Waits until exactly so many PersistentVolumes of a provisioner are Available or Bound.",
		PassRule: "Within the timeout desiredPVCount volumes are Available or Bound, and any others are Pending.",
		Metrics:  census.Metrics(), SingleCall: true,
	}, blank[census.Wait[volumesConfig]])
}
