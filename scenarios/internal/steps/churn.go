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
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/pacing"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

const (
	// turnMark stands for the number of the change in a patch, and uidMark for the object's UID.
	turnMark, uidMark = "$(N)", "$(plimsoll.dev/uid)"
	// turnAnnotation makes each patch a change: the server does not store one that changes nothing.
	turnAnnotation = "plimsoll.dev/churn"
)

// Churn is the `churn` step.
type Churn struct {
	Target
	Schedule
	Written *userfile.Node `json:"patch" doc:"Change the objects in place, as the patch step does. $(N) in a text is the number of the change."`
}

// Churning is a checked [Churn].
type Churning struct {
	Target Target
	Schedule
	// Patch is nil if objects are deleted and created again.
	Patch *objects.Patch
}

// recreatedKinds are those whose manifests phases must keep, in lower case.
type recreatedKinds struct{ kinds []string }

func (k *recreatedKinds) has(kind string) bool {
	return len(k.kinds) > 0 && slices.Contains(k.kinds, strings.ToLower(kind))
}

func (*Churn) prepare(n *userfile.Node, draft *source.Draft) error {
	return new(Patch).prepare(n, draft)
}

// Check implements [Kind].
func (ch *Churn) Check(c *Check) (string, Action) {
	ch.checkRate(c, "churn")
	ch.checkDuration(c, "churn")
	target := ch.Target
	if target.Name+target.LabelSelector == "" {
		target.LabelSelector = objects.RunLabel
	}
	target.check(c)
	ch.APIVersion, ch.Kind, ch.Namespace = target.APIVersion, target.Kind, target.Namespace
	name := strings.TrimSpace("churn "+ch.Kind+" "+ch.Name+ch.LabelSelector) + " at " + reports.PerSecond.Format(ch.perSecond)
	plan := &Churning{Target: ch.Target, Schedule: ch.Schedule}
	if ch.Written == nil {
		recreated := shared[recreatedKinds](c.Memory)
		recreated.kinds = append(recreated.kinds, strings.ToLower(ch.Kind))
	} else if _, checked := (&Patch{Target: target, Written: guarded(ch.Written.Copy())}).Check(c); checked != nil {
		if plan.Patch = &checked.(*Patching).Patch; checked.(*Patching).setsStatus {
			c.Failf(ch.Written.At, "churn cannot patch an object's status")
		}
	}
	return name, plan
}

// guarded makes a patch fail on any object but the one that was chosen.
func guarded(patch *userfile.Node) *userfile.Node {
	within := func(n *userfile.Node, key string) *userfile.Node {
		if n.Get(key).IsNull() {
			n.Put(key, &userfile.Node{At: n.At, Kind: userfile.Map})
		}
		if n.Get(key).Kind != userfile.Map {
			return &userfile.Node{} // the mistake stays in the patch, to be reported
		}
		return n.Get(key)
	}
	switch patch.Kind {
	case userfile.List:
		test := userfile.Encode(map[string]string{"op": "test", "path": "/metadata/uid", "value": uidMark})
		patch.Children = slices.Insert(patch.Children, 0, test)
	case userfile.Map:
		metadata := within(patch, "metadata")
		metadata.Put("uid", userfile.NewScalar(uidMark))
		within(metadata, "annotations").Put(turnAnnotation, userfile.NewScalar(turnMark))
	}
	return patch
}

// churnTurns numbers the changes of a run, so that a later step does not repeat an earlier one's.
type churnTurns struct{ atomic.Int64 }

// ChurnShare is a churn step whose objects have been chosen, or a worker's part of one.
type ChurnShare struct {
	Kind      *objects.Resource
	Patch     *objects.Patch
	PerSecond float64
	Duration  time.Duration
	// Objects are in the order of their turns. A worker gets the Manifests that it creates them from.
	Objects   []*objects.Meta
	Manifests [][]byte
	// Numbered is the number before that of the workers' first change.
	Numbered int64
}

// Do implements [Action].
func (ch *Churning) Do(ctx context.Context, r *Run) error {
	chosen, err := ch.choose(ctx, r)
	if err != nil {
		return err
	}
	whole := &ChurnShare{Kind: chosen.kind, Patch: ch.Patch, PerSecond: ch.perSecond, Duration: ch.Duration}
	for _, i := range rand.New(rand.NewPCG(uint64(r.Seed), 0)).Perm(len(chosen.found)) {
		whole.Objects = append(whole.Objects, chosen.found[i])
	}
	wait, err := whole.start(ctx, r)
	if err != nil {
		return err
	}
	return ch.run(ctx, r, func(ctx context.Context) error {
		outcomes, err := wait(ctx)
		for _, outcome := range outcomes {
			ch.report(r, outcome.Result)
			err = cmp.Or(err, outcome.Err)
		}
		return cmp.Or(err, context.Cause(ctx))
	})
}

// start gives each object to one worker, so that it still has one action at a time.
func (ch *ChurnShare) start(ctx context.Context, r *Run) (wait func(context.Context) ([]Outcome, error), err error) {
	shares := r.shares(metav1.TypeMeta{APIVersion: ch.Kind.APIVersion, Kind: ch.Kind.Kind})
	if shares == nil {
		return ch.prepare(r, pacing.Shard{}).here, nil
	}
	const endless = 1_000_000_000
	turns := cmp.Or(int64(math.Ceil(ch.PerSecond*ch.Duration.Seconds())), endless)
	shares = shares[:min(len(shares), len(ch.Objects))]
	numbered := shared[churnTurns](&r.Memory).Add(turns) - turns
	for i, share := range shares {
		part := *ch
		part.Objects, part.Numbered = nil, numbered
		share.Hand, share.Churn = share.Hand.Among(len(shares)), &part
		for ; i < len(ch.Objects); i += len(shares) {
			object := ch.Objects[i]
			at := placeOf(ch.Kind, object.Namespace, object.Name)
			if part.Objects = append(part.Objects, &objects.Meta{Namespace: at.Namespace, Name: at.Name, UID: object.UID}); ch.Patch != nil {
				share.need(at, verbPatch, "get")
				continue
			}
			part.Manifests = append(part.Manifests, r.Client.Manifest(ch.Kind, object))
			share.need(at, verbDelete)
			share.create(at)
		}
	}
	return r.Dealer.Assign(ctx, r, shares)
}

func (ch *ChurnShare) prepare(r *Run, hand pacing.Shard) Work {
	for i, manifest := range ch.Manifests {
		r.Client.Remember(ch.Kind, ch.Objects[i], manifest)
	}
	number := func(int) int64 { return shared[churnTurns](&r.Memory).Add(1) }
	allGone := fmt.Errorf("every %s that the step chose has been deleted or replaced", ch.Kind.Kind)
	if hand.Of > 0 {
		number = func(index int) int64 { return ch.Numbered + int64(index) + 1 }
		// One process might have gone on with the others.
		allGone = Judged{reports.Inconclusive, fmt.Errorf("every %s that it was dealt has been deleted or replaced", ch.Kind.Kind)}
	}
	// Each object has one action at a time, and they take turns.
	free := make(chan *objects.Meta, len(ch.Objects))
	for _, object := range ch.Objects {
		free <- object
	}
	var left atomic.Int64
	left.Store(int64(len(ch.Objects)))
	return func(ctx context.Context) []Outcome {
		graceful, release := WithGrace(ctx, inFlightGrace)
		defer release()
		starting, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		result := r.Meter.Stream(r.Step).ForShard(hand).Steady(starting, ch.PerSecond, ch.Duration, min(len(free), pacing.MaxInFlight), func(index int, timer objects.Timer) {
			for {
				var object *objects.Meta
				select {
				case object = <-free:
				case <-starting.Done():
					return
				}
				next, err := ch.turn(objects.Timed(graceful, timer), r, object, number(index))
				if err == nil {
					free <- next
				} else if !errors.Is(err, objects.ErrGone) {
					fail(err)
				} else if left.Add(-1) > 0 {
					continue
				} else {
					fail(allGone)
				}
				return
			}
		})
		if gone := int64(len(ch.Objects)) - left.Load(); gone > 0 {
			r.Logf("%s: %d of its %d objects were deleted or replaced by others, and were left alone", r.Step, gone, len(ch.Objects))
		}
		outcome := Outcome{Result: result}
		if cause := context.Cause(starting); !errors.Is(cause, context.Cause(ctx)) {
			outcome.Err = cause
		}
		return []Outcome{outcome}
	}
}

// choose picks among the run's own objects, whatever else the selector matches.
func (ch *Churning) choose(ctx context.Context, r *Run) (selection, error) {
	chosen, err := choose(ctx, r.Client, ch.Target)
	if err != nil {
		return chosen, err
	}
	matches, what := len(chosen.found), chosen.kind.Describe(chosen.namespace, cmp.Or(ch.Target.Name, "*"))
	chosen.found = slices.DeleteFunc(chosen.found, func(m *objects.Meta) bool { return isTerminating(m) || !r.Client.Owns(chosen.kind, m) })
	switch {
	case len(chosen.found) == 0:
		err = fmt.Errorf("there is nothing to churn: of the %d that match %s, none is a live object that this run created", matches, what)
	case ch.Patch == nil && chosen.kind.IsFoundation():
		err = fmt.Errorf("churn does not delete a %s, which would take other objects with it", chosen.kind.Kind)
	}
	return chosen, err
}

// turn churns one object, and returns it as it then is.
func (ch *ChurnShare) turn(ctx context.Context, r *Run, object *objects.Meta, number int64) (*objects.Meta, error) {
	kind := ch.Kind
	if ch.Patch == nil {
		return r.Client.Recreate(ctx, kind, object)
	}
	patch := *ch.Patch
	patch.Body = bytes.ReplaceAll(patch.Body, []byte(turnMark), []byte(strconv.FormatInt(number, 10)))
	patch.Body = bytes.ReplaceAll(patch.Body, []byte(uidMark), []byte(object.UID))
	_, err := r.Client.Patch(ctx, kind, object.Namespace, object.Name, patch)
	if err != nil && !errors.Is(err, objects.ErrNoAnswer) {
		var uid types.UID
		live, getErr := r.Client.Get(ctx, kind, object.Namespace, object.Name)
		if getErr == nil {
			uid = live.UID
		}
		if uid != object.UID && (getErr == nil || apierrors.IsNotFound(getErr)) {
			err = objects.ErrGone
		}
	}
	return object, err
}
