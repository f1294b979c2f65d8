package faults

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/kube"
)

func isLive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func podTarget(pod *corev1.Pod) Target {
	return Target{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// takesOnlyRunsPods reports whether the fault must keep to the run's own pods, as the user has pointed at no others.
// A caller of Plan who cannot say which pods are the run's has pointed at the whole namespace.
func (a *action) takesOnlyRunsPods() bool {
	return a.ownsPod != nil && a.Spec.Name == "" && a.Spec.selector() == ""
}

func (a *action) planPods(ctx context.Context) ([]Target, error) {
	var candidates []Target
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return a.core.Pods(a.Spec.Namespace).List(ctx, options)
	})
	err := pages.EachListItem(ctx, a.Spec.listOptions(), func(item runtime.Object) (err error) {
		pod := item.(*corev1.Pod)
		eligible := isLive(pod)
		if eligible && a.takesOnlyRunsPods() {
			eligible, err = a.isRunsPod(ctx, pod)
		}
		if eligible {
			candidates = append(candidates, podTarget(pod))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if !a.takesOnlyRunsPods() {
		return choose(a.Spec, candidates, "live pods")
	}
	targets, err := choose(a.Spec, candidates, "live pods of this run")
	if err != nil {
		return nil, fmt.Errorf("%w: give a name or a selector to take other pods", err)
	}
	return targets, nil
}

func (a *action) planHolders(ctx context.Context) ([]Target, error) {
	client, err := kube.Typed(a.api, coordinationv1client.NewForConfigAndClient)
	if err != nil {
		return nil, err
	}
	list, err := client.Leases(a.Spec.Namespace).List(ctx, a.Spec.listOptions())
	if err != nil {
		return nil, err
	}
	held := slices.DeleteFunc(list.Items, func(l coordinationv1.Lease) bool { return ptr.Deref(l.Spec.HolderIdentity, "") == "" })
	leases, err := choose(a.Spec, held, "held leases")
	if err != nil {
		return nil, err
	}
	var targets []Target
	for _, lease := range leases {
		pod, err := a.holderOf(ctx, &lease)
		if err != nil {
			return nil, err
		}
		if err := a.checkHolder(ctx, pod); err != nil {
			return nil, err
		}
		targets = append(targets, podTarget(pod))
	}
	return targets, nil
}

func (a *action) checkHolder(ctx context.Context, pod *corev1.Pod) error {
	if !a.takesOnlyRunsPods() {
		return nil
	}
	own, err := a.isRunsPod(ctx, pod)
	if err == nil && !own {
		return fmt.Errorf("this run did not make pod %s/%s: give its lease's name or a selector to take it", pod.Namespace, pod.Name)
	}
	return err
}

// holderOf finds the pod behind an identity of the form POD or POD_suffix. No pod's name has an underscore.
func (a *action) holderOf(ctx context.Context, lease *coordinationv1.Lease) (*corev1.Pod, error) {
	holder, namespace := *lease.Spec.HolderIdentity, cmp.Or(a.Spec.PodNamespace, lease.Namespace)
	name, _, _ := strings.Cut(holder, "_")
	if len(validation.IsDNS1123Subdomain(name)) == 0 {
		pod, err := a.core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil && isLive(pod) {
			return pod, nil
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("lease %s/%s is held by %q, which matches no live pod in %s", lease.Namespace, lease.Name, holder, namespace)
}

func (a *action) deletePods(ctx context.Context) error {
	return a.forEachTarget(func(t Target) error { return a.deletePod(ctx, t, a.Spec.Force) })
}

func (a *action) deletePod(ctx context.Context, t Target, force bool) error {
	options := metav1.NewPreconditionDeleteOptions(string(t.UID))
	if force {
		options.GracePeriodSeconds = new(int64)
	}
	err := a.core.Pods(t.Namespace).Delete(ctx, t.Name, *options)
	if err == nil {
		a.noteHit()
	}
	return unlessGone(err)
}
