package steps

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// Do implements [Action].
func (ch *Churning) Do(ctx context.Context, r *Run) error {
	chosen, err := ch.choose(ctx, r)
	if err != nil {
		return err
	}
	// Each object has one action at a time, and they take turns.
	free := make(chan *objects.Meta, len(chosen.found))
	for _, i := range rand.New(rand.NewPCG(uint64(r.Seed), 0)).Perm(len(chosen.found)) {
		free <- chosen.found[i]
	}
	var left atomic.Int64
	left.Store(int64(len(chosen.found)))
	return ch.run(ctx, r, func(ctx context.Context) error {
		graceful, release := WithGrace(ctx, inFlightGrace)
		defer release()
		starting, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		result := r.Meter.Stream(r.Step).Steady(starting, ch.perSecond, ch.Duration, min(len(free), pacing.MaxInFlight), func(_ int, timer objects.Timer) {
			for {
				var object *objects.Meta
				select {
				case object = <-free:
				case <-starting.Done():
					return
				}
				next, err := ch.turn(objects.Timed(graceful, timer), r, chosen.kind, object)
				if err == nil {
					free <- next
				} else if !errors.Is(err, objects.ErrGone) {
					fail(err)
				} else if left.Add(-1) > 0 {
					continue
				} else {
					fail(fmt.Errorf("every %s that the step chose has been deleted or replaced", chosen.kind.Kind))
				}
				return
			}
		})
		ch.report(r, result)
		if gone := int64(len(chosen.found)) - left.Load(); gone > 0 {
			r.Logf("%s: %d of its %d objects were deleted or replaced by others, and were left alone", r.Step, gone, len(chosen.found))
		}
		return context.Cause(starting)
	})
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
func (ch *Churning) turn(ctx context.Context, r *Run, kind *objects.Resource, object *objects.Meta) (*objects.Meta, error) {
	if ch.Patch == nil {
		return r.Client.Recreate(ctx, kind, object)
	}
	patch, number := *ch.Patch, shared[churnTurns](&r.Memory).Add(1)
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
