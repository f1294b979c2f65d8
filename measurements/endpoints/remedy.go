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
	queue        []*tenantSide
	working      bool
	done, failed int
	lastError    error
}

// planRemedy keeps a timer running for as long as a tenant's object differs from the host's.
func (a *crossCluster) planRemedy(c *tenantSide) {
	wanted := c.kind != consistent && a.config.remedy() != nil
	switch {
	case wanted && c.stopRemedy == nil:
		a.remedyAfter(c, a.config.Grace, max(a.config.Grace, minRemedyInterval))
	case !wanted && c.stopRemedy != nil:
		c.stopRemedy()
		c.stopRemedy = nil
	}
}

// remedyAfter queues a remedy after the delay, and the next one an interval later.
func (a *crossCluster) remedyAfter(c *tenantSide, delay, interval time.Duration) {
	c.stopRemedy = a.sources.After(delay, func() {
		t := c.tenant
		if t.left {
			return
		}
		if graceLeft := a.config.Grace - a.sources.Now().Sub(c.since.At); graceLeft > 0 {
			a.remedyAfter(c, graceLeft, interval)
			return
		}
		a.remedyAfter(c, interval, min(2*interval, max(interval, maxRemedyInterval)))

		// While a watch is behind, the difference may not be real.
		_, hostBehind := a.hostWatches[t.scope].Behind()
		_, tenantBehind := t.watch.Behind()
		if hostBehind || tenantBehind || c.queued {
			return
		}
		c.queued = true
		t.remedies.queue = append(t.remedies.queue, c)
		a.applyNextRemedy(t)
	})
}

// applyNextRemedy starts the first remedy of a tenant's queue that is still needed, unless one is running.
func (a *crossCluster) applyNextRemedy(t *tenant) {
	r := &t.remedies
	for !r.working && len(r.queue) > 0 {
		c := r.queue[0]
		r.queue = r.queue[1:]
		c.queued = false
		nothingToRequeue := c.kind == extra && a.config.RemedyFunc == nil
		if c.kind != consistent && !nothingToRequeue {
			a.applyRemedy(t, c.finding())
		}
	}
}

func (a *crossCluster) applyRemedy(t *tenant, finding Finding) {
	r := &t.remedies
	r.working = true
	remedy := a.config.remedy()
	request := func(ctx context.Context) (struct{}, error) {
		ctx, cancel := context.WithTimeout(ctx, remedyTimeout)
		defer cancel()
		return struct{}{}, remedy(ctx, finding)
	}
	fold.Ask(a.sources, request, func(answer fold.Reading[struct{}]) {
		r.working = false
		if answer.Err != nil {
			r.failed++
			r.lastError = answer.Err
		} else {
			r.done++
		}
		a.applyNextRemedy(t)
	})
}

func (c *tenantSide) finding() Finding {
	f := Finding{
		Kind:          c.kind.String(),
		Tenant:        c.tenant.tenant,
		TenantConfig:  c.tenant.env.Config(),
		HostNamespace: c.pair.name.Namespace,
		Name:          c.pair.name.Name,
	}
	if c.kind != extra {
		f.Namespace = c.namespace
		f.uid = c.uid
	}
	return f
}
