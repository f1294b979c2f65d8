package leases

import (
	"cmp"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/params"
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

// Counter is the measurement LeaseCount, and a live counter of valid leases. Gather waits for the
// config's Count, if it has one.
type Counter struct {
	*counterHost
	fold *counter
}

type counterHost = fold.Measurement[Config]

// New returns a counter that has yet to be started.
func New(config Config) *Counter {
	c := &counter{}
	return &Counter{fold.New(countName, config, c), c}
}

// Counts returns the counts as they are now, without a request. Before Start they are stale.
func (c *Counter) Counts() (counts Counts) {
	if fold.Peek(c, func() { counts = c.fold.published }) != nil {
		return uncounted()
	}
	return counts
}

func uncounted() Counts { return Counts{Effective: 1, Stale: true} }

type counter struct {
	sources  *fold.Sources
	leases   *fold.Source
	onChange func(Counts)

	ledger    ledger
	calls     calls
	published Counts
	wakeAt    instant
	stopTimer func()
}

func (c *counter) Attach(sources *fold.Sources, config Config) error {
	*c = counter{sources: sources, onChange: config.OnChange, published: uncounted(), ledger: ledger{
		maxAge: instant(config.MaxRenewalAge.Microseconds()),
		named:  config.Name != "",
		leases: map[types.NamespacedName]*lease{},
	}}
	c.leases = fold.Watch(sources, termView, config.query(), func(change fold.Change[term]) {
		c.ledger.apply(change)
		c.changed()
	}).Observe(c.onWatch).OnRequest(c.calls.add)
	sources.OnCatchUp(func() {
		if sources.Coverage(c.leases).Stale() == nil {
			c.ledger.confirm(instantOf(sources.Now()))
		}
	})
	return nil
}

func (*counter) Adjust(start, next Config) (Config, error) {
	if params.FixedChanged(start, next) {
		return next, errors.New("only count and timeout can change after LeaseCount has started")
	}
	return next, nil
}

func (c *counter) Wait(config Config) fold.Wait {
	if config.Count == nil {
		return fold.Wait{}
	}
	want := newTarget(c.sources, config)
	return fold.Wait{
		Timeout: cmp.Or(config.Timeout, defaultTimeout),
		Done: func() bool {
			return !c.published.Stale && want.metBy(c.published.Valid) && (c.ledger.seen > 0 || config.Name == "")
		},
		Write: func(sheet *fold.Sheet) { c.require(sheet, want, config) },
	}
}

func (c *counter) onWatch() {
	g := &c.ledger
	since, behind := c.leases.Behind()
	if behind && !c.published.Stale {
		// Leases may have gone overdue before the break was noticed. The last good count is that of its start.
		g.confirm(instantOf(since))
		counts := g.counts(g.confirmedValid())
		counts.Stale = true
		c.publish(counts)
	}
	if !c.leases.Whole() {
		g.recording = false
	} else if !behind && !g.recording {
		g.resume(instantOf(c.sources.Now()))
	}
	c.tick()
}

func (c *counter) publish(counts Counts) {
	if counts == c.published {
		return
	}
	if c.published = counts; c.onChange != nil {
		c.onChange(counts)
	}
}

func (c *counter) tick() {
	c.ledger.sweep(instantOf(c.sources.Now()))
	c.changed()
}

// changed publishes the counts, and makes sure of a wake-up for the next expiry.
func (c *counter) changed() {
	if _, behind := c.leases.Behind(); !behind && c.leases.Whole() {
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
	c.stopTimer = c.sources.After(min(next.time().Sub(c.sources.Now()), maxSleep), func() {
		c.stopTimer = nil
		c.tick()
	})
}
