package runner

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/format"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

const (
	statusEvery = 500 * time.Millisecond
	// notablyLate is how far behind its schedule a phase may end with no warning.
	notablyLate = time.Second
)

// phases remembers what earlier phases made, to tell creating from updating and deleting.
type phases struct {
	*run
	copies  map[copiesKey]*copies
	buckets map[*format.TuningSet]pacing.Pace
	planned uint64
}

type copiesKey struct{ cluster, namespace, basename, group, kind string }

// copies are the objects BASENAME-0 to BASENAME-(count-1) of one namespace.
type copies struct {
	count int
	// ours marks the indices that the run made or was told to adopt. Any other name may be somebody else's.
	mu   sync.Mutex
	ours []bool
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

func newPhases(r *run) *phases {
	return &phases{run: r, copies: map[copiesKey]*copies{}, buckets: map[*format.TuningSet]pacing.Pace{}}
}

// span is a phase's actions in one namespace: one for each index from first on.
type span struct {
	namespace string
	members   []member
	action    func(ctx context.Context, s *site, sp *span, index int) error
	first     int
	// start and end number the actions within the phase.
	start, end int
}

// work is one phase, planned.
type work struct {
	*format.Phase
	spans   []span
	actions int
	pace    pacing.Pace
}

// runAll plans a step's phases in order, and then runs them side by side.
func (p *phases) runAll(ctx context.Context, s *site, step *format.Step) ([]reports.Rate, error) {
	var planned []*work
	var problems []error
	total := 0
	for _, phase := range step.Phases {
		w, err := p.planPhase(ctx, s, phase)
		if problems = append(problems, phase.At.Wrap(err)); err == nil && w.actions > 0 {
			planned, total = append(planned, w), total+w.actions
		}
	}
	if err := errors.Join(problems...); err != nil && p.plan.Strict {
		return nil, err
	}

	var finished atomic.Int64
	defer p.showProgress(step.Name, &finished, total)()
	// Stopping ends the starting of actions. Those under way go on.
	starting, stop := context.WithCancel(ctx)
	defer stop()
	rates := make([]reports.Rate, len(planned))
	err := each(planned, func(i int, w *work) error {
		outcome, err := p.perform(ctx, starting, s, w, func(err error) {
			if finished.Add(1); err != nil && (p.plan.Strict || errors.Is(err, objects.ErrNoAnswer)) {
				stop()
			}
		})
		rates[i] = reports.Rate{TuningSet: w.TuningSet.Name, Actions: outcome.Started, Asked: outcome.Asked, Achieved: outcome.Achieved}
		if outcome.Late > notablyLate {
			p.warnf("step %q fell %s behind its schedule: it reached %s of the %s asked for", step.Name,
				reports.Seconds.Format(outcome.Late.Seconds()), reports.PerSecond.Format(outcome.Achieved), reports.PerSecond.Format(outcome.Asked))
		}
		return w.At.Wrap(err)
	})
	return rates, errors.Join(append(problems, err, ctx.Err())...)
}

func (p *phases) perform(ctx, starting context.Context, s *site, w *work, finished func(error)) (pacing.Outcome, error) {
	graceful, release := withGrace(ctx, inFlightGrace)
	defer release()
	starting, stop := context.WithCancel(starting)
	defer stop()
	_ = objects.Sleep(starting, w.TuningSet.InitialDelay) // if it was cut short, no action starts

	var mu sync.Mutex
	var first error
	var failed int
	outcome := w.pace.Run(starting, w.actions, func(i int) {
		sp := &w.spans[sort.Search(len(w.spans), func(n int) bool { return w.spans[n].end > i })]
		err := sp.action(graceful, s, sp, sp.first+i-sp.start)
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

func (p *phases) showProgress(name string, finished *atomic.Int64, total int) (stop func()) {
	if p.options.Status == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var showing sync.WaitGroup
	showing.Go(func() {
		for objects.Sleep(ctx, statusEvery) == nil {
			p.statusf("%s: %d of %d actions", name, finished.Load(), total)
		}
	})
	return func() {
		cancel()
		showing.Wait()
	}
}

// planPhase works out the actions, and takes the phase's count as the new one whatever becomes of them.
func (p *phases) planPhase(ctx context.Context, s *site, phase *format.Phase) (*work, error) {
	w := &work{Phase: phase}
	want := phase.ReplicasPerNamespace
	checked := make([]atomic.Bool, len(phase.Bundle))
	for _, namespace := range phase.Namespaces() {
		sp := span{namespace: namespace, start: w.actions}
		for i, entry := range phase.Bundle {
			if len(entry.Kinds) == 0 {
				continue
			}
			known, err := p.copiesOf(ctx, s, entry, namespace)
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
	w.pace = p.paceOf(phase.TuningSet, w.actions)
	return w, nil
}

func (p *phases) copiesOf(ctx context.Context, s *site, entry *format.BundleEntry, namespace string) (*copies, error) {
	head := entry.Kinds[0]
	key := copiesKey{s.name, namespace, entry.Basename, head.GroupVersionKind().Group, head.Kind}
	if p.copies[key] != nil {
		return p.copies[key], nil
	}
	known := &copies{}
	if entry.ListUnknown != nil {
		kind, err := s.client.AwaitKind(ctx, head.APIVersion, head.Kind, kindTimeout)
		if err != nil {
			return nil, err
		}
		var selector objects.Selector
		if entry.ListUnknown.LabelSelector != nil {
			labels, err := metav1.LabelSelectorAsSelector(entry.ListUnknown.LabelSelector)
			if err != nil {
				return nil, err
			}
			selector.Labels = labels.String()
		}
		found, err := s.client.List(ctx, kind, namespace, selector)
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

func (p *phases) paceOf(set *format.TuningSet, actions int) pacing.Pace {
	p.planned++
	random := rand.New(rand.NewPCG(uint64(p.plan.Seed), p.planned))
	switch {
	case set.QPSLoad != nil:
		return pacing.Steady(set.QPSLoad.QPS)
	case set.RandomizedLoad != nil:
		return pacing.Randomized(set.RandomizedLoad.AverageQPS, random)
	case set.SteppedLoad != nil:
		return pacing.Stepped(set.SteppedLoad.BurstSize, set.SteppedLoad.StepDelay)
	case set.TimeLimitedLoad != nil:
		return pacing.Within(set.TimeLimitedLoad.TimeLimit, actions)
	case set.RandomizedTimeLimitedLoad != nil:
		return pacing.RandomlyWithin(set.RandomizedTimeLimitedLoad.TimeLimit, actions, random)
	case set.ParallelismLimitedLoad != nil:
		return pacing.Parallel(set.ParallelismLimitedLoad.ParallelismLimit)
	case set.PoissonLoad != nil:
		return pacing.Poisson(set.PoissonLoad.ExpectedActionsPerSecond, random)
	}
	if _, made := p.buckets[set]; !made {
		p.buckets[set] = pacing.Bucket(set.GlobalQPSLoad.QPS, set.GlobalQPSLoad.Burst)
	}
	return p.buckets[set]
}
