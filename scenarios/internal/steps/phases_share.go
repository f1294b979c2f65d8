package steps

import (
	"cmp"
	"context"
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// PhaseShare is one worker's part of a phase.
type PhaseShare struct {
	Timing
	// Writes has those of each action that the worker takes, by the action's index.
	Writes map[int][]Write
}

func kindsOf(planned []*work) (kinds []metav1.TypeMeta) {
	for _, w := range planned {
		for _, entry := range w.Bundle {
			kinds = append(kinds, entry.Kinds...)
		}
	}
	return kinds
}

// dealPhases works out every write as if it were sent here and succeeded, and has the workers send them.
func dealPhases(ctx context.Context, r *Run, planned []*work, shares []*Share) ([]Outcome, error) {
	r.Statusf("%s: dealing to %d workers", r.Step, len(shares))
	outcomes, unwritten := make([]Outcome, len(planned)), make([]error, len(planned))
	defer func() {
		for i, w := range planned {
			if outcomes[i].Err != nil || outcomes[i].Started < w.Actions {
				w.doubtCreates()
			}
		}
	}()
	dealt := 0
	for i, w := range planned {
		for _, share := range shares {
			err := w.deal(ctx, r, share, share.Hand.After(dealt))
			if share.Halts(err) || errors.Is(err, objects.ErrNotServed) || ctx.Err() != nil {
				return nil, w.At.Wrap(err)
			}
			unwritten[i] = cmp.Or(unwritten[i], err)
		}
		dealt += w.Actions
	}
	wait, err := r.Dealer.Assign(ctx, r, shares)
	if err != nil {
		return nil, err
	}
	r.Statusf("%s: %d actions on %d workers", r.Step, dealt, len(shares))
	merged, err := wait(ctx)
	for i := range merged {
		outcomes[i] = Outcome{merged[i].Result, errors.Join(unwritten[i], merged[i].Err)}
	}
	return outcomes[:len(merged)], err
}

// deal adds a hand's actions to its share, and returns the error of one that could not be worked out.
func (w *work) deal(ctx context.Context, r *Run, share *Share, hand pacing.Shard) (failed error) {
	pace := w.pace.ForShard(hand)
	indices := make([]int, pace.Count(w.Actions))
	for i := range indices {
		indices[i] = pace.Index(i)
	}
	part := &PhaseShare{w.Timing, map[int][]Write{}}
	share.Phases = append(share.Phases, part)
	var mu sync.Mutex
	_ = forAll(ctx, indices, func(ctx context.Context, index int) error { // its error is in failed, or the context's
		err := w.act(ctx, r, index, func(_ context.Context, write Write) error {
			if err := write.pack(); err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if part.Writes[index] = append(part.Writes[index], write); write.Verb == verbCreate {
				share.create(write.Place)
			}
			share.need(write.Place, write.Verb)
			return nil
		})
		mu.Lock()
		defer mu.Unlock()
		if failed = cmp.Or(failed, err); share.Halts(err) || errors.Is(err, objects.ErrNotServed) {
			failed = err
			return err
		}
		return nil
	})
	return failed
}

// doubtCreates makes later phases ask whose each object is that this one was to create.
func (w *work) doubtCreates() {
	for _, sp := range w.spans {
		for i := 0; sp.creates && i < sp.end-sp.start; i++ {
			for _, m := range sp.members {
				m.setOurs(sp.first+i, false)
			}
		}
	}
}

func preparePhases(r *Run, parts []*PhaseShare, hand pacing.Shard) Work {
	var loads []paced
	buckets, dealt := map[string]pacing.Pace{}, 0
	for _, part := range parts {
		loads = append(loads, paced{part.Timing, part.paceOf(r.Seed, buckets, hand.Of), hand.After(dealt), func(ctx context.Context, _ *Run, index int, send sender) error {
			var problems []error
			for _, write := range part.Writes[index] {
				if err := send(ctx, write); err != nil {
					if problems = append(problems, err); write.Verb != verbDelete {
						break
					}
				}
			}
			return errors.Join(problems...)
		}})
		dealt += part.Actions
	}
	return func(ctx context.Context) []Outcome { return performAll(ctx, r, loads) }
}
