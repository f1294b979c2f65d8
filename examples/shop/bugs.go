package shop

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// bug is a mistake that real operators have made. Each comment ends with the faults that show it.
type bug string

const (
	// lateOwner gives the Service its owner in a second write, and never looks at a Service that exists: crash, lost-reply, failed-write.
	lateOwner bug = "late-owner"
	// duplicateChild knows its Secret only from the status, which it writes later: crash, lost-reply, failed-write.
	duplicateChild bug = "duplicate-child"
	// earlyFinalizer lets the Shop go before it has removed the listing: crash, lost-reply, failed-write.
	earlyFinalizer bug = "early-finalizer"
	// stateInMemory removes only the listings that it remembers making: crash.
	stateInMemory bug = "state-in-memory"
	// crashLoop takes for granted, when it starts, that a Shop with its finalizer also has a status: crash.
	crashLoop bug = "crash-loop"
	// rollback takes an error to mean that a create failed, and tidies away what may be left of it: lost-reply.
	rollback bug = "rollback"
	// droppedError does not try again when a status write fails: failed-write.
	droppedError bug = "dropped-error"
	// stuckCondition reports an error in a condition, and never takes it back: lost-reply, failed-write.
	stuckCondition bug = "stuck-condition"
	// hotLoop also puts the time into that condition, so that each status write brings on the next: lost-reply, failed-write.
	hotLoop bug = "hot-loop"
	// trustedCache counts its tills in the cache, and so makes too many and later deletes them: stale-cache, missed-events.
	trustedCache bug = "trusted-cache"
	// oldEvent lists a Shop when it hears of its banner, however long ago that Shop closed: stale-cache.
	oldEvent bug = "old-event"
	// edgeTriggered removes the banner only when it sees the sale's pod terminating: missed-events.
	edgeTriggered bug = "edge-triggered"
	noBug         bug = "none"
)

func allBugs() []bug {
	return []bug{
		lateOwner, duplicateChild, earlyFinalizer, stateInMemory, crashLoop, rollback,
		droppedError, stuckCondition, hotLoop, trustedCache, oldEvent, edgeTriggered, noBug,
	}
}

func (b *bug) String() string { return string(*b) }

func (b *bug) Set(name string) error {
	*b = bug(name)
	if !slices.Contains(allBugs(), *b) {
		return fmt.Errorf("use one of %q", allBugs())
	}
	return nil
}

// createThenOwn is for lateOwner.
func (c *controller) createThenOwn(ctx context.Context, front *corev1.Service) error {
	if _, exists := c.services.cached(front.Name); exists {
		return nil
	}
	owners := front.OwnerReferences
	front.OwnerReferences = nil
	if err := c.services.create(ctx, front); err != nil {
		return unless(apierrors.IsAlreadyExists, err)
	}
	front.OwnerReferences = owners
	return c.services.update(ctx, front)
}

// ensureKeyByStatus is for duplicateChild.
func (c *controller) ensureKeyByStatus(ctx context.Context, s *shop) (*corev1.Secret, error) {
	if err := c.shops.refresh(ctx, s); err != nil {
		return nil, err
	}
	if s.Status.SecretName != "" {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: s.Status.SecretName, UID: s.Status.SecretUID}}, nil
	}
	key := s.key()
	return key, c.secrets.create(ctx, key)
}

// rememberListing is for stateInMemory.
func (c *controller) rememberListing(s *shop) {
	if _, exists := c.configMaps.cached(s.listing().Name); !exists {
		c.listed[s.Name] = true
	}
}

// announceShops is for crashLoop.
func (c *controller) announceShops() {
	for _, s := range c.shops.cachedWith(nil) {
		if slices.Contains(s.Finalizers, finalizer) {
			log.Printf("taking over Shop %s, which is %s", s.Name, s.Status.Conditions[0].Reason)
		}
	}
}

// createOrRollBack is for rollback.
func (c *controller) createOrRollBack(ctx context.Context, front *corev1.Service) error {
	err := c.services.ensure(ctx, front)
	if err != nil {
		_ = c.services.remove(ctx, front) // the first error is the one to report
	}
	return err
}

// reportFailure is for stuckCondition and hotLoop.
func (c *controller) reportFailure(s *shop, status *shopStatus) {
	if !c.hasFailed[s.Name] || c.bug != stuckCondition && c.bug != hotLoop {
		return
	}
	degraded := metav1.Condition{Type: "Degraded", Status: metav1.ConditionTrue, Reason: "RequestFailed"}
	if c.bug == hotLoop {
		degraded.Message = "last checked at " + time.Now().Format(time.RFC3339Nano)
	}
	meta.SetStatusCondition(&status.Conditions, degraded)
}

// letCacheCatchUp is for trustedCache. It hides the bug for as long as the watch is quick.
func (c *controller) letCacheCatchUp(ctx context.Context, s *shop) {
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, 200*time.Millisecond, true, func(context.Context) (bool, error) {
		return len(withoutTerminating(c.pods.cachedWith(s.labelsOf(tillRole)))) == s.Spec.Tills, nil
	})
}

// actOnEvent is for oldEvent and edgeTriggered. It acts on what an event says, where it should have the Shop reconciled.
func (c *controller) actOnEvent(ctx context.Context, event any) {
	child, isObject := event.(object)
	if !isObject || child.GetLabels()[roleLabel] != saleRole {
		return
	}
	owner := metav1.GetControllerOf(child)
	if owner == nil {
		return
	}
	s := &shop{ObjectMeta: metav1.ObjectMeta{Name: owner.Name, UID: owner.UID}}
	_, isPod := child.(*corev1.Pod)
	switch {
	case c.bug == oldEvent && !isPod:
		_ = c.configMaps.create(ctx, s.listing()) // it usually exists already
	case c.bug == edgeTriggered && isPod && child.GetDeletionTimestamp() != nil:
		_ = retry.OnError(retry.DefaultBackoff, apierrors.IsInternalError, func() error { return c.configMaps.remove(ctx, s.banner()) })
	}
}
