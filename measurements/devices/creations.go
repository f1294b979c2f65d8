package devices

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
)

// lacksClaimView tells whether a pod has a claim that the controller has yet to make from its template.
var lacksClaimView = framework.NewView(func(pod *corev1.Pod) bool {
	isOver := pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !isOver && slices.ContainsFunc(pod.Spec.ResourceClaims, func(entry corev1.PodResourceClaim) bool {
		isMade := func(made corev1.PodResourceClaimStatus) bool { return made.Name == entry.Name }
		return entry.ResourceClaimTemplateName != nil && !slices.ContainsFunc(pod.Status.ResourceClaimStatuses, isMade)
	})
}, "metadata.deletionTimestamp", "spec.resourceClaims", "status.phase", "status.resourceClaimStatuses")

// creations times how long after a pod its claims are created. Pods and claims have a watch each, so either may be seen first.
type creations struct {
	// pods has the first sighting of each pod. It is zero for a pod that existed at the start.
	pods map[types.UID]fold.Moment
	// early has the sightings of claims whose pod has not been seen yet.
	early map[types.UID][]fold.Moment
	// lacking has the new pods that lack a claim.
	lacking map[types.UID]fold.Ref
	samples fold.Durations
}

func newCreations() creations {
	return creations{pods: map[types.UID]fold.Moment{}, early: map[types.UID][]fold.Moment{}, lacking: map[types.UID]fold.Ref{}}
}

func (c *creations) onPod(change fold.Change[bool]) {
	pod := change.Object()
	switch {
	case change.New == nil:
		delete(c.pods, pod.UID)
		delete(c.lacking, pod.UID)
	case change.Initial:
		c.pods[pod.UID] = fold.Moment{}
	case change.Old == nil:
		c.addPod(pod, change.When)
	case !pod.Value:
		delete(c.lacking, pod.UID)
	}
	delete(c.early, pod.UID)
}

func (c *creations) addPod(pod *framework.Object[bool], when fold.Moment) {
	c.pods[pod.UID] = when
	if pod.Value {
		c.lacking[pod.UID] = fold.Ref{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
	}
	for _, claimSeen := range c.early[pod.UID] {
		c.samples.Add(claimSeen.Since(when))
	}
}

// onClaim takes a new claim. pod is empty unless the claim was made for one.
func (c *creations) onClaim(pod types.UID, when fold.Moment) {
	podSeen, known := c.pods[pod]
	switch {
	case pod == "":
	case !known:
		c.early[pod] = append(c.early[pod], when)
	case !podSeen.IsZero():
		c.samples.Add(when.Since(podSeen))
	}
}

// write keeps the result from passing while a claim is still to come, since that claim may never be allocated.
func (c *creations) write(sheet *fold.Sheet) {
	sheet.Durations(creationMetric, &c.samples)
	var names []string
	for _, pod := range c.lacking {
		names = append(names, fold.Name(pod.Namespace, pod.Name))
		sheet.Blame(pod)
	}
	if len(names) > 0 {
		sheet.Doubt("pods whose claims have not been created: " + selection.FirstFew(names))
	}
}
