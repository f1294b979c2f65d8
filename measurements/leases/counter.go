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

	tracker      tracker
	requestStats requestStats
	published    Counts
	wakeAt       instant
	stopTimer    func()
}

func (c *counter) Attach(sources *fold.Sources, config Config) error {
	*c = counter{sources: sources, onChange: config.OnChange, published: uncounted()}
	c.tracker = tracker{
		maxAge: instant(config.MaxRenewalAge.Microseconds()),
		named:  config.Name != "",
		leases: map[types.NamespacedName]*lease{},
	}
	c.leases = fold.Watch(sources, termView, config.query(), func(change fold.Change[term]) {
		c.tracker.apply(change)
		c.changed()
	}).Observe(c.onWatch).OnRequest(c.requestStats.add)
	sources.OnCatchUp(func() {
		if sources.Coverage(c.leases).Stale() == nil {
			c.tracker.confirm(instantOf(sources.Now()))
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
			namedLeaseIsMissing := config.Name != "" && c.tracker.seen == 0
			return !c.published.Stale && !namedLeaseIsMissing && want.metBy(c.published.Valid)
		},
		Write: func(sheet *fold.Sheet) { c.require(sheet, want, config) },
	}
}

// onWatch follows the health of the watch.
func (c *counter) onWatch() {
	tr := &c.tracker
	since, behind := c.leases.Behind()
	if behind && !c.published.Stale {
		// Leases may have gone overdue before the break was noticed. The last good count is from when the break began.
		tr.confirm(instantOf(since))
		counts := tr.counts(tr.confirmedValid())
		counts.Stale = true
		c.publish(counts)
	}
	if !c.leases.Synced() {
		tr.recording = false
	} else if !behind && !tr.recording {
		tr.resume(instantOf(c.sources.Now()))
	}
	c.tick()
}

func (c *counter) publish(counts Counts) {
	if counts == c.published {
		return
	}
	c.published = counts
	if c.onChange != nil {
		c.onChange(counts)
	}
}

func (c *counter) tick() {
	c.tracker.advance(instantOf(c.sources.Now()))
	c.changed()
}

// changed publishes the counts, and makes sure of a wake-up for the next expiry.
func (c *counter) changed() {
	if _, behind := c.leases.Behind(); !behind && c.leases.Synced() {
		c.publish(c.tracker.counts(c.tracker.count[valid]))
	}
	next, pending := c.tracker.valid.next()
	wakesInTime := c.stopTimer != nil && c.wakeAt <= next
	if !pending || wakesInTime {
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
