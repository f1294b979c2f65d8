package processes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/internal/wording"
)

const (
	// DefaultQuiet is the default of [SettleOptions.Quiet].
	DefaultQuiet = 2 * time.Second

	defaultSettleTimeout = 2 * time.Minute
)

// SettleOptions say when a process counts as settled.
type SettleOptions struct {
	// Quiet is how long nothing may change. Default: DefaultQuiet.
	Quiet time.Duration
	// Timeout is how long to wait for that quiet to be complete. Default: 2 minutes.
	Timeout time.Duration
	// Shared says that others work on the cluster too. Changes then count only where the process has written, and in Namespaces.
	Shared     bool
	Namespaces []string
	// Pending, if set, names work of the caller's own that will change something. It returns "" while there is none.
	Pending func() string
	// DespiteHeldWatches lets the process settle while a fault holds events back from it.
	DespiteHeldWatches bool
}

func (o SettleOptions) withDefaults() SettleOptions {
	o.Quiet, o.Timeout = cmp.Or(o.Quiet, DefaultQuiet), cmp.Or(o.Timeout, defaultSettleTimeout)
	return o
}

// Validate returns what is wrong with the options.
func (o SettleOptions) Validate() error {
	o = o.withDefaults()
	switch {
	case min(o.Quiet, o.Timeout) < 0:
		return errors.New("quiet and timeout must not be negative")
	case o.Timeout <= o.Quiet:
		return fmt.Errorf("timeout is %s, but must be longer than quiet, which is %s", o.Timeout, o.Quiet)
	}
	return nil
}

// Unsettled says that a process did not settle in time.
type Unsettled struct {
	Process string
	Timeout time.Duration
	// Awaited is what was still to happen, if anything.
	Awaited string
	// Writes are what the process wrote towards the end, and Changes what changed in the cluster then. The most frequent come first.
	Writes, Changes []string
}

func (u *Unsettled) Error() string {
	const shown = 3
	var causes []string
	if len(u.Writes) > 0 {
		causes = append(causes, "it keeps writing: "+wording.Some(u.Writes, shown, ", "))
	}
	if u.Awaited != "" {
		causes = append(causes, u.Awaited)
	}
	if len(u.Writes) == 0 && len(u.Changes) > 0 {
		causes = append(causes, "the cluster keeps changing: "+wording.Some(u.Changes, shown, ", "))
	}
	if len(causes) == 0 {
		causes = []string{"it was busy until shortly before then"}
	}
	return fmt.Sprintf("process %s did not settle in %s: %s", u.Process, u.Timeout, strings.Join(causes, "; "))
}

// Settle returns once the process has no write in flight, and neither it nor anything else has changed the cluster for a while.
// Leases, Events, updates of nodes, reads and writes that change nothing do not count. It also waits for what the process is
// known to be about to do, as after a restart or a failed write. The error is an [*Unsettled] at the timeout, or the process's [*Failure].
func (p *Process) Settle(ctx context.Context, options SettleOptions) error {
	if err := options.Validate(); err != nil {
		return err
	}
	options = options.withDefaults()
	feed, err := openFeed(ctx, p.set.cluster)
	if err != nil {
		return fmt.Errorf("following the cluster's changes: %w", err)
	}
	defer feed.close()

	now := time.Now()
	s := &settling{SettleOptions: options, process: p, feed: feed, last: now, deadline: now.Add(options.Timeout)}
	s.writes.from = s.deadline.Add(-max(options.Timeout/2, options.Quiet))
	s.changes.from = s.writes.from
	defer p.set.Follow(s.tallyWrite)()
	return s.wait(ctx)
}

// settling is one call of [Process.Settle].
type settling struct {
	SettleOptions
	process *Process
	feed    feed
	// last is when the quiet began.
	last, deadline time.Time
	// These count what breaks the quiet towards the deadline.
	writes, changes tally
}

func (s *settling) wait(ctx context.Context) error {
	const shortestPeriod, longestPeriod = 5 * time.Millisecond, 100 * time.Millisecond
	period := min(max(s.Quiet/10, shortestPeriod), longestPeriod)
	for {
		now := time.Now() // before the look, as only that much is known to have been quiet
		awaited, err := s.look(ctx)
		left := s.Quiet - now.Sub(s.last)
		switch {
		case err != nil:
			return err
		case left <= 0 && awaited == "":
			return nil
		case now.After(s.deadline):
			return &Unsettled{s.process.Name(), s.Timeout, awaited, s.writes.list(), s.changes.list()}
		case left <= 0:
			left = period
		}
		if err := times.Wait(ctx, min(period, time.Until(now.Add(left)))); err != nil {
			return err
		}
	}
}

// look moves the start of the quiet past all that has happened, and returns what is still to happen.
func (s *settling) look(ctx context.Context) (awaited string, err error) {
	changes, err := s.feed.next(ctx)
	if err != nil {
		return "", fmt.Errorf("following the cluster's changes: %w", err)
	}
	for _, change := range changes {
		if s.counts(change) {
			s.last = time.Now()
			s.changes.add(change.String())
		}
	}
	awaited, paused, err := s.process.absence()
	activity := s.process.proxy.Activity(paused)
	if s.Pending != nil {
		awaited = cmp.Or(awaited, s.Pending())
	}
	if !s.DespiteHeldWatches {
		awaited = cmp.Or(awaited, activity.Held)
	}
	switch {
	case awaited != "":
		s.last = time.Now()
	case activity.Last.After(s.last):
		s.last = activity.Last
	}
	return cmp.Or(awaited, activity.Awaited), err
}

func (s *settling) counts(change clusters.Change) bool {
	isHeartbeat := change.Group == "" && change.Kind == "Node" && change.Type == clusters.Updated
	switch {
	case isHeartbeat, change.IsHousekeeping():
		return false
	case !s.Shared, slices.Contains(s.Namespaces, change.Namespace):
		return true
	}
	return s.process.proxy.HasWritten(change.Group, change.Kind, change.Namespace)
}

// tallyWrite leaves out the writes that change nothing.
func (s *settling) tallyWrite(r Request) {
	if r.Process != s.process.Name() || !r.DoesWork() || r.Taken && !r.Changed {
		return
	}
	text := r.Target().String()
	if !r.Taken {
		text += ", answered " + r.Outcome()
	}
	s.writes.add(text)
}

// absence names a replica that is about to run, or says that none runs. One that a fault keeps down is not awaited while another runs.
func (p *Process) absence() (awaited string, paused []int, failure error) {
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	if p.failure == nil && p.alive.Err() != nil {
		return "", nil, fmt.Errorf("process %s has been stopped", p.Name())
	}
	held := 0
	for _, r := range p.replicas {
		if r.pauses > 0 {
			paused = append(paused, r.index)
		}
		if r.kills+r.pauses > 0 {
			held++
		}
		if r.isAwaited() {
			awaited = fmt.Sprintf("replica %d is not ready", r.index)
		}
	}
	if held == len(p.replicas) {
		awaited = "a fault keeps it from running"
	}
	return awaited, paused, p.failure
}

// tally counts how often things happen from some time on. It is safe for concurrent use.
type tally struct {
	from   time.Time
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	const mostKinds = 10_000
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	if time.Now().After(t.from) && (len(t.counts) < mostKinds || t.counts[what] > 0) {
		t.counts[what]++
	}
}

// list puts the most frequent first.
func (t *tally) list() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := slices.SortedFunc(maps.Keys(t.counts), func(a, b string) int { return cmp.Or(t.counts[b]-t.counts[a], cmp.Compare(a, b)) })
	for i, what := range all {
		if t.counts[what] > 1 {
			all[i] = fmt.Sprintf("%s (%d times)", what, t.counts[what])
		}
	}
	return all
}
