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
	"k8s.io/apimachinery/pkg/util/validation"
	coordinationv1client "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

func live(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func podTarget(pod *corev1.Pod) Target {
	return Target{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

func (a *action) planPods(ctx context.Context) ([]Target, error) {
	var candidates []Target
	options := a.Spec.listOptions()
	for options.Limit = 500; ; {
		page, err := a.core.Pods(a.Spec.Namespace).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			if live(&page.Items[i]) {
				candidates = append(candidates, podTarget(&page.Items[i]))
			}
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return choose(a.Spec, candidates, "live pods")
		}
	}
}

func (a *action) planHolders(ctx context.Context) ([]Target, error) {
	client, err := coordinationv1client.NewForConfig(a.config)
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
		targets = append(targets, podTarget(pod))
	}
	return targets, nil
}

// holderOf finds the pod behind an identity of the form POD or POD_suffix. No pod's name has an underscore.
func (a *action) holderOf(ctx context.Context, lease *coordinationv1.Lease) (*corev1.Pod, error) {
	holder, namespace := *lease.Spec.HolderIdentity, cmp.Or(a.Spec.PodNamespace, lease.Namespace)
	if name, _, _ := strings.Cut(holder, "_"); len(validation.IsDNS1123Subdomain(name)) == 0 {
		pod, err := a.core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil && live(pod) {
			return pod, nil
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("lease %s/%s is held by %q, which matches no live pod in %s", lease.Namespace, lease.Name, holder, namespace)
}

func (a *action) deletePods(ctx context.Context) error {
	return a.each(func(t Target) error { return a.deletePod(ctx, t, a.Spec.Force) })
}

func (a *action) deletePod(ctx context.Context, t Target, force bool) error {
	options := metav1.NewPreconditionDeleteOptions(string(t.UID))
	if force {
		options.GracePeriodSeconds = new(int64)
	}
	return unlessGone(a.core.Pods(t.Namespace).Delete(ctx, t.Name, *options))
}
