package devices_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/frameworktest"
	objects "github.com/plimsoll/plimsoll/hack/testobjects"
	"github.com/plimsoll/plimsoll/measurements/devices"
	"github.com/plimsoll/plimsoll/measurements/internal/resulttest"
	"github.com/plimsoll/plimsoll/reports"
)

func newClaim(name string) *unstructured.Unstructured { return objects.ResourceClaim("shop", name) }

func claimOf(pod *corev1.Pod) *unstructured.Unstructured {
	claim := newClaim(pod.Name + "-gpu")
	objects.Own(pod, "v1", "Pod", claim)
	return claim
}

func allocateIn(c *frameworktest.Cluster, claim *unstructured.Unstructured, d time.Duration) {
	c.Apply(claim)
	c.Advance(d)
	c.Apply(objects.Allocated(claim))
}

func podWithTemplate(name string) *corev1.Pod {
	pod := objects.Pod("shop", name)
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: ptr.To("one")}}
	return pod
}

func withClaimMade(pod *corev1.Pod) *corev1.Pod {
	pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: ptr.To(pod.Name + "-gpu")}}
	return pod
}

func TestOnlyTheFirstAllocationIsTimed(t *testing.T) {
	c, m := frameworktest.New(t), devices.New(devices.Config{})
	c.Start(m)
	pod := podWithTemplate("web")
	c.Apply(pod)
	c.Advance(time.Second)
	claim := claimOf(pod)
	allocateIn(c, claim, 2*time.Second)
	c.Apply(withClaimMade(pod))
	delete(claim.Object, "status")
	allocateIn(c, claim, time.Hour)
	delete(claim.Object, "status")
	c.Apply(claim)

	result := c.Gather(m)
	resulttest.Check(t, result, reports.Pass,
		"claim_allocation.max == 2s", "pod_create_to_claim_create.max == 1s", "allocated == 1", "unallocated == 0", "abandoned == 0")
	resulttest.Declared(t, devices.Methods()[0], result)
}

func TestAClaimMayBeSeenBeforeItsPod(t *testing.T) {
	c, m := frameworktest.New(t), devices.New(devices.Config{})
	c.Start(m)
	pod := withClaimMade(podWithTemplate("web"))
	pod.UID = "web"
	allocateIn(c, claimOf(pod), time.Second)
	c.Apply(pod)
	resulttest.Check(t, c.Gather(m), reports.Pass, "pod_create_to_claim_create.max == 0s")
}

func TestThresholds(t *testing.T) {
	for config, verdict := range map[devices.Config]reports.Verdict{
		{}:                             reports.Pass,
		{Threshold: 10 * time.Second}:  reports.Pass,
		{Threshold: 9 * time.Second}:   reports.Fail,
		{Perc50Threshold: time.Second}: reports.Fail,
		{Threshold: 5 * time.Second, Perc90Threshold: 9 * time.Second, Perc99Threshold: time.Minute}: reports.Pass,
	} {
		c, m := frameworktest.New(t), devices.New(config)
		c.Start(m)
		for i := 1; i <= 10; i++ {
			allocateIn(c, newClaim(fmt.Sprint("c", i)), time.Duration(i)*time.Second)
		}
		resulttest.Check(t, c.Gather(m), verdict, "claim_allocation.p50 == 5s")
	}
}

func TestOneWaitingClaimAmongHundredsIsNoPass(t *testing.T) {
	for name, tc := range map[string]struct {
		config devices.Config
		age    time.Duration
		want   reports.Verdict
	}{
		"within the limit":   {devices.Config{}, time.Second, reports.Inconclusive},
		"past the limit":     {devices.Config{}, 5 * time.Minute, reports.Fail},
		"past a short limit": {devices.Config{Threshold: time.Second}, 0, reports.Fail},
		"past the timeout":   {devices.Config{Timeout: time.Second}, 0, reports.Fail},
	} {
		t.Run(name, func(t *testing.T) {
			c, m := frameworktest.New(t), devices.New(tc.config)
			c.Start(m)
			for i := range 300 {
				allocateIn(c, newClaim(fmt.Sprint("c", i)), time.Millisecond)
			}
			c.Apply(newClaim("stuck"))
			c.Advance(tc.age)
			result := c.Gather(m)
			resulttest.Check(t, result, tc.want, "claim_allocation.p50 == 1ms", "unallocated == 1")
			resulttest.Says(t, result, "claims that wait for devices", "shop/stuck")
		})
	}
}

func TestAClaimThatIsDeletedWhileItWaitsCountsWithItsWait(t *testing.T) {
	c, m := frameworktest.New(t), devices.New(devices.Config{Threshold: time.Minute})
	c.Start(m)
	allocateIn(c, newClaim("quick"), time.Second)
	stuck := newClaim("stuck")
	c.Apply(stuck)
	c.Advance(2 * time.Minute)
	c.Delete(stuck)
	resulttest.Check(t, c.Gather(m), reports.Fail, "abandoned == 1", "unallocated == 0")
}

func TestEarlierClaimsCountOnlyIfAPodWaitsForThem(t *testing.T) {
	c, m := frameworktest.New(t), devices.New(devices.Config{Timeout: time.Second})
	pod := objects.Pod("shop", "web")
	c.Apply(pod)
	held := claimOf(pod)
	c.Apply(newClaim("spare"), objects.Allocated(newClaim("used")), held)
	c.Start(m)
	allocateIn(c, newClaim("new"), time.Second)
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Fail, "unallocated == 1")
	resulttest.Says(t, result, "shop/web-gpu")

	c.Apply(objects.Allocated(held))
	resulttest.Check(t, c.Gather(m), reports.Pass, "allocated == 1", "claim_allocation.max == 1s")
}

func TestAPodWhoseClaimIsNotCreatedIsNoPass(t *testing.T) {
	c, m := frameworktest.New(t), devices.New(devices.Config{})
	c.Start(m)
	allocateIn(c, newClaim("quick"), time.Second)
	pod := podWithTemplate("web")
	c.Apply(pod)
	result := c.Gather(m)
	resulttest.Check(t, result, reports.Inconclusive)
	resulttest.Says(t, result, "pods whose claims have not been created: shop/web")

	c.Delete(pod)
	resulttest.Check(t, c.Gather(m), reports.Pass)
}
