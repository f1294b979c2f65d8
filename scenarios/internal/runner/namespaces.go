package runner

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

const (
	// sideBySide bounds the requests of a step that has no tuning set.
	sideBySide            = 32
	serviceAccountTimeout = 30 * time.Second
)

// makeNamespaces reports whether every cluster has the run's namespaces.
func (r *run) makeNamespaces(ctx context.Context) bool {
	names := r.plan.Namespace.Names()
	if len(names) == 0 {
		return true
	}
	r.statusf("making namespaces")
	err := each(r.sites, func(_ int, s *site) error {
		err := forAll(ctx, names, func(ctx context.Context, name string) error { return r.makeNamespace(ctx, s, name) })
		if err == nil {
			r.awaitServiceAccounts(ctx, s, names)
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		found := r.findingFor(ctx, err)
		r.record.problem(found.verdict, found.reason)
		r.logf("%s  %s", found.verdict, found.reason)
	}
	return err == nil
}

func (r *run) makeNamespace(ctx context.Context, s *site, name string) error {
	if r.plan.Namespace.EnableExisting {
		// Looking first lets a run that may not create namespaces use those that it was given.
		if live, err := s.client.Get(ctx, objects.Namespaces, "", name); err == nil && live.DeletionTimestamp == nil {
			return nil
		}
	}
	made, err := s.client.Create(ctx, objects.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	switch {
	case err == nil:
		return r.ledger.Made(s.name, objects.Namespaces, made)
	case !errors.Is(err, objects.ErrForeign):
		return err
	}
	live, readErr := s.client.Get(ctx, objects.Namespaces, "", name)
	switch {
	case readErr != nil:
		return err
	case live.DeletionTimestamp != nil:
		return fmt.Errorf("namespace %s is still being deleted", name)
	case r.plan.Namespace.EnableExisting:
		return nil
	case live.Labels[objects.RunLabel] != "":
		return fmt.Errorf("%w: it belongs to run %s, which plimsoll cleanup removes once it has ended", err, live.Labels[objects.RunLabel])
	}
	return fmt.Errorf("%w: choose another prefix, or set namespace.enableExistingNamespaces", err)
}

// awaitServiceAccounts waits for each namespace's default ServiceAccount, without which its pods are refused.
func (r *run) awaitServiceAccounts(ctx context.Context, s *site, namespaces []string) {
	err := forAll(ctx, namespaces, func(ctx context.Context, namespace string) error {
		ctx, cancel := context.WithTimeout(ctx, serviceAccountTimeout)
		defer cancel()
		_, err := s.client.Await(ctx, objects.ServiceAccounts, namespace, objects.Selector{Name: "default"},
			func(present objects.Present) bool { return len(present) > 0 })
		return err
	})
	// A run that may not look for them relies on the retries of its creates.
	if err != nil && ctx.Err() == nil && !objects.Denied(err) {
		r.warnf("a new namespace on cluster %s got no default ServiceAccount within %s: is the controller manager running?", s.name, serviceAccountTimeout)
	}
}

// forAll runs f on the items, some at a time. It starts no more after the first error, which it returns.
func forAll[T any](ctx context.Context, items []T, f func(ctx context.Context, item T) error) error {
	graceful, release := withGrace(ctx, inFlightGrace)
	defer release()
	var failed atomic.Bool
	var running errgroup.Group
	running.SetLimit(sideBySide)
	for _, item := range items {
		running.Go(func() error {
			if failed.Load() || ctx.Err() != nil {
				return context.Cause(ctx)
			}
			err := f(graceful, item)
			failed.CompareAndSwap(false, err != nil)
			return err
		})
	}
	return running.Wait()
}
