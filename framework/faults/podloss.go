package faults

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/wording"
)

// runLabel is the label of the objects that a scenario's run creates. Its value is the run's id.
const runLabel = "plimsoll.dev/run"

// OwnsPod reports whether a pod is the run's. It is called from many goroutines.
type OwnsPod func(ctx context.Context, pod *metav1.ObjectMeta) (bool, error)

// PodLossError says that a fault would destroy other people's pods, or their data, for good.
// These are the pods for which kubectl drain asks for --force or --delete-emptydir-data.
type PodLossError struct {
	// Pods names each pod, with the reason.
	Pods []string
}

func (e *PodLossError) Error() string {
	const shown = 5
	return fmt.Sprintf("pods that this run did not make would be lost: %s: set force: true on the fault to allow that",
		wording.Some(e.Pods, shown, ", "))
}

// isRunsPod goes by the run's label if the caller of Plan gave no better way.
func (a *action) isRunsPod(ctx context.Context, pod *corev1.Pod) (bool, error) {
	switch {
	case a.OwnCluster:
		return true, nil
	case a.ownsPod != nil:
		return a.ownsPod(ctx, &pod.ObjectMeta)
	}
	return pod.Labels[runLabel] == a.Run, nil
}

func (a *action) mayLosePods() bool { return a.OwnCluster || a.Spec.Force }

// checkPodsOnTargets returns a [PodLossError] for the first target node that has a pod which must not be lost.
func (a *action) checkPodsOnTargets(ctx context.Context) error {
	harmlessTaint := a.Spec.Type == TaintNodes && a.Spec.evictingTaint() == nil
	if harmlessTaint {
		return nil
	}
	return a.forEachTarget(func(node Target) error { return a.checkPodsOn(ctx, node.Name) })
}

func (a *action) checkPodsOn(ctx context.Context, node string) error {
	if a.mayLosePods() {
		return nil
	}
	pods, err := a.podsOn(ctx, node)
	if err != nil {
		return err
	}
	return a.checkPods(ctx, pods)
}

// checkPods takes the pods of one target node.
func (a *action) checkPods(ctx context.Context, pods []corev1.Pod) error {
	if a.mayLosePods() {
		return nil
	}
	var lost []string
	for i := range pods {
		pod := &pods[i]
		reason := a.Spec.whyIrreplaceable(pod)
		if reason == "" || !isLive(pod) || !a.Spec.removes(pod) {
			continue
		}
		own, err := a.isRunsPod(ctx, pod)
		if err != nil {
			return err
		}
		if !own {
			lost = append(lost, fmt.Sprintf("%s/%s (%s)", pod.Namespace, pod.Name, reason))
		}
	}
	if len(lost) > 0 {
		return &PodLossError{Pods: lost}
	}
	return nil
}

// whyIrreplaceable is empty for a pod that its controller can make again elsewhere with nothing lost.
func (s Spec) whyIrreplaceable(pod *corev1.Pod) string {
	onSimulatedNode := s.Type == AddNodes || s.Type == RemoveNodes // such a node stores nothing
	hasEmptyDir := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
	switch {
	case metav1.GetControllerOf(pod) == nil:
		return "no controller"
	case hasEmptyDir && !onSimulatedNode:
		return "data in an emptyDir"
	}
	return ""
}

// removes reports whether the fault makes a pod leave one of its target nodes.
func (s Spec) removes(pod *corev1.Pod) bool {
	if s.Type == DrainNodes {
		return !belongsToNode(*pod)
	}
	if isMirror(pod) {
		return false
	}
	if taint := s.evictingTaint(); taint != nil {
		return !outlasts(pod, taint, s.Duration)
	}
	return true
}

// evictingTaint returns the NoExecute taint that the fault puts on its nodes, or makes the control plane put there. It may be nil.
func (s Spec) evictingTaint() *corev1.Taint {
	if s.Type == StopNodes {
		return &corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}
	}
	taint, err := s.taint()
	if s.Type != TaintNodes || err != nil || taint.Effect != corev1.TaintEffectNoExecute {
		return nil
	}
	return &taint
}

// outlasts reports whether a pod tolerates a NoExecute taint for longer than the duration. A duration of 0 has no end.
// As in Kubernetes, the first toleration that matches decides.
func outlasts(pod *corev1.Pod, taint *corev1.Taint, duration time.Duration) bool {
	for _, toleration := range pod.Spec.Tolerations {
		if tolerates(toleration, taint) {
			seconds := toleration.TolerationSeconds
			return seconds == nil || duration > 0 && duration.Seconds() < float64(*seconds)
		}
	}
	return false
}

// tolerates stands in for Toleration.ToleratesTaint, whose signature differs between the supported releases of k8s.io/api.
func tolerates(toleration corev1.Toleration, taint *corev1.Taint) bool {
	effectFits := toleration.Effect == "" || toleration.Effect == taint.Effect
	keyFits := toleration.Key == "" || toleration.Key == taint.Key
	return effectFits && keyFits && (toleration.Operator == corev1.TolerationOpExists || toleration.Value == taint.Value)
}
