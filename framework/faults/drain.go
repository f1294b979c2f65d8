package faults

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/times"
)

// evictionPeriod is how often a refused eviction is tried again. The server asks for ten seconds, which would be dead time.
const evictionPeriod = 200 * time.Millisecond

func (s Spec) drainLimit() time.Duration {
	if s.Type != DrainNodes {
		return 0
	}
	return cmp.Or(s.Timeout, 5*time.Minute)
}

// drainNodes cordons all the nodes first, so that no pod moves to one that is next.
func (a *action) drainNodes(ctx context.Context) error {
	if err := a.editNodes(ctx); err != nil {
		return err
	}
	deadline := time.Now().Add(a.Spec.drainLimit())
	return a.each(func(t Target) error {
		for {
			obstacle, err := a.evictFrom(ctx, t.Name)
			if err != nil || obstacle == "" {
				return err
			}
			if time.Now().After(deadline) {
				return fmt.Errorf("not drained after %s: %s", a.Spec.drainLimit(), obstacle)
			}
			if !times.Sleep(ctx, evictionPeriod) {
				return fmt.Errorf("%w: %s", context.Cause(ctx), obstacle)
			}
		}
	})
}

// evictFrom asks once for the eviction of each pod of a node, and says what is still in the way, if anything.
func (a *action) evictFrom(ctx context.Context, node string) (obstacle string, err error) {
	pods, err := a.podsOn(ctx, node)
	if err != nil {
		return "", err
	}
	for _, pod := range slices.DeleteFunc(pods, belongsToNode) {
		name := pod.Namespace + "/" + pod.Name
		obstacle = cmp.Or(obstacle, "pod "+name+" has not gone")
		if pod.DeletionTimestamp != nil {
			continue
		}
		eviction := &policyv1.Eviction{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
		}
		err := a.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			Body(eviction).MaxRetries(0).Do(ctx).Error()
		if apierrors.IsTooManyRequests(err) {
			budget, _ := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
			obstacle = fmt.Sprintf("pod %s may not be evicted: %s", name, cmp.Or(budget.Message, err.Error()))
		} else if unlessGone(err) != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) { // it goes with its namespace
			return "", fmt.Errorf("evicting pod %s: %w", name, err)
		}
	}
	return obstacle, nil
}

// belongsToNode reports whether a pod would only come back to the same node, which is why kubectl leaves it too.
func belongsToNode(pod corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(&pod)
	return mirror || owner != nil && owner.Kind == "DaemonSet"
}
