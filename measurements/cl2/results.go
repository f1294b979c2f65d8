package cl2

import (
	"context"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/internal/selection"
	"github.com/plimsoll/plimsoll/reports"
)

func firstFew(names []string) string { return selection.FirstFew(names) }

// pause waits on the environment's clock.
func pause(ctx context.Context, env *framework.Env, d time.Duration) error {
	loop, over := env.NewLoop(), false
	defer loop.Close()
	loop.After(d, func() { over = true })
	return loop.Wait(ctx, func() bool { return over })
}

func skipped(method, reason string) reports.Result {
	r := reports.Result{Method: method}
	r.Decide("", reports.Skipped, reason)
	return r
}

// failOrNote is the rule of a Method whose failures can be switched off. An empty breach passes.
func failOrNote(r *reports.Result, metric, breach string, enabled bool) {
	if breach != "" && enabled {
		r.Decide(metric, reports.Fail, breach)
		return
	}
	if r.Decide(metric, reports.Pass, ""); breach != "" {
		r.Notes = append(r.Notes, "not counted as a failure: "+breach)
	}
}
