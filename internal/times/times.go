// Package times has what package time lacks: min, max and a sleep that can be cancelled.
package times

import (
	"context"
	"time"
)

// Max returns the later of two times.
func Max(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Min returns the earlier of two times.
func Min(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Wait is [Sleep] for a caller that passes an error on. If ctx ends first, it returns the cause.
func Wait(ctx context.Context, d time.Duration) error {
	if !Sleep(ctx, d) {
		return context.Cause(ctx)
	}
	return nil
}
