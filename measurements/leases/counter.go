package leases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/reports"
)

// maxSleep bounds a timer, so that a step of the wall clock is noticed.
const maxSleep = time.Minute

// Counts is the state of the selected leases at one moment. Each lease is in one of the first four counts.
type Counts struct {
	Valid   int
	Expired int
	// Released leases have no holder.
	Released int
	// Malformed leases have a holder or a timestamp, but lack what an expiry needs.
	Malformed int
	// Effective is Valid, but at least 1: what a konnectivity agent would act on.
	Effective int
	// HolderChanges counts since Start.
	HolderChanges int
	// Stale is set while the API cannot be read. The counts are then the last good ones.
	Stale bool
}

// Counter is the measurement LeaseCount, and a live counter of valid leases.
type Counter struct {
	config Config
	env    *framework.Env
	loop   *framework.Loop

	ledger    ledger
	calls     calls
	sight     framework.Sight
	published Counts
	wakeAt    instant
	stopTimer func()
}

// New returns a counter that has yet to be started.
func New(config Config) *Counter {
	return &Counter{config: config, published: Counts{Effective: 1, Stale: true}, ledger: ledger{
		maxAge: instant(config.MaxRenewalAge.Microseconds()),
		named:  config.Name != "",
		leases: map[types.NamespacedName]*lease{},
	}}
}

// Start returns once the leases that exist have been counted.
func (c *Counter) Start(ctx context.Context, env *framework.Env) error {
	if err := c.config.Validate(); err != nil {
		return err
	}
	if c.loop != nil {
		return errors.New("LeaseCount was started twice")
	}
	c.env, c.loop = env, env.NewLoop()
	c.loop.Do(func() {
		query := framework.Query{Namespace: c.config.Namespace, Name: c.config.Name, LabelSelector: c.config.LabelSelector}
		sub := framework.Watch(c.loop, termView, query, func(e framework.Event[term]) {
			c.ledger.apply(e)
			c.changed()
		})
		sub.OnSight(c.onSight)
		sub.OnCall(c.calls.add)
	})
	if err := c.loop.Sync(ctx); err != nil {
		c.loop.Close()
		return fmt.Errorf("read %s: %w", c.config.describe(), err)
	}
	return nil
}

// Counts returns the counts as they are now, without a request. Before Start they are stale.
func (c *Counter) Counts() Counts {
	if c.loop == nil {
		return c.published
	}
	var counts Counts
	c.loop.Do(func() {
		c.tick()
		counts = c.published
	})
	return counts
}

func (c *Counter) onSight(sight framework.Sight) {
	wasBlind := c.sight.Blind
	c.sight = sight
	switch g := &c.ledger; {
	case !sight.Synced:
	case sight.Blind:
		spell := sight.Spells[len(sight.Spells)-1]
		if !wasBlind {
			// Leases may have gone overdue before the spell was noticed. The last good count is that of its start.
			g.confirm(instantOf(spell.Started))
			counts := g.counts(g.confirmedValid())
			counts.Stale = true
			c.publish(counts)
		}
		g.recording = g.recording && !spell.Lossy
	case !g.recording:
		g.resume(instantOf(c.env.Now()))
	}
	c.tick()
}

func (g *ledger) counts(live int) Counts {
	return Counts{
		Valid: live, Expired: g.count[expired] + g.confirmedValid() - live, Released: g.count[released],
		Malformed: g.count[malformed], Effective: max(live, 1), HolderChanges: g.holderChanges,
	}
}

func (c *Counter) publish(counts Counts) {
	if counts == c.published {
		return
	}
	c.published = counts
	if c.config.OnChange != nil {
		c.config.OnChange(counts)
	}
}

func (c *Counter) tick() {
	c.ledger.sweep(instantOf(c.env.Now()))
	c.changed()
}

// changed publishes the counts, and makes sure of a wake-up for the next expiry.
func (c *Counter) changed() {
	if !c.sight.Synced {
		return
	}
	if !c.sight.Blind {
		c.publish(c.ledger.counts(c.ledger.count[valid]))
	}
	next, pending := c.ledger.valid.next()
	if !pending || c.stopTimer != nil && c.wakeAt <= next {
		return
	}
	if c.stopTimer != nil {
		c.stopTimer()
	}
	c.wakeAt = next
	c.stopTimer = c.loop.After(min(next.time().Sub(c.env.Now()), maxSleep), func() {
		c.stopTimer = nil
		c.tick()
	})
}

// Gather waits for the config's Count, if it has one, and reports on everything since Start.
func (c *Counter) Gather(ctx context.Context) (reports.Result, error) {
	return c.GatherWith(ctx, c.config)
}

// GatherWith is Gather with the Count and Timeout of config. Its other params must be empty or as at Start.
func (c *Counter) GatherWith(ctx context.Context, config Config) (reports.Result, error) {
	if c.loop == nil {
		return reports.Result{}, errors.New("LeaseCount was gathered before it was started")
	}
	if differs(config.Namespace, c.config.Namespace) || differs(config.Name, c.config.Name) ||
		differs(config.LabelSelector, c.config.LabelSelector) || differs(config.MaxRenewalAge, c.config.MaxRenewalAge) {
		return reports.Result{}, errors.New("only count and timeout can change after LeaseCount has started")
	}
	config.Namespace, config.Name, config.LabelSelector = c.config.Namespace, c.config.Name, c.config.LabelSelector
	if err := config.Validate(); err != nil {
		return reports.Result{}, err
	}

	var (
		want      *target
		timeout   time.Duration
		targetErr error
	)
	if config.Count != nil && ctx.Err() != nil {
		targetErr = context.Cause(ctx) // a mere look at the values starts no watch
	} else if config.Count != nil {
		timeout = cmp.Or(config.Timeout, defaultTimeout)
		c.loop.Do(func() { want = newTarget(c.loop, config) })
		if want.sub != nil {
			defer want.sub.Stop()
			if targetErr = want.sub.Sync(ctx); targetErr != nil {
				want.sub.Stop()
				want, timeout = nil, 0
			}
		}
	}
	done := func() bool {
		return want == nil || !c.sight.Blind && want.metBy(c.published.Valid) && (c.ledger.seen > 0 || c.config.Name == "")
	}
	var result reports.Result
	c.loop.Settle(ctx, framework.State, timeout, done, func(stale error) {
		if stale == nil && c.sight.Blind {
			stale = errors.New("the watch is behind")
		}
		if stale == nil {
			c.tick()
			c.ledger.confirm(c.ledger.now)
		}
		result = c.measure(stale != nil)
		c.calls.report(&result)
		c.judge(&result, want, stale)
	})
	if targetErr != nil {
		result.Doubt(fmt.Sprintf("count was not checked: %v", targetErr))
	}
	return result, nil
}

// Close ends the watch before the environment does.
func (c *Counter) Close() {
	if c.loop != nil {
		c.loop.Close()
	}
}

func differs[T comparable](atGather, atStart T) bool {
	var empty T
	return atGather != empty && atGather != atStart
}

func (c *Counter) lostSight() bool {
	return slices.ContainsFunc(c.sight.Spells, func(s reports.BlindSpell) bool { return s.Lossy })
}

func (c *Counter) judge(r *reports.Result, want *target, stale error) {
	unseen := c.ledger.seen == 0
	switch {
	case stale != nil:
		r.Doubt(fmt.Sprintf("the view of %s is not known to be current: %v", c.config.describe(), stale))
		return
	case unseen && c.config.Name != "":
		r.Doubt(c.config.describe() + " was never seen")
	case unseen && want == nil:
		r.Decide(metricValid.Name, reports.Inconclusive, "there were no "+c.config.describe()+"; give count: 0 if that is right")
	case unseen && want.leases > 0:
		r.Doubt("there were no " + c.config.describe()) // stands where an expectation replaces the count
	case want == nil:
		r.Decide(metricValid.Name, reports.Pass, "")
	}
	if want == nil {
		return
	}
	if want.unsettled != "" {
		r.Decide("", reports.Fail, want.workload+" "+want.unsettled)
		return
	}
	detail := c.config.describe()
	if want.workload != "" {
		r.Add(metricExpected.Of(float64(want.leases), 1))
		detail += ", one for each ready replica of " + want.workload
	}
	if n := c.published; n.Expired+n.Released+n.Malformed > 0 {
		detail += fmt.Sprintf("; also %d expired, %d released, %d malformed", n.Expired, n.Released, n.Malformed)
	}
	r.Require(fmt.Sprintf("valid == %d", want.leases), detail)
}
