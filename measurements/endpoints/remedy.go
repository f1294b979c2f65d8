package endpoints

import (
	"context"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

const (
	requeueAnnotation = "plimsoll.dev/requeued"
	remedyTimeout     = 30 * time.Second
	// Remedies for one violation come at doubling intervals within these bounds.
	minRemedyInterval, maxRemedyInterval = time.Second, time.Minute
)

// remedies is one tenant's queue, so that a slow tenant holds up no other.
type remedies struct {
	queue        []*claim
	queued       map[*claim]bool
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
	c.stopRemedy = a.loop.After(delay, func() {
		t := c.tenant
		if t.left {
			return
		}
		if early := a.config.Grace - a.env.Now().Sub(c.since.at); early > 0 {
			a.remedyAfter(c, early, interval)
			return
		}
		a.remedyAfter(c, interval, min(2*interval, max(interval, maxRemedyInterval)))
		// Requeue has nothing to touch for an extra object, and a blind stream is no ground to act on.
		if c.kind == extra && a.config.RemedyFunc == nil || t.streams[0].Sight().Blind || t.stream.Sight().Blind || t.remedies.queued[c] {
			return
		}
		if t.remedies.queued == nil {
			t.remedies.queued = map[*claim]bool{}
		}
		t.remedies.queue, t.remedies.queued[c] = append(t.remedies.queue, c), true
		if !t.remedies.working {
			t.remedies.working = true
			a.env.Go(func(ctx context.Context) { a.applyRemedies(ctx, t) })
		}
	})
}

func (a *across) applyRemedies(ctx context.Context, t *tenant) {
	for ctx.Err() == nil {
		var finding *Finding
		a.loop.Do(func() { finding = t.nextFinding() })
		if finding == nil {
			return
		}
		limited, cancel := context.WithTimeout(ctx, remedyTimeout)
		err := a.config.remedy()(limited, *finding)
		cancel()
		a.loop.Do(func() {
			if err != nil {
				t.remedies.failed++
				t.remedies.lastError = err
			} else {
				t.remedies.done++
			}
		})
	}
}

// nextFinding passes over what has healed while it was queued.
func (t *tenant) nextFinding() *Finding {
	for r := &t.remedies; len(r.queue) > 0; {
		c := r.queue[0]
		r.queue = r.queue[1:]
		delete(r.queued, c)
		if c.kind == consistent {
			continue
		}
		f := &Finding{Kind: c.kind.String(), Tenant: t.tenant, TenantConfig: t.env.Config(), HostNamespace: c.pair.name.Namespace, Name: c.pair.name.Name}
		if c.kind != extra {
			f.Namespace = c.namespace
		}
		return f
	}
	t.remedies.working = false
	return nil
}

// requeue changes one annotation of the tenant's object, which wakes whatever watches it.
func requeue(ctx context.Context, f Finding) error {
	if f.Namespace == "" {
		return nil
	}
	f.TenantConfig.WarningHandlerWithContext = rest.NoWarnings{} // every call warns that Endpoints are deprecated
	client, err := typedcorev1.NewForConfig(f.TenantConfig)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(map[string]map[string]map[string]string{
		"metadata": {"annotations": {requeueAnnotation: time.Now().UTC().Format(time.RFC3339Nano)}},
	})
	if err != nil {
		return err
	}
	_, err = client.Endpoints(f.Namespace).Patch(ctx, f.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
