package workloads

import (
	"context"
	"errors"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"

	"github.com/plimsoll/plimsoll/framework/fold"
)

const scaleRetry = 500 * time.Millisecond

// scale is the count that a custom resource asks for.
type scale struct {
	replicas      int
	known, queued bool
	// problem is why the count is not known.
	problem string
}

// scaleReader reads the scale subresource, which cannot be watched, for one workload at a time.
type scaleReader struct {
	*scope
	progress *progress
	queue    []*workload
	busy     bool
}

// read makes a workload's scale unknown until it has been read again.
func (r *scaleReader) read(w *workload) {
	if !w.scale.queued {
		r.queue = append(r.queue, w)
	}
	w.scale.known = false
	w.scale.queued = true
	r.readNext()
}

func (r *scaleReader) readNext() {
	if r.busy || len(r.queue) == 0 {
		return
	}
	w := r.queue[0]
	r.queue = r.queue[1:]
	r.busy = true
	w.scale.queued = false

	env, ref, specReplicas := r.sources.Env(), r.ref(w), w.owner.object.Value.desired
	request := func(ctx context.Context) (int, error) {
		answer, err := fold.Get[autoscalingv1.Scale](ctx, env, ref, "scale")
		if errors.Is(err, fold.ErrNoSubresource) {
			return specReplicas, nil
		}
		return int(answer.Spec.Replicas), err
	}
	fold.Ask(r.sources, request, func(reading fold.Reading[int]) {
		r.busy = false
		r.onAnswer(w, reading)
		r.readNext()
	})
}

func (r *scaleReader) onAnswer(w *workload, reading fold.Reading[int]) {
	switch {
	case w.scale.queued || w.owner.deleted || r.stopped:
		return // a change overtook the answer
	case reading.Err != nil:
		w.scale.problem = "cannot read its scale: " + reading.Err.Error()
		r.sources.After(scaleRetry, func() { r.read(w) })
	case reading.Value < 0:
		w.scale.problem = "it has no scale subresource and no spec.replicas, so the count must be given"
	default:
		w.scale = scale{replicas: reading.Value, known: true}
	}
	r.progress.update(w, r.now())
}
