package shop

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const finalizer = "example.plimsoll.dev/listing"

// reconcile brings one Shop's children in line with its spec. It may be cut short anywhere, and its caches may be old.
func (c *controller) reconcile(ctx context.Context, s *shop) error {
	switch {
	case s.DeletionTimestamp != nil:
		return c.close(ctx, s)
	case !slices.Contains(s.Finalizers, finalizer):
		s.Finalizers = append(s.Finalizers, finalizer)
		return c.shops.update(ctx, s) // its event brings on the next reconcile
	}
	pods := c.pods.cachedWith(map[string]string{shopLabel: s.Name})
	key, err := c.ensureKey(ctx, s)
	if err != nil {
		return err
	}
	for _, ensure := range []func(context.Context, *shop) error{c.ensureFront, c.ensureListing, c.ensureTills, c.ensureSale} {
		if err := ensure(ctx, s); err != nil {
			return err
		}
	}
	return c.report(ctx, s, key, pods)
}

// ensureKey asks the server before it creates a Secret. A generated name never collides, so nothing else would stop a second one.
func (c *controller) ensureKey(ctx context.Context, s *shop) (_ *corev1.Secret, err error) {
	if c.bug == duplicateChild {
		return c.ensureKeyByStatus(ctx, s)
	}
	keys := c.secrets.cachedWith(s.labelsOf(keyRole))
	if len(keys) == 0 {
		keys, err = c.secrets.liveWith(ctx, s.labelsOf(keyRole))
	}
	switch {
	case err != nil:
		return nil, err
	case len(keys) > 0:
		return keys[0], nil
	}
	key := s.key()
	return key, c.secrets.create(ctx, key)
}

func (c *controller) ensureFront(ctx context.Context, s *shop) error {
	switch c.bug {
	case lateOwner:
		return c.createThenOwn(ctx, s.front())
	case rollback:
		return c.createOrRollBack(ctx, s.front())
	default:
		return c.services.ensure(ctx, s.front())
	}
}

func (c *controller) ensureListing(ctx context.Context, s *shop) error {
	if c.bug == stateInMemory {
		c.rememberListing(s)
	}
	return c.configMaps.ensure(ctx, s.listing())
}

// ensureTills asks the server before it acts on a count, since the cache may lack the pods that it has just created.
func (c *controller) ensureTills(ctx context.Context, s *shop) (err error) {
	tills := withoutTerminating(c.pods.cachedWith(s.labelsOf(tillRole)))
	if len(tills) == s.Spec.Tills {
		return nil
	}
	if c.bug == trustedCache {
		defer c.letCacheCatchUp(ctx, s)
	} else {
		tills, err = c.pods.liveWith(ctx, s.labelsOf(tillRole))
		tills = withoutTerminating(tills)
	}
	for count := len(tills); count < s.Spec.Tills && err == nil; count++ {
		err = c.pods.create(ctx, s.till())
	}
	for count := len(tills); count > s.Spec.Tills && err == nil; count-- {
		err = c.pods.remove(ctx, tills[count-1])
	}
	return err
}

func withoutTerminating(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

func (c *controller) ensureSale(ctx context.Context, s *shop) error {
	if s.Spec.Sale {
		if err := c.configMaps.ensure(ctx, s.banner()); err != nil {
			return err
		}
		return c.pods.ensure(ctx, s.salePod())
	}
	if err := c.pods.remove(ctx, s.salePod()); err != nil || c.bug == edgeTriggered {
		return err
	}
	return c.configMaps.remove(ctx, s.banner())
}

// report writes the status, if it has changed.
func (c *controller) report(ctx context.Context, s *shop, key *corev1.Secret, pods []*corev1.Pod) error {
	status := shopStatus{SecretName: key.Name, SecretUID: key.UID, Conditions: slices.Clone(s.Status.Conditions)}
	meta.SetStatusCondition(&status.Conditions, readiness(s, pods))
	c.reportFailure(s, &status)
	if equality.Semantic.DeepEqual(status, s.Status) {
		return nil
	}
	s.Status = status
	err := c.shops.update(ctx, s, "status")
	if c.bug == droppedError {
		return nil
	}
	return err
}

func readiness(s *shop, pods []*corev1.Pod) metav1.Condition {
	wanted, running := s.Spec.Tills, 0
	if s.Spec.Sale {
		wanted++
	}
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodRunning {
			running++
		}
	}
	ready := metav1.Condition{Type: "Ready", ObservedGeneration: s.Generation, Message: fmt.Sprintf("%d pods are wanted", wanted)}
	if running == wanted && len(pods) == wanted {
		ready.Status, ready.Reason = metav1.ConditionTrue, "Open"
	} else {
		ready.Status, ready.Reason = metav1.ConditionFalse, "WaitingForPods"
	}
	return ready
}

// close removes the listing, and only then lets the Shop go. The garbage collector removes the other children.
func (c *controller) close(ctx context.Context, s *shop) error {
	if !slices.Contains(s.Finalizers, finalizer) {
		return nil
	}
	first, second := c.removeListing, c.removeFinalizer
	if c.bug == earlyFinalizer {
		first, second = second, first
	}
	if err := first(ctx, s); err != nil {
		return err
	}
	return second(ctx, s)
}

func (c *controller) removeListing(ctx context.Context, s *shop) error {
	if c.bug == stateInMemory && !c.listed[s.Name] {
		return nil
	}
	return c.configMaps.remove(ctx, s.listing())
}

func (c *controller) removeFinalizer(ctx context.Context, s *shop) error {
	s.Finalizers = slices.DeleteFunc(s.Finalizers, func(name string) bool { return name == finalizer })
	return unless(apierrors.IsNotFound, c.shops.update(ctx, s))
}
