package steps

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
)

// churnCount numbers the changes of a run, so that a later step does not repeat an earlier step's change.
type churnCount struct{ atomic.Int64 }

// churnShare is a churn step whose objects have been chosen, or a worker's part of one.
type churnShare struct {
	Kind      *objects.Resource
	Patch     *objects.Patch
	PerSecond float64
	Duration  time.Duration
	// Objects are in the order of their turns.
	Objects []*objects.Meta
	// Manifests has, for a worker that creates the Objects again, the manifest of each.
	Manifests [][]byte
	// Numbered is the number before that of the workers' first change.
	Numbered int64
}

// Do implements [Action].
func (ch *churning) Do(ctx context.Context, r *Run) error {
	chosen, err := ch.choose(ctx, r)
	if err != nil {
		return err
	}
	whole := &churnShare{Kind: chosen.kind, Patch: ch.Patch, PerSecond: ch.perSecond, Duration: ch.Duration}
	for _, i := range rand.New(rand.NewPCG(uint64(r.Seed), 0)).Perm(len(chosen.found)) {
		whole.Objects = append(whole.Objects, chosen.found[i])
	}
	await, err := whole.start(ctx, r)
	if err != nil {
		return err
	}
	return ch.run(ctx, r, func(ctx context.Context) error {
		results, err := await(ctx)
		for _, result := range results {
			ch.report(r, result.Result)
			err = cmp.Or(err, result.Err)
		}
		return ch.finish(ctx, r, cmp.Or(err, context.Cause(ctx)))
	})
}

// choose picks among the run's own objects, whatever else the selector matches.
func (ch *churning) choose(ctx context.Context, r *Run) (selection, error) {
	chosen, err := choose(ctx, r.Client, ch.Target)
	if err != nil {
		return chosen, err
	}
	matches := len(chosen.found)
	chosen.found = slices.DeleteFunc(chosen.found, func(m *objects.Meta) bool {
		return isTerminating(m) || !r.Client.Owns(chosen.kind, m)
	})
	switch {
	case len(chosen.found) == 0:
		what := chosen.kind.Describe(chosen.namespace, cmp.Or(ch.Target.Name, "*"))
		err = fmt.Errorf("there is nothing to churn: of the %d that match %s, none is a live object that this run created", matches, what)
	case ch.Patch == nil && chosen.kind.IsFoundation():
		err = fmt.Errorf("churn does not delete a %s, which would take other objects with it", chosen.kind.Kind)
	}
	return chosen, err
}

// start starts the churn, here or on the workers. Each object goes to one worker, so that it still has one action at a time.
func (s *churnShare) start(ctx context.Context, r *Run) (AwaitLoad, error) {
	shares := r.newShares(metav1.TypeMeta{APIVersion: s.Kind.APIVersion, Kind: s.Kind.Kind})
	if shares == nil {
		return s.prepare(r, pacing.Shard{}).inProcess, nil
	}
	const endless = 1_000_000_000
	turns := cmp.Or(int64(math.Ceil(s.PerSecond*s.Duration.Seconds())), endless)
	numbered := stateOf[churnCount](r).Add(turns) - turns

	shares = shares[:min(len(shares), len(s.Objects))]
	for _, share := range shares {
		share.Shard = share.Shard.Among(len(shares))
		share.Churn = &churnShare{Kind: s.Kind, Patch: s.Patch, PerSecond: s.PerSecond, Duration: s.Duration, Numbered: numbered}
	}
	for i, object := range s.Objects {
		s.give(r, shares[i%len(shares)], object)
	}
	return r.Workers.Assign(ctx, r, shares)
}

// give adds an object to a worker's share, with the rights that the worker needs for it.
func (s *churnShare) give(r *Run, share *Share, object *objects.Meta) {
	ref, part := refTo(s.Kind, object.Namespace, object.Name), share.Churn
	part.Objects = append(part.Objects, &objects.Meta{Namespace: ref.Namespace, Name: ref.Name, UID: object.UID})
	if s.Patch != nil {
		share.allow(ref, verbPatch, "get")
		return
	}
	part.Manifests = append(part.Manifests, r.Client.Manifest(s.Kind, object))
	share.allow(ref, verbDelete)
	share.allowCreate(ref)
}

func (s *churnShare) prepare(r *Run, shard pacing.Shard) PreparedLoad {
	for i, manifest := range s.Manifests {
		r.Client.Remember(s.Kind, s.Objects[i], manifest)
	}
	c := &churner{churnShare: s, run: r, shard: shard, free: make(chan *objects.Meta, len(s.Objects))}
	for _, object := range s.Objects {
		c.free <- object
	}
	return c.send
}

// churner carries out a churnShare.
type churner struct {
	*churnShare
	run   *Run
	shard pacing.Shard
	// free queues the objects that have no action under way, so that they take turns.
	free chan *objects.Meta
	// gone counts the objects that somebody else has deleted or replaced.
	gone atomic.Int64
}

func (c *churner) onWorker() bool { return c.shard.Of > 0 }

func (c *churner) send(ctx context.Context) []LoadResult {
	graceful, release := WithGrace(ctx, inFlightGrace)
	defer release()
	starting, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	stream := c.run.Meter.Stream(c.run.Step).ForShard(c.shard)
	inFlight := min(len(c.Objects), pacing.MaxInFlight)
	result := LoadResult{Result: stream.Steady(starting, c.PerSecond, c.Duration, inFlight, func(index int, timer objects.Timer) {
		if err := c.act(objects.Timed(graceful, timer), starting.Done(), index); err != nil {
			fail(err)
		}
	})}
	if gone := c.gone.Load(); gone > 0 {
		c.run.Logf("%s: %d of its %d objects were deleted or replaced by others, and were left alone", c.run.Step, gone, len(c.Objects))
	}
	if cause := context.Cause(starting); !errors.Is(cause, context.Cause(ctx)) {
		result.Err = cause
	}
	return []LoadResult{result}
}

// act churns the next free object that is still the run's. It waits for a free object until stopped is closed.
func (c *churner) act(ctx context.Context, stopped <-chan struct{}, index int) error {
	for {
		var object *objects.Meta
		select {
		case object = <-c.free:
		case <-stopped:
			return nil
		}
		changed, err := c.change(ctx, object, index)
		if err == nil {
			c.free <- changed
		}
		if !errors.Is(err, objects.ErrGone) {
			return err
		}
		gone := c.gone.Add(1)
		if gone == int64(len(c.Objects)) {
			return c.allGone()
		}
	}
}

func (c *churner) allGone() error {
	if c.onWorker() {
		// A single process might have gone on with the other workers' objects.
		return VerdictError{reports.Inconclusive, fmt.Errorf("every %s that it was given has been deleted or replaced", c.Kind.Kind)}
	}
	return fmt.Errorf("every %s that the step chose has been deleted or replaced", c.Kind.Kind)
}

// change churns one object, and returns it as it then is.
// Its error is [objects.ErrGone] if somebody else has deleted or replaced the object.
func (c *churner) change(ctx context.Context, object *objects.Meta, index int) (*objects.Meta, error) {
	client := c.run.Client
	if c.Patch == nil {
		return client.Recreate(ctx, c.Kind, object)
	}
	patch := *c.Patch
	patch.Body = bytes.ReplaceAll(patch.Body, []byte(turnMark), []byte(strconv.FormatInt(c.number(index), 10)))
	patch.Body = bytes.ReplaceAll(patch.Body, []byte(uidMark), []byte(object.UID))
	_, err := client.Patch(ctx, c.Kind, object.Namespace, object.Name, patch)
	if err == nil || errors.Is(err, kube.ErrNoAnswer) {
		return object, err
	}
	live, getErr := client.Get(ctx, c.Kind, object.Namespace, object.Name)
	replaced := getErr == nil && live.UID != object.UID
	if replaced || apierrors.IsNotFound(getErr) {
		return nil, objects.ErrGone
	}
	return nil, err
}

// number returns the number of the change that the action of that index makes.
func (c *churner) number(index int) int64 {
	if c.onWorker() {
		return c.Numbered + int64(index) + 1
	}
	return stateOf[churnCount](c.run).Add(1)
}
