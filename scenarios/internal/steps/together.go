package steps

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// sideBySide bounds the requests of a step that has no tuning set.
	sideBySide = 32
	// inFlightGrace lets a write that is under way at an interruption get its answer, so that clean-up finds its object.
	inFlightGrace = 3 * time.Second
)

// WithGrace returns a context that ends some time after its parent does, with the same cause.
func WithGrace(parent context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() {
		select {
		case <-time.After(grace):
			cancel(context.Cause(parent))
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Each runs f on all items at once, and joins all the errors in the items' order. An errgroup would keep only the first.
func Each[T any](items []T, f func(i int, item T) error) error {
	problems := make([]error, len(items))
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { problems[i] = f(i, item) })
	}
	running.Wait()
	return errors.Join(problems...)
}

// forAll runs f on the items, some at a time. It starts no more after the first error, which it returns.
// When ctx ends, the calls that are under way get a short time to finish.
func forAll[T any](ctx context.Context, items []T, f func(ctx context.Context, item T) error) error {
	graceful, release := WithGrace(ctx, inFlightGrace)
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
			if err != nil {
				failed.Store(true)
			}
			return err
		})
	}
	return running.Wait()
}
