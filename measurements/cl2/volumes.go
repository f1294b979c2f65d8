package cl2

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
)

const claimsName, volumesName = "WaitForBoundPVCs", "WaitForAvailablePVs"

type volume struct {
	phase       corev1.PersistentVolumePhase
	provisioner string
}

var (
	claimView  = framework.NewView(func(c *corev1.PersistentVolumeClaim) corev1.PersistentVolumeClaimPhase { return c.Status.Phase }, "status.phase")
	volumeView = framework.NewView(func(v *corev1.PersistentVolume) volume {
		return volume{v.Status.Phase, v.Annotations["pv.kubernetes.io/provisioned-by"]}
	}, "metadata.annotations", "status.phase")
)

type claimsConfig struct {
	DesiredPVCCount *int `json:"desiredPVCCount" doc:"Exactly how many claims must be Bound. Required."`
	selector
	Timeout time.Duration `json:"timeout" doc:"Default: 1m."`
}

func (c claimsConfig) Validate() error {
	return errors.Join(requiredCount("desiredPVCCount", c.DesiredPVCCount), selection.Validate(c.query()), selection.NotNegative("timeout", c.Timeout))
}

func claimsMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: claimsName, Summary: "Waits until exactly so many PersistentVolumeClaims are Bound.",
		PassRule: "Within the timeout desiredPVCCount claims are Bound, and any others are Pending.",
		Metrics:  []framework.MetricInfo{foundMetric, othersMetric}, SingleCall: true,
	}, func(config claimsConfig) *countWait {
		standingOf := func(claim *framework.Object[corev1.PersistentVolumeClaimPhase]) (standing, string) {
			switch claim.Value {
			case corev1.ClaimBound:
				return wanted, ""
			case corev1.ClaimPending, "":
				return pending, "Pending"
			default:
				return broken, string(claim.Value)
			}
		}
		return &countWait{
			method: claimsName, timeout: cmp.Or(config.Timeout, time.Minute), done: exactly(*config.DesiredPVCCount),
			goal: fmt.Sprintf("%d bound %s", *config.DesiredPVCCount, selection.Describe("claims", config.query())),
			watch: func(loop *framework.Loop, c *census) {
				framework.Watch(loop, claimView, config.query(), func(e framework.Event[corev1.PersistentVolumeClaimPhase]) { countEvent(c, e, standingOf) })
			},
		}
	})
}

func exactly(count int) func(*census) bool {
	return func(c *census) bool { return c.counts[wanted] == count && c.counts[broken] == 0 }
}

type volumesConfig struct {
	DesiredPVCount *int   `json:"desiredPVCount" doc:"Exactly how many volumes must be Available or Bound. Required."`
	Provisioner    string `json:"provisioner"    doc:"Only volumes that this provisioner made count. Required."`
	selector
	Timeout time.Duration `json:"timeout" doc:"Default: 1m."`
}

func (c volumesConfig) Validate() error {
	err := errors.Join(requiredCount("desiredPVCount", c.DesiredPVCount), selection.Validate(c.query()), selection.NotNegative("timeout", c.Timeout))
	if c.Provisioner == "" {
		err = errors.Join(err, errors.New("provisioner is required"))
	}
	return err
}

func volumesMethod() framework.Method {
	return framework.Define(framework.Method{
		Name: volumesName, Summary: "Waits until exactly so many PersistentVolumes of a provisioner are Available or Bound.",
		PassRule: "Within the timeout desiredPVCount volumes are Available or Bound, and any others are Pending.",
		Metrics:  []framework.MetricInfo{foundMetric, othersMetric}, SingleCall: true,
	}, func(config volumesConfig) *countWait {
		standingOf := func(v *framework.Object[volume]) (standing, string) {
			switch phase := v.Value.phase; {
			case v.Value.provisioner != config.Provisioner:
				return uncounted, ""
			case phase == corev1.VolumeAvailable || phase == corev1.VolumeBound:
				return wanted, ""
			case phase == corev1.VolumePending || phase == "":
				return pending, "Pending"
			default:
				return broken, string(phase)
			}
		}
		return &countWait{
			method: volumesName, timeout: cmp.Or(config.Timeout, time.Minute), done: exactly(*config.DesiredPVCount),
			goal: fmt.Sprintf("%d available or bound %s", *config.DesiredPVCount, selection.Describe("volumes of "+config.Provisioner, config.query())),
			watch: func(loop *framework.Loop, c *census) {
				framework.Watch(loop, volumeView, config.query(), func(e framework.Event[volume]) { countEvent(c, e, standingOf) })
			},
		}
	})
}
