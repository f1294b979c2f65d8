package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/load"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

const statusEvery = 500 * time.Millisecond

// population remembers what earlier phases made, to tell creating from updating and deleting.
type population struct {
	copies  map[copiesKey]*copies
	buckets map[string]pacing.Pace
	planned uint64
}

type copiesKey struct{ cluster, namespace, basename, group, kind string }

// copies are the objects BASENAME-0 to BASENAME-(count-1) of one namespace.
type copies struct {
	count int
	// ours marks the indices that the run made or was told to adopt. Any other name may be somebody else's.
	mu   sync.Mutex
	ours []bool
	// named holds, by index, the items of a List that have names of their own.
	named map[int][]named
}

type named struct {
	metav1.TypeMeta
	name string
}

func (c *copies) addNamed(index int, object named) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.named == nil {
		c.named = map[int][]named{}
	}
	c.named[index] = append(c.named[index], object)
}

func (c *copies) takeNamed(index int) []named {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.named, index)
	return c.named[index]
}

func (c *copies) isOurs(index int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return index < len(c.ours) && c.ours[index]
}

func (c *copies) setOurs(index int, ours bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.ours) <= index {
		c.ours = append(c.ours, false)
	}
	c.ours[index] = ours
}

// span is a phase's actions in one namespace: one for each index from first on.
type span struct {
	namespace string
	members   []member
	action    func(ctx context.Context, r *Run, sp *span, index int, send sender) error
	creates   bool
	first     int
	// start and end number the actions within the phase.
	start, end int
	recreated  *recreatedKinds
}

// work is one phase, planned.
type work struct {
	*PlannedPhase
	Timing
	spans []span
	pace  pacing.Pace
}

func (w *work) act(ctx context.Context, r *Run, i int, send sender) error {
	sp := &w.spans[sort.Search(len(w.spans), func(n int) bool { return w.spans[n].end > i })]
	return sp.action(ctx, r, sp, sp.first+i-sp.start, send)
}

// paced is a phase, or a worker's part of one, that is ready to be sent.
type paced struct {
	Timing
	pace pacing.Pace
	hand pacing.Shard
	act  func(ctx context.Context, r *Run, index int, send sender) error
}

// Do plans a step's phases in order, and then runs them side by side.
func (phases Load) Do(ctx context.Context, r *Run) error {
	p := shared[population](&r.Memory)
	if p.copies == nil {
		p.copies, p.buckets = map[copiesKey]*copies{}, map[string]pacing.Pace{}
	}
	var planned []*work
	var loads []paced
	var problems []error
	for _, phase := range phases {
		w, err := p.planPhase(ctx, r, phase)
		if problems = append(problems, phase.At.Wrap(err)); err == nil && w.Actions > 0 {
			planned, loads = append(planned, w), append(loads, paced{Timing: w.Timing, pace: w.pace, act: w.act})
		}
	}
	err := errors.Join(problems...)
	if err != nil && r.Strict {
		return err
	}

	var outcomes []Outcome
	if shares := r.shares(kindsOf(planned)...); shares != nil && planned != nil {
		outcomes, err = dealPhases(ctx, r, planned, shares)
		problems = append(problems, err)
	} else {
		outcomes = performAll(ctx, r, loads)
	}
	rates := make([]reports.Rate, len(outcomes))
	for i, outcome := range outcomes {
		rates[i] = rateOf(r, outcome.Result)
		rates[i].TuningSet = planned[i].TuningSet.Name
		problems = append(problems, planned[i].At.Wrap(outcome.Err))
	}
	r.Record(func(_ *reports.Report, step *reports.Step) { step.Rates = rates })
	return errors.Join(append(problems, ctx.Err())...)
}

func performAll(ctx context.Context, r *Run, loads []paced) []Outcome {
	var finished, makingAccounts atomic.Int64
	total := 0
	for _, w := range loads {
		if total += w.Actions; w.MakesAccounts {
			makingAccounts.Add(1)
		}
	}
	defer showProgress(r, &finished, total)()
	// Stopping ends the starting of actions. Those under way go on.
	starting, stop := context.WithCancel(ctx)
	defer stop()
	outcomes := make([]Outcome, len(loads))
	_ = Each(loads, func(i int, w paced) error { // each has its own outcome
		if w.MakesAccounts {
			defer makingAccounts.Add(-1)
		}
		accountsComing := func() bool { return !w.MakesAccounts && makingAccounts.Load() > 0 && starting.Err() == nil }
		outcomes[i].Result, outcomes[i].Err = w.perform(ctx, starting, r, accountsComing, func(err error) {
			if finished.Add(1); err != nil && (r.Strict || errors.Is(err, objects.ErrNoAnswer)) {
				stop()
			}
		})
		return nil
	})
	return outcomes
}

func makesAccounts(e *Entry) bool {
	return slices.Contains(e.Kinds, metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"})
}

func (w *paced) perform(ctx, starting context.Context, r *Run, accountsComing func() bool, finished func(error)) (load.Result, error) {
	graceful, release := WithGrace(ctx, inFlightGrace)
	defer release()
	starting, stop := context.WithCancel(starting)
	defer stop()
	_ = objects.Sleep(starting, w.Set.InitialDelay) // if it was cut short, no action starts

	var mu sync.Mutex
	var first error
	var failed int
	send := func(ctx context.Context, write Write) error { return write.send(ctx, r.Client, accountsComing) }
	outcome := r.Meter.Stream(r.Step).ForShard(w.hand).Run(starting, w.pace, w.Actions, func(i int, timer objects.Timer) {
		err := w.act(objects.Timed(graceful, timer), r, i, send)
		finished(err)
		if err == nil {
			return
		}
		if errors.Is(err, objects.ErrNotServed) { // each further action would wait for the kind in vain
			stop()
		}
		mu.Lock()
		defer mu.Unlock()
		if failed++; first == nil || errors.Is(err, objects.ErrNoAnswer) && !errors.Is(first, objects.ErrNoAnswer) {
			first = err
		}
	})
	if failed > 1 {
		return outcome, fmt.Errorf("%d of %d actions failed, such as: %w", failed, outcome.Started, first)
	}
	return outcome, first
}

func showProgress(r *Run, finished *atomic.Int64, total int) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var showing sync.WaitGroup
	showing.Go(func() {
		for objects.Sleep(ctx, statusEvery) == nil {
			r.Statusf("%s: %d of %d actions", r.Step, finished.Load(), total)
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

// planPhase works out the actions, and takes the phase's count as the new one whatever becomes of them.
func (p *population) planPhase(ctx context.Context, r *Run, phase *PlannedPhase) (*work, error) {
	w := &work{PlannedPhase: phase}
	want := phase.Replicas
	checked := make([]atomic.Bool, len(phase.Bundle))
	for _, namespace := range phase.Namespaces() {
		sp := span{namespace: namespace, start: w.Actions, recreated: phase.recreated}
		for i, entry := range phase.Bundle {
			if len(entry.Kinds) == 0 {
				continue
			}
			known, err := p.copiesOf(ctx, r, entry, namespace)
			if err != nil {
				return nil, entry.At.Wrap(err)
			}
			sp.members = append(sp.members, member{entry, known, &checked[i]})
			if head := sp.members[0]; head.count != known.count {
				return nil, fmt.Errorf("the bundle's objects are out of step in namespace %q: there are %d of %s, but %d of %s",
					namespace, head.count, head.Basename, known.count, entry.Basename)
			}
		}
		if len(sp.members) == 0 {
			break
		}
		var actions int
		switch have := sp.members[0].count; {
		case want > have:
			sp.action, sp.creates, sp.first, actions = createCopy, true, have, want-have
		case want < have:
			sp.action, sp.first, actions = deleteCopy, want, have-want
		default:
			sp.action, sp.first, actions = updateCopy, 0, want
		}
		w.Actions += actions
		sp.end = w.Actions
		w.spans = append(w.spans, sp)
	}
	for _, sp := range w.spans {
		for _, m := range sp.members {
			m.count = want
		}
	}
	p.planned++
	w.Set, w.Ordinal, w.MakesAccounts = phase.TuningSet, p.planned, slices.ContainsFunc(phase.Bundle, makesAccounts)
	w.pace = w.paceOf(r.Seed, p.buckets, 1)
	return w, nil
}

func (p *population) copiesOf(ctx context.Context, r *Run, entry *Entry, namespace string) (*copies, error) {
	head := entry.Kinds[0]
	key := copiesKey{r.Name, namespace, entry.Basename, head.GroupVersionKind().Group, head.Kind}
	if p.copies[key] != nil {
		return p.copies[key], nil
	}
	known := &copies{}
	if entry.Adopt != nil {
		kind, err := r.Client.AwaitKind(ctx, head.APIVersion, head.Kind, kindTimeout)
		if err != nil {
			return nil, err
		}
		found, err := r.Client.List(ctx, kind, namespace, *entry.Adopt)
		if err != nil {
			return nil, err
		}
		// Only what the selector picked is adopted, whatever else has one of the names.
		known.count, known.ours = len(found), make([]bool, len(found))
		slices.SortFunc(found, func(a, b *objects.Meta) int { return strings.Compare(a.Name, b.Name) })
		for i := range found {
			_, known.ours[i] = slices.BinarySearchFunc(found, nameOf(entry, i), func(m *objects.Meta, name string) int { return strings.Compare(m.Name, name) })
		}
	}
	p.copies[key] = known
	return known, nil
}
