package hub

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

type historyKey struct{}

// WithHistory marks a caller who will put rules of their own on a result, after it was gathered.
func WithHistory(ctx context.Context) context.Context {
	return context.WithValue(ctx, historyKey{}, true)
}

// WantsHistory reports whether ctx comes from WithHistory.
func WantsHistory(ctx context.Context) bool { return ctx.Value(historyKey{}) != nil }

// Sync waits for the initial state of every subscription.
func (l *Loop) Sync(ctx context.Context) error {
	return l.forEach(map[*Subscription]bool{}, func(s *Subscription) error { return s.Sync(ctx) })
}

// CatchUp brings every subscription up to the time of the call.
func (l *Loop) CatchUp(ctx context.Context, history bool) error {
	return l.forEach(map[*Subscription]bool{}, func(s *Subscription) error { return s.CatchUp(ctx, history) })
}

// forEach runs f for all subscriptions at once, then for those that handlers made meanwhile. It notes each in seen.
func (l *Loop) forEach(seen map[*Subscription]bool, f func(*Subscription) error) error {
	for {
		var fresh []*Subscription
		l.Do(func() { fresh = l.unseen(seen) })
		if err := l.Err(); err != nil {
			return err
		}
		if len(fresh) == 0 {
			return nil
		}
		errs := make([]error, len(fresh))
		var wg sync.WaitGroup
		for i, sub := range fresh {
			seen[sub] = true
			wg.Go(func() { errs[i] = f(sub) })
		}
		wg.Wait()
		// One cause is enough: when the cluster is away, all say the same.
		if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
			return errs[i]
		}
	}
}

func (l *Loop) unseen(seen map[*Subscription]bool) []*Subscription {
	return slices.DeleteFunc(l.subscriptions(), func(s *Subscription) bool { return seen[s] })
}

// Settle waits until done holds on a view that has caught up, or timeout has passed, and runs read in that turn.
func (l *Loop) Settle(ctx context.Context, history bool, timeout time.Duration, done func() bool, read func(stale error)) {
	if done == nil {
		done = func() bool { return true }
	}
	expired := timeout <= 0
	if !expired {
		defer l.After(timeout, func() { expired = true })()
	}
	for finished := false; !finished; {
		var lastTry bool
		seen := map[*Subscription]bool{}
		stale := l.Wait(ctx, func() bool {
			lastTry = expired
			return expired || done()
		})
		if stale == nil {
			stale = l.forEach(seen, func(s *Subscription) error { return s.CatchUp(ctx, history) })
		}
		l.Do(func() {
			if p := l.Panic(); p != nil {
				stale = p
			}
			if stale != nil {
				// A cluster that is away may be back within the timeout.
				finished = expired || ctx.Err() != nil || !errors.Is(stale, ErrNoAnswer)
			} else {
				finished = (lastTry || done()) && len(l.unseen(seen)) == 0
			}
			if finished {
				read(stale)
			}
		})
	}
}
