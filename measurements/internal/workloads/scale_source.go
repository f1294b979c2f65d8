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
	// problem is why it is not known.
	problem string
}

// scaleReader reads the scale subresource, which cannot be watched, for one workload at a time.
type scaleReader struct {
	queue []*workload
	busy  bool
}

func (t *Tracker) readScale(w *workload) {
	if !w.scale.queued {
		t.scales.queue = append(t.scales.queue, w)
	}
	w.scale.known, w.scale.queued = false, true
	t.readNextScale()
}

func (t *Tracker) readNextScale() {
	r := &t.scales
	if r.busy || len(r.queue) == 0 {
		return
	}
	w := r.queue[0]
	r.queue, r.busy, w.scale.queued = r.queue[1:], true, false
	env, ref, inSpec := t.sources.Env(), t.ref(w), w.owner.object.Value.desired
	fold.Ask(t.sources, func(ctx context.Context) (int, error) {
		answer, err := fold.Get[autoscalingv1.Scale](ctx, env, ref, "scale")
		if errors.Is(err, fold.ErrNoSubresource) {
			return inSpec, nil
		}
		return int(answer.Spec.Replicas), err
	}, func(reading fold.Reading[int]) {
		r.busy = false
		defer t.readNextScale()
		switch {
		case w.scale.queued || w.owner.deleted || t.stopped:
			return // a change overtook the answer
		case reading.Err != nil:
			w.scale.problem = "cannot read its scale: " + reading.Err.Error()
			t.sources.After(scaleRetry, func() { t.readScale(w) })
		case reading.Value < 0:
			w.scale.problem = "it has no scale subresource and no spec.replicas, so the count must be given"
		default:
			w.scale = scale{replicas: reading.Value, known: true}
		}
		t.update(w, t.now())
	})
}
