package steps

import (
	"cmp"
	"context"
	"errors"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// phaseShare is one worker's part of a phase.
type phaseShare struct {
	Timing phaseTiming
	// Writes has the writes of each action that the worker takes, by the action's index.
	Writes map[int][]phaseWrite
}

func kindsOf(phases []*phaseRun) (kinds []metav1.TypeMeta) {
	for _, phase := range phases {
		for _, entry := range phase.Bundle {
			kinds = append(kinds, entry.Kinds...)
		}
	}
	return kinds
}

// assignPhases works out every write as if the run sent it and it succeeded, and then has the workers send the writes.
func assignPhases(ctx context.Context, r *Run, phases []*phaseRun, shares []*Share) (results []LoadResult, err error) {
	r.Statusf("%s: preparing the shares of %d workers", r.Step, len(shares))
	defer func() {
		for i, phase := range phases {
			complete := i < len(results) && results[i].Err == nil && results[i].Started >= phase.timing.Actions
			if !complete {
				phase.forgetCreates()
			}
		}
	}()
	// unprepared has, for each phase, the error of an action whose writes could not be worked out.
	unprepared := make([]error, len(phases))
	actions := 0
	for i, phase := range phases {
		for _, share := range shares {
			err := phase.addTo(ctx, r, share, share.Shard.After(actions))
			if stopsPreparing(share, err) || ctx.Err() != nil {
				return nil, phase.At.Wrap(err)
			}
			unprepared[i] = cmp.Or(unprepared[i], err)
		}
		actions += phase.timing.Actions
	}
	await, err := r.Workers.Assign(ctx, r, shares)
	if err != nil {
		return nil, err
	}
	r.Statusf("%s: %d actions on %d workers", r.Step, actions, len(shares))
	results, err = await(ctx)
	for i := range results {
		results[i].Err = errors.Join(unprepared[i], results[i].Err)
	}
	return results, err
}

func stopsPreparing(share *Share, err error) bool {
	return share.StopsAll(err) || errors.Is(err, kube.ErrNotServed)
}

// addTo adds a shard's actions to a share. It returns the error of an action whose writes could not be worked out.
func (p *phaseRun) addTo(ctx context.Context, r *Run, share *Share, shard pacing.Shard) (failed error) {
	pace := p.pace.ForShard(shard)
	indices := make([]int, pace.Count(p.timing.Actions))
	for i := range indices {
		indices[i] = pace.Index(i)
	}
	part := &phaseShare{Timing: p.timing, Writes: map[int][]phaseWrite{}}
	share.Phases = append(share.Phases, part)

	var mu sync.Mutex
	keep := func(index int, write phaseWrite) error {
		if err := write.encode(); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		part.Writes[index] = append(part.Writes[index], write)
		share.allow(write.ObjectRef, write.Verb)
		if write.Verb == verbCreate {
			share.allowCreate(write.ObjectRef)
		}
		return nil
	}
	_ = forAll(ctx, indices, func(ctx context.Context, index int) error { // its error is in failed, or is the context's
		err := p.act(ctx, r, index, func(_ context.Context, write phaseWrite) (types.UID, error) { return "", keep(index, write) })
		mu.Lock()
		defer mu.Unlock()
		if stopsPreparing(share, err) {
			failed = err
			return err
		}
		failed = cmp.Or(failed, err)
		return nil
	})
	return failed
}

// forgetCreates makes later phases look up the owner of each object that this phase was to create.
func (p *phaseRun) forgetCreates() {
	for _, sp := range p.spans {
		if !sp.creates {
			continue
		}
		for i := range sp.end - sp.start {
			for _, m := range sp.members {
				m.forget(sp.first + i)
			}
		}
	}
}

// preparePhases is a worker's side of assignPhases.
func preparePhases(r *Run, parts []*phaseShare, shard pacing.Shard) PreparedLoad {
	var loads []phaseLoad
	buckets := map[string]pacing.Pace{}
	actions := 0
	for _, part := range parts {
		loads = append(loads, phaseLoad{
			timing: part.Timing,
			pace:   part.Timing.pace(r.Seed, buckets, shard.Of),
			shard:  shard.After(actions),
			act:    part.act,
		})
		actions += part.Timing.Actions
	}
	return func(ctx context.Context) []LoadResult { return sendPhases(ctx, r, loads) }
}

// act sends an action's writes in order. As in the run's own process, only a delete lets the action go on after it fails.
func (s *phaseShare) act(ctx context.Context, _ *Run, index int, send sender) error {
	var problems []error
	for _, write := range s.Writes[index] {
		_, err := send(ctx, write)
		if err == nil {
			continue
		}
		problems = append(problems, err)
		if write.Verb != verbDelete {
			break
		}
	}
	return errors.Join(problems...)
}
