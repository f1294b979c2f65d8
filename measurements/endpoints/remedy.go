package endpoints

import (
	"context"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
)

const (
	remedyTimeout = 30 * time.Second
	// Remedies for one violation come at doubling intervals within these bounds.
	minRemedyInterval, maxRemedyInterval = time.Second, time.Minute
)

// remedies is one tenant's queue, so that a slow tenant holds up no other.
type remedies struct {
	queue        []*claim
	working      bool
	done, failed int
	lastError    error
}

// planRemedy keeps a timer running for as long as a claim differs.
func (a *across) planRemedy(c *claim) {
	switch wanted := c.kind != consistent && a.config.remedy() != nil; {
	case wanted && c.stopRemedy == nil:
		a.remedyAfter(c, a.config.Grace, max(a.config.Grace, minRemedyInterval))
	case !wanted && c.stopRemedy != nil:
		c.stopRemedy()
		c.stopRemedy = nil
	}
}

func (a *across) remedyAfter(c *claim, delay, interval time.Duration) {
	c.stopRemedy = a.sources.After(delay, func() {
		t := c.tenant
		if t.left {
			return
		}
		if early := a.config.Grace - a.sources.Now().Sub(c.since.At); early > 0 {
			a.remedyAfter(c, early, interval)
			return
		}
		a.remedyAfter(c, interval, min(2*interval, max(interval, maxRemedyInterval)))
		// A stream that is behind is no ground to act on.
		_, hostBehind := a.hostStreams[t.scope].Behind()
		if _, behind := t.stream.Behind(); behind || hostBehind || c.queued {
			return
		}
		t.remedies.queue, c.queued = append(t.remedies.queue, c), true
		a.applyNextRemedy(t)
	})
}

// applyNextRemedy passes over what has healed while it was queued, and over an extra object, where requeue has nothing to touch.
func (a *across) applyNextRemedy(t *tenant) {
	for r := &t.remedies; !r.working && len(r.queue) > 0; {
		c := r.queue[0]
		if r.queue, c.queued = r.queue[1:], false; c.kind == consistent || c.kind == extra && a.config.RemedyFunc == nil {
			continue
		}
		f := Finding{Kind: c.kind.String(), Tenant: t.tenant, TenantConfig: t.env.Config(), HostNamespace: c.pair.name.Namespace, Name: c.pair.name.Name}
		if c.kind != extra {
			f.Namespace = c.namespace
		}
		remedy := a.config.remedy()
		r.working = true
		fold.Ask(a.sources, func(ctx context.Context) (struct{}, error) {
			ctx, cancel := context.WithTimeout(ctx, remedyTimeout)
			defer cancel()
			return struct{}{}, remedy(ctx, f)
		}, func(outcome fold.Reading[struct{}]) {
			if r.working = false; outcome.Err != nil {
				r.failed, r.lastError = r.failed+1, outcome.Err
			} else {
				r.done++
			}
			a.applyNextRemedy(t)
		})
	}
}
