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
	"k8s.io/apimachinery/pkg/util/wait"
)

// evictionPeriod is how often a refused eviction is tried again. The server asks for ten seconds, which would be dead time.
const evictionPeriod = 200 * time.Millisecond

func (s Spec) drainLimit() time.Duration {
	if s.Type != DrainNodes {
		return 0
	}
	return cmp.Or(s.Timeout, 5*time.Minute)
}

// drainNodes cordons all the nodes first, so that no pod moves to a node that is drained next.
func (a *action) drainNodes(ctx context.Context) error {
	if err := a.editNodes(ctx); err != nil {
		return err
	}
	deadline := time.Now().Add(a.Spec.drainLimit())
	return a.forEachTarget(func(node Target) error { return a.drain(ctx, node.Name, deadline) })
}

func (a *action) drain(ctx context.Context, node string, deadline time.Time) error {
	var obstacle string
	err := wait.PollUntilContextCancel(ctx, evictionPeriod, true, func(ctx context.Context) (done bool, err error) {
		obstacle, err = a.evictFrom(ctx, node)
		if err == nil && obstacle != "" && time.Now().After(deadline) {
			err = fmt.Errorf("not drained after %s: %s", a.Spec.drainLimit(), obstacle)
		}
		return obstacle == "", err
	})
	if wait.Interrupted(err) && obstacle != "" {
		return fmt.Errorf("%w: %s", context.Cause(ctx), obstacle)
	}
	return err
}

// evictFrom asks once for the eviction of each pod of a node, and says what is still in the way, if anything.
func (a *action) evictFrom(ctx context.Context, node string) (obstacle string, err error) {
	pods, err := a.podsOn(ctx, node)
	if err != nil {
		return "", err
	}
	if err := a.checkPods(ctx, pods); err != nil { // a pod may have arrived since the plan was made
		return "", err
	}
	for _, pod := range slices.DeleteFunc(pods, belongsToNode) {
		name := pod.Namespace + "/" + pod.Name
		obstacle = cmp.Or(obstacle, "pod "+name+" has not gone")
		if pod.DeletionTimestamp != nil {
			continue
		}
		err := a.evict(ctx, &pod)
		goesWithNamespace := apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
		switch {
		case apierrors.IsTooManyRequests(err):
			budget, _ := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause)
			obstacle = fmt.Sprintf("pod %s may not be evicted: %s", name, cmp.Or(budget.Message, err.Error()))
		case unlessGone(err) != nil && !goesWithNamespace:
			return "", fmt.Errorf("evicting pod %s: %w", name, err)
		}
	}
	return obstacle, nil
}

func (a *action) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	request := a.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	return request.Body(eviction).MaxRetries(0).Do(ctx).Error()
}

// belongsToNode reports whether a pod would only come back to the same node. kubectl drain --ignore-daemonsets leaves it too.
func belongsToNode(pod corev1.Pod) bool {
	owner := metav1.GetControllerOf(&pod)
	return isMirror(&pod) || owner != nil && owner.Kind == "DaemonSet"
}

func isMirror(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}
