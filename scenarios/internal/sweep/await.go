package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const (
	// mostNamed bounds the objects of one kind and namespace that are named as left.
	mostNamed = 20
	// reviewEvery is how often a long wait is explained, and checked for being stuck.
	reviewEvery = 15 * time.Second
)

// await waits until the batches are gone, and names as left the objects that are not.
func (s *sweeper) await(ctx context.Context, batches []Batch, timeout time.Duration) {
	deadline := time.Now().Add(timeout)
	var waits errgroup.Group
	waits.SetLimit(maxInFlight)
	for _, batch := range batches {
		waits.Go(func() error {
			s.nameAsLeft(s.awaitBatch(ctx, batch, deadline)...)
			return nil
		})
	}
	_ = waits.Wait() // none returns an error
}

func (s *sweeper) awaitBatch(ctx context.Context, batch Batch, deadline time.Time) (left []string) {
	lastChange := time.Now()
	for {
		// Even a batch whose turn comes after the deadline gets one look.
		round, cancel := context.WithTimeout(ctx, min(reviewEvery, max(time.Until(deadline), time.Second)))
		remaining, err := batch.AwaitGone(round, s.client)
		timedOut := round.Err() != nil
		cancel()
		if err == nil {
			return nil
		}
		if !slices.EqualFunc(remaining, batch.Objects, sameVersion) {
			lastChange = time.Now()
		}
		batch.Objects = remaining
		if !timedOut {
			return Explain(ctx, s.client, batch.Kind, remaining, err)
		}
		left, onlyFinalizers := explain(ctx, s.client, batch.Kind, remaining, nil)
		stuck := onlyFinalizers && s.options.StuckAfter > 0 && time.Since(lastChange) >= s.options.StuckAfter
		if stuck || ctx.Err() != nil || !time.Now().Before(deadline) {
			return left
		}
		s.options.Progress("waiting for " + left[0])
	}
}

func sameVersion(a, b *objects.Meta) bool { return a.ResourceVersion == b.ResourceVersion }

// AwaitGone waits until the batch's objects are gone. With an error, it returns those that are not.
func (b Batch) AwaitGone(ctx context.Context, client *objects.Client) ([]*objects.Meta, error) {
	next := 0 // all objects before this index are gone, so that an event costs no scan
	present, err := client.Await(ctx, b.Kind, b.Namespace, b.Selector, func(present objects.Present) bool {
		for next < len(b.Objects) && present[b.Objects[next].UID] == nil {
			next++
		}
		return next == len(b.Objects)
	})
	if err == nil || apierrors.IsNotFound(err) {
		return nil, nil
	}
	if present == nil {
		return b.Objects, err
	}
	var remaining []*objects.Meta
	for _, object := range b.Objects {
		if live := present[object.UID]; live != nil {
			remaining = append(remaining, live)
		}
	}
	if len(remaining) == 0 {
		return nil, nil
	}
	return remaining, err
}

// Explain names objects that outlasted their deletion, and says what holds each. cause is why the wait ended.
func Explain(ctx context.Context, client *objects.Client, r *objects.Resource, remaining []*objects.Meta, cause error) []string {
	if errors.Is(cause, context.DeadlineExceeded) && !errors.Is(cause, kube.ErrNoAnswer) {
		cause = nil
	}
	lines, _ := explain(ctx, client, r, remaining, cause)
	return lines
}

// explain also reports whether finalizers hold every object that it names.
func explain(
	ctx context.Context, client *objects.Client, r *objects.Resource, remaining []*objects.Meta, cause error,
) (lines []string, onlyFinalizers bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	onlyFinalizers = true
	for _, object := range remaining[:min(len(remaining), mostNamed)] {
		why, byFinalizer := "still being deleted", false
		finalizers := slices.DeleteFunc(slices.Clone(object.Finalizers), func(name string) bool {
			return name == metav1.FinalizerDeleteDependents
		})
		switch {
		case cause != nil:
			why = "not seen to be gone: " + cause.Error()
		case len(finalizers) > 0:
			why, byFinalizer = "held by finalizer "+strings.Join(finalizers, ", "), true
		case r.IsNamespace():
			why, byFinalizer = explainNamespace(ctx, client, object.Name)
		}
		onlyFinalizers = onlyFinalizers && byFinalizer
		lines = append(lines, r.Describe(object.Namespace, object.Name)+": "+why)
	}
	return abridge(lines, len(remaining), r), onlyFinalizers
}

func explainNamespace(ctx context.Context, client *objects.Client, name string) (why string, byFinalizer bool) {
	why = "still being deleted"
	var namespace corev1.Namespace
	if client.Within(0).Read(ctx, objects.Namespaces, "", name, &namespace) != nil {
		return why, false
	}
	for _, condition := range namespace.Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			why += "; " + condition.Message
			byFinalizer = byFinalizer || condition.Type == corev1.NamespaceFinalizersRemaining
		}
	}
	return why, byFinalizer
}

// abridge keeps the first lines about total objects, and counts the rest.
func abridge(lines []string, total int, r *objects.Resource) []string {
	if total <= mostNamed {
		return lines
	}
	return append(lines[:mostNamed], fmt.Sprintf("and %d more %s", total-mostNamed, r.Plural))
}
