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
	buckets map[*TuningSet]pacing.Pace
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
	action    func(ctx context.Context, r *Run, sp *span, index int) error
	first     int
	// start and end number the actions within the phase.
	start, end int
	recreated  *recreatedKinds
	// accountsComing reports whether another phase of the step is still making ServiceAccounts.
	accountsComing func() bool
}

// work is one phase, planned.
type work struct {
	*PlannedPhase
	spans   []span
	actions int
	pace    pacing.Pace
}

// Do plans a step's phases in order, and then runs them side by side.
func (phases Load) Do(ctx context.Context, r *Run) error {
	p := shared[population](&r.Memory)
	if p.copies == nil {
		p.copies, p.buckets = map[copiesKey]*copies{}, map[*TuningSet]pacing.Pace{}
	}
	var planned []*work
	var problems []error
	total := 0
	for _, phase := range phases {
		w, err := p.planPhase(ctx, r, phase)
		if problems = append(problems, phase.At.Wrap(err)); err == nil && w.actions > 0 {
			planned, total = append(planned, w), total+w.actions
		}
	}
	if err := errors.Join(problems...); err != nil && r.Strict {
		return err
	}

	var finished atomic.Int64
	defer showProgress(r, &finished, total)()
	// Stopping ends the starting of actions. Those under way go on.
	starting, stop := context.WithCancel(ctx)
	defer stop()
	rates := make([]reports.Rate, len(planned))
	var makingAccounts atomic.Int64
	for _, w := range planned {
		makes := w.makesAccounts()
		if makes {
			makingAccounts.Add(1)
		}
		for i := range w.spans {
			w.spans[i].accountsComing = func() bool { return !makes && makingAccounts.Load() > 0 && starting.Err() == nil }
		}
	}
	err := Each(planned, func(i int, w *work) error {
		if w.makesAccounts() {
			defer makingAccounts.Add(-1)
		}
		outcome, err := w.perform(ctx, starting, r, func(err error) {
			if finished.Add(1); err != nil && (r.Strict || errors.Is(err, objects.ErrNoAnswer)) {
				stop()
			}
		})
		rates[i] = rateOf(r, outcome)
		rates[i].TuningSet = w.TuningSet.Name
		return w.At.Wrap(err)
	})
	r.Record(func(_ *reports.Report, step *reports.Step) { step.Rates = rates })
	return errors.Join(append(problems, err, ctx.Err())...)
}

func (w *work) makesAccounts() bool {
	return slices.ContainsFunc(w.Bundle, func(e *Entry) bool {
		return slices.Contains(e.Kinds, metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"})
	})
}

func (w *work) perform(ctx, starting context.Context, r *Run, finished func(error)) (load.Result, error) {
	graceful, release := WithGrace(ctx, inFlightGrace)
	defer release()
	starting, stop := context.WithCancel(starting)
	defer stop()
	_ = objects.Sleep(starting, w.TuningSet.InitialDelay) // if it was cut short, no action starts

	var mu sync.Mutex
	var first error
	var failed int
	outcome := r.Meter.Stream(r.Step).Run(starting, w.pace, w.actions, func(i int, timer objects.Timer) {
		sp := &w.spans[sort.Search(len(w.spans), func(n int) bool { return w.spans[n].end > i })]
		err := sp.action(objects.Timed(graceful, timer), r, sp, sp.first+i-sp.start)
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
		sp := span{namespace: namespace, start: w.actions, recreated: phase.recreated}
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
			sp.action, sp.first, actions = createCopy, have, want-have
		case want < have:
			sp.action, sp.first, actions = deleteCopy, want, have-want
		default:
			sp.action, sp.first, actions = updateCopy, 0, want
		}
		w.actions += actions
		sp.end = w.actions
		w.spans = append(w.spans, sp)
	}
	for _, sp := range w.spans {
		for _, m := range sp.members {
			m.count = want
		}
	}
	w.pace = p.paceOf(r, phase.TuningSet, w.actions)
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
