package explore

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/state"
)

// A checkpoint is a moment at which a clean run notes the state, and a trial with a fault waits until it has that state.

const (
	// briefQuiet is enough where the state is that of the clean runs, as any later harm still shows at the end.
	briefQuiet = 250 * time.Millisecond
	// lastQuiet is the least for the last checkpoint.
	lastQuiet = time.Second
	// firstPatience is how long the first try of a case waits for a repair.
	firstPatience = 2 * time.Second
	// closingTimeout bounds the wait after a last step that is no `settle`. A load in the background may still be running.
	closingTimeout = 10 * time.Second
)

var errMissed = steps.VerdictError{Verdict: reports.Inconclusive, Err: errors.New("the process did not make the write")}

// settle stands in for a `settle` step, which ends a stage. What follows the last step belongs to the stage before it.
func (t *trial) settle(ctx context.Context, r *steps.Run, step *steps.Settle, isLast bool) (err error) {
	if t.fault == nil {
		err = step.Do(ctx, r)
		if err == nil {
			err = t.learnAtRest(ctx)
		}
	} else {
		options := steps.SettleOptions(r)
		options.Quiet = step.Quiet
		err = t.checkpoint(ctx, options, isLast)
	}
	switch {
	case err != nil || isLast:
		return err
	case t.missedThePoint():
		return errMissed
	}
	t.armIfDue(t.observer.nextStage())
	return nil
}

// finish is the checkpoint after the final gathers.
func (t *trial) finish(ctx context.Context, r *steps.Run) error {
	if t.fault == nil {
		return t.finishLearning(ctx, r)
	}
	if err := t.checkpoint(ctx, steps.SettleOptions(r), true); err != nil {
		return err
	}
	if t.missedThePoint() {
		return errMissed
	}
	t.evidence.complete = true
	return nil
}

func (t *trial) finishLearning(ctx context.Context, r *steps.Run) (err error) {
	if err := t.awaitRest(ctx, steps.SettleOptions(r)); err != nil {
		if _, isUnsettled := errs.As[*processes.Unsettled](err); isUnsettled {
			t.evidence.unsettled = err
		}
		return err
	}
	if err := t.learnAtRest(ctx); err != nil {
		return err
	}
	t.clean.writes, err = t.observer.describedWrites(ctx)
	if err != nil {
		return err
	}
	t.clean.nodes, err = nodeNames(ctx, r.Cluster)
	t.evidence.complete = err == nil
	if t.meet != nil {
		t.meet(ctx)
	}
	return err
}

func (t *trial) missedThePoint() bool {
	if t.fault != nil {
		now, _ := t.fault.progress()
		t.evidence.missed = now == armed
	}
	return t.evidence.missed
}

// checkpoint is for a moment at which the process is at rest in every clean run.
func (t *trial) checkpoint(ctx context.Context, options processes.SettleOptions, isLast bool) error {
	lasting, err := t.catchUp(ctx, options, isLast)
	if err != nil || lasting == nil {
		return err
	}
	t.gaveUp = true
	t.evidence.differing, t.evidence.differsAt = lasting.state, t.at
	if lasting.unsettled != nil {
		t.evidence.unsettled = lasting.unsettled
		return lasting.unsettled
	}
	return errors.New(t.base.differences(t.evidence, t.observer.redactor)[0].Text)
}

// afterPause follows a step that gave the process time. The state is not judged there, as the process may be at work.
func (t *trial) afterPause(ctx context.Context, r *steps.Run) error {
	switch {
	case t.fault == nil:
		return t.learn(ctx)
	case !t.fault.hasStruck() || t.base.norms[t.at] == nil:
		return nil
	}
	now, _ := t.fault.progress()
	_, matches, err := t.compare(ctx)
	if err != nil || matches && now != restarting {
		return err
	}
	return t.tryToCatchUp(ctx, r, false)
}

// afterLastStep lets the final gathers see a process that has recovered, in a scenario that ends with no `settle`.
func (t *trial) afterLastStep(ctx context.Context, r *steps.Run) error {
	if t.fault != nil {
		return t.tryToCatchUp(ctx, r, true)
	}
	options := steps.SettleOptions(r)
	options.Timeout = closingTimeout
	err := t.awaitRest(ctx, options)
	if _, isUnsettled := errs.As[*processes.Unsettled](err); isUnsettled {
		return t.learn(ctx)
	}
	if err != nil {
		return err
	}
	return t.learnAtRest(ctx)
}

func (t *trial) tryToCatchUp(ctx context.Context, r *steps.Run, isLast bool) error {
	lasting, err := t.catchUp(ctx, steps.SettleOptions(r), isLast)
	if lasting != nil { // a late repair has had its time
		t.mu.Lock()
		defer t.mu.Unlock()
		t.patience, t.entered = min(t.patience, firstPatience), time.Now()
	}
	return err
}

func (t *trial) learn(ctx context.Context) error {
	observed, err := t.observer.observe(ctx)
	if err == nil {
		t.clean.states[t.at] = append(t.clean.states[t.at], observed)
	}
	return err
}

// learnAtRest comes when the process has settled.
func (t *trial) learnAtRest(ctx context.Context) error {
	t.clean.took[t.at], t.clean.rests = time.Since(t.entered), append(t.clean.rests, t.at)
	if err := t.learn(ctx); err != nil {
		return err
	}
	t.noteRest()
	if t.linger.length == 0 || t.linger.at != t.at {
		return nil
	}
	if err := times.Wait(ctx, t.linger.length); err != nil {
		return err
	}
	return t.learn(ctx)
}

// noteRest says that the process had settled when the state was last read.
func (t *trial) noteRest() { t.restedAfter = len(t.observer.seen.Changes) }

// awaitRest is [processes.Process.Settle]. At the end, it does not wait again if nothing has changed since the last step.
func (t *trial) awaitRest(ctx context.Context, options processes.SettleOptions) error {
	restedAfter := t.restedAfter
	t.restedAfter = -1
	if t.at == end {
		observed, err := t.observer.observe(ctx)
		if err != nil || len(observed.Changes) == restedAfter {
			return err
		}
	}
	return t.process.Settle(ctx, options)
}

func (t *trial) compare(ctx context.Context) (now *state.Snapshot, matches bool, err error) {
	observed, err := t.observer.observe(ctx)
	if err != nil {
		return nil, false, err
	}
	now = t.base.snapshot(observed)
	return now, len(t.base.norms[t.at].Differences(now)) == 0, nil
}

// sighting is how things stood at one look.
type sighting struct {
	// phase is that of the fault when the look began.
	phase   phase
	state   *state.Snapshot
	matches bool
	// unsettled is nil if the process was at rest.
	unsettled *processes.Unsettled
}

// catchUp waits until the process is at rest in the state of the clean runs. It returns nil if that came about,
// and otherwise how things stood when its patience ran out.
//
// A watch that is held stays held if the state matches, so that the process goes into the next steps with its stale cache.
func (t *trial) catchUp(ctx context.Context, options processes.SettleOptions, isLast bool) (*sighting, error) {
	t.setCatchingUp(true)
	defer t.setCatchingUp(false)
	for {
		seen, err := t.look(ctx, options, isLast)
		if err != nil {
			return nil, err
		}
		isWell := seen.matches && seen.unsettled == nil
		switch now, _ := t.fault.progress(); {
		case now != seen.phase: // the quiet was not that of the recovery
		case now == holding && (isLast || !isWell):
			if t.waited() > holdFor {
				t.fault.release()
			}
		case isWell && now == armed && t.waited() < t.base.took[t.at]: // the write may be late, and leave the state as it is
		case isWell:
			t.noteDuration()
			if now == over { // a fault that strikes later may change nothing at first
				t.noteRest()
			}
			return nil, nil
		case t.overrun() > t.patienceWith(seen):
			t.evidence.lostPatience = true
			return seen, nil
		}
	}
}

// patienceWith is longer for a process that changes nothing, and has not settled only because it is expected to act, or is being refused.
// After a hold, its informer and its queue each back off for seconds, and until then its writes meet conflicts.
func (t *trial) patienceWith(seen *sighting) time.Duration {
	if seen.unsettled != nil && len(seen.unsettled.Changes) == 0 {
		return max(t.patience, plan.DefaultPatience)
	}
	return t.patience
}

// look gives the process a short time to settle, and then reads the state.
func (t *trial) look(ctx context.Context, options processes.SettleOptions, isLast bool) (*sighting, error) {
	if err := t.fault.awaitRestart(ctx); err != nil {
		return nil, err
	}
	seen := &sighting{}
	seen.phase, _ = t.fault.progress()
	err := t.awaitRest(ctx, t.forOneLook(options, seen.phase, isLast))
	unsettled, isUnsettled := errs.As[*processes.Unsettled](err)
	if isUnsettled {
		seen.unsettled, unsettled.Timeout = unsettled, t.waited().Round(time.Second)
	} else if err != nil {
		return nil, err
	}
	seen.state, seen.matches, err = t.compare(ctx)
	return seen, err
}

func (t *trial) forOneLook(options processes.SettleOptions, now phase, isLast bool) processes.SettleOptions {
	full := cmp.Or(options.Quiet, processes.DefaultQuiet)
	// A scenario that asks for a long quiet knows of timers in its process.
	isHasty := t.purpose == toTry && full <= processes.DefaultQuiet
	switch {
	case now == holding, isHasty && (!isLast || now != over):
		options.Quiet = min(full, briefQuiet)
	case isHasty:
		_, since := t.fault.progress()
		options.Quiet = min(full, max(lastQuiet, full-time.Since(since)))
	default:
		options.Quiet = full
	}
	options.Timeout = 2*options.Quiet + firstPatience
	options.DespiteHeldWatches = now == armed || now == holding
	return options
}
