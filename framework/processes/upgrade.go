package processes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	// terminationGrace is a pod's default. It bounds the wait for a run's last calls, and then the wait for its exit.
	terminationGrace = 30 * time.Second
	// provingTime is how long a new build must live if nothing can tell that it is ready.
	provingTime = time.Second
)

// Upgrade describes another build of a process. It is a scenario's `upgrade` step.
type Upgrade struct {
	Process string            `json:"process"           doc:"The name that a process step gave. Required."`
	Command []string          `json:"command,omitempty" doc:"The new program with all its arguments, as in the process step. Default: the command stays."`
	Env     map[string]string `json:"env,omitempty"     doc:"Environment variables to add or change. The others stay."`
}

// Apply returns a process's spec as it is after the upgrade, and all that is wrong with that.
func (u Upgrade) Apply(spec Spec) (Spec, error) {
	if len(u.Command) == 0 && len(u.Env) == 0 {
		return spec, errors.New("upgrade needs a command or env")
	}
	if len(u.Command) > 0 {
		spec.Command = u.Command
	}
	env := map[string]string{}
	maps.Copy(env, spec.Env)
	maps.Copy(env, u.Env)
	spec.Env, spec.EnvFrom = env, maps.Clone(spec.EnvFrom)
	for name := range u.Env {
		delete(spec.EnvFrom, name)
	}
	return spec, spec.Validate()
}

// rollout is an upgrade that is under way. The set's lock guards it.
type rollout struct {
	// failedCalls counts the webhook calls that failed with no fault to blame.
	failedCalls  int
	firstFailure string
}

// Upgrade replaces the replicas of a process with another build, one at a time, and returns once the last is ready.
// A replica finishes its webhook calls before it gets SIGTERM, and later calls go to another replica or wait for one.
//
// If the new build exits or does not turn ready, the error is a [*Failure], and that replica runs the old build again.
// It is also an error if a webhook call has failed meanwhile.
func (s *Set) Upgrade(ctx context.Context, upgrade Upgrade) error {
	p, err := s.Process(upgrade.Process)
	if err != nil {
		return err
	}
	p.upgrading.Lock()
	defer p.upgrading.Unlock()
	spec, err := upgrade.Apply(p.latest.Spec)
	if err != nil {
		return err
	}
	next, err := p.newBuild(spec)
	if err != nil {
		return err
	}
	var progress rollout
	s.edit(func() { p.rollout = &progress })
	for _, r := range p.replicas {
		err = r.replace(ctx, next)
		if err != nil {
			break
		}
	}
	s.edit(func() { p.rollout = nil })
	if err != nil {
		return err
	}
	p.latest = next
	if progress.failedCalls > 0 {
		return fmt.Errorf("%d of the webhook calls to process %s failed during its upgrade, first %s",
			progress.failedCalls, spec.Name, progress.firstFailure)
	}
	return s.Settle(ctx, false) // the new build may have registered webhooks
}

// noteFailedCall holds a webhook call against the upgrade that is under way, if any. target is nil if no run got the call.
func (p *Process) noteFailedCall(target *run, cause string) {
	p.set.edit(func() {
		isFaultToBlame := slices.ContainsFunc(p.replicas, (*replica).isHeld) || target != nil && target.killed
		if p.rollout != nil && !isFaultToBlame {
			p.rollout.failedCalls++
			p.rollout.firstFailure = cmp.Or(p.rollout.firstFailure, cause)
		}
	})
}

func (r *replica) replace(ctx context.Context, next *build) error {
	if err := r.whenReady(ctx, func() {}); err != nil {
		return err
	}
	if r.needsOverlap() {
		return r.startThenStop(ctx, next)
	}
	return r.stopThenStart(ctx, next)
}

// needsOverlap reports whether the new build must start beside the old one, and can. Webhook calls would otherwise
// have to wait for all of its start. It cannot if the program listens on a port that Plimsoll did not pick.
func (r *replica) needsOverlap() bool {
	p := r.process
	p.set.mu.Lock()
	old, isAlone := r.current, len(p.runsTakingCalls()) <= 1
	p.set.mu.Unlock()
	if p.spec.Webhook == nil || !isAlone || p.spec.hasFixedPort() {
		return false
	}
	picked := slices.Collect(maps.Values(old.Ports))
	for _, address := range old.child.Listeners(p.set.table.since(time.Now())) {
		if !slices.Contains(picked, int(address.Port())) {
			return false
		}
	}
	return true
}

func (r *replica) startThenStop(ctx context.Context, next *build) error {
	ports, err := r.process.spec.pickPorts(1)
	if err != nil {
		return err
	}
	successor, err := r.startStandby(next, ports[0])
	if err != nil {
		return err
	}
	var old *run
	err = r.awaitNewBuild(ctx, next)
	if err == nil {
		err = r.whenReady(ctx, func() {
			old = r.current
			old.retired = true
			r.current, r.build, r.ports = successor, next, successor.Ports
		})
	}
	if err != nil {
		r.abort(successor)
		return err
	}
	r.terminate(ctx, old)
	r.update(successor, func() {
		if successor.State == Standby {
			successor.State = Ready
		}
	})
	return r.finish(ctx, old, next)
}

func (r *replica) stopThenStart(ctx context.Context, next *build) error {
	var old *run
	err := r.whenReady(ctx, func() {
		old = r.current
		old.retired = true
		r.build = next
	})
	if err != nil {
		return err
	}
	r.terminate(ctx, old)
	return r.finish(ctx, old, next)
}

// finish waits for the old run to end, and starts the new build unless it runs. If that fails, the old build comes back.
func (r *replica) finish(ctx context.Context, old *run, next *build) error {
	err := awaitExit(ctx, old)
	if err == nil {
		err = r.start()
	}
	if err == nil {
		err = r.accept(ctx, next)
	}
	if err != nil {
		return errors.Join(err, r.rollBack(ctx, old.build))
	}
	return nil
}

// whenReady makes a change, under the set's lock, at a moment when the replica is ready and no fault is acting on it.
func (r *replica) whenReady(ctx context.Context, change func()) error {
	p := r.process
	limit := p.spec.readyTimeout()
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it was down, or held by a fault, for %s", limit))
	defer cancel()
	err := p.set.await(ctx, func() (bool, error) {
		isReady := !r.isHeld() && !r.isAwaited()
		if isReady && p.failure == nil {
			change()
		}
		return isReady, cmp.Or(p.failure, p.alive.Err())
	})
	if err != nil {
		return fmt.Errorf("replica %d of process %s cannot be upgraded: %w", r.index, p.spec.Name, err)
	}
	return nil
}

func (r *replica) startStandby(next *build, ports map[string]int) (*run, error) {
	r.acting.Lock()
	defer r.acting.Unlock()
	if err := r.process.alive.Err(); err != nil {
		return nil, err
	}
	return r.launch(next, ports, Standby)
}

// awaitNewBuild waits until the replica's latest run is of the new build, and has passed its probe.
func (r *replica) awaitNewBuild(ctx context.Context, next *build) error {
	p := r.process
	limit := p.spec.readyTimeout()
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var latest *run
	var trouble string
	err := p.set.await(waiting, func() (bool, error) {
		for _, run := range p.runs {
			if run.Replica == r.index && run.build == next && (latest == nil || !latest.Crashed) {
				latest, trouble = run, run.trouble
			}
		}
		isDecided := latest != nil && (latest.Crashed || latest.probed && latest.State != Ended)
		return isDecided, p.alive.Err()
	})
	isLate := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
	switch {
	case isLate && latest == nil:
		return fmt.Errorf("replica %d of process %s cannot be upgraded: a fault held it for %s", r.index, p.spec.Name, limit)
	case isLate:
		return r.failure(latest, fmt.Sprintf("was not ready after %s with the new build (%s)", limit, trouble))
	case err != nil:
		return err
	}
	p.set.mu.Lock()
	crashed := latest.Crashed
	p.set.mu.Unlock()
	if crashed {
		return r.failure(latest, latest.exit+" with the new build")
	}
	return nil
}

// accept waits for the new build to prove itself. From then on, an exit is the process's failure and not the upgrade's.
func (r *replica) accept(ctx context.Context, next *build) error {
	p := r.process
	if p.spec.Ready == nil && p.spec.Webhook == nil {
		times.Sleep(ctx, provingTime)
	}
	if err := r.awaitNewBuild(ctx, next); err != nil {
		return err
	}
	var crashed bool
	p.set.edit(func() {
		crashed = r.current.Crashed
		if !crashed {
			r.accepted = next
		}
	})
	if crashed {
		return r.awaitNewBuild(ctx, next) // it says how
	}
	return ctx.Err()
}

// terminate lets a retired run finish its webhook calls, lets the measurements read it, and sends it SIGTERM.
func (r *replica) terminate(ctx context.Context, old *run) {
	ctx, cancel := context.WithTimeout(ctx, terminationGrace)
	defer cancel()
	_ = r.process.set.await(ctx, func() (bool, error) { return old.calls == 0, nil }) // a call that hangs has failed already
	r.update(old, func() { old.State = Stopping })
	old.transport.CloseIdleConnections() // a server may wait for its connections to close
	old.child.Terminate()
}

// awaitExit kills a terminated run that has not ended within the grace period, or when ctx ends.
func awaitExit(ctx context.Context, old *run) error {
	select {
	case <-old.ended:
		return nil
	case <-time.After(terminationGrace):
	case <-ctx.Done():
	}
	old.child.Kill()
	<-old.ended
	return context.Cause(ctx)
}

// abort kills a run of a build that has failed.
func (r *replica) abort(run *run) {
	var hasEnded bool
	r.process.set.edit(func() { run.retired, hasEnded = true, run.State == Ended })
	if !hasEnded {
		run.child.Kill()
	}
	<-run.ended
}

// rollBack runs the earlier build again, as clean-up may need the program for its finalizers and its webhooks.
func (r *replica) rollBack(ctx context.Context, earlier *build) error {
	var failed *run
	r.process.set.edit(func() { failed, r.build = r.current, earlier })
	r.abort(failed)
	if err := r.start(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return nil
	}
	return r.process.awaitReady(ctx, []*replica{r})
}
