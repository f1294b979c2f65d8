package explore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/runner"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/state"
)

// purpose is why a trial is run.
type purpose string

const (
	toLearn   purpose = "learn"
	toTry     purpose = "try"
	toConfirm purpose = "confirm"
)

const (
	// holdFor is how long a watch is held while nothing else goes on. It outlasts a requeue after a second.
	holdFor = 1200 * time.Millisecond
	// lastLookTimeout bounds the reading of the state after a trial was cut short.
	lastLookTimeout = 10 * time.Second
	superviseEvery  = 50 * time.Millisecond
)

var errStalled = errors.New("it takes far longer than in the clean runs")

// setting is what sets one trial apart.
type setting struct {
	purpose purpose
	// fresh asks for a cluster on which no trial has run.
	fresh bool
	// onCluster, if set, is called once the trial has its cluster.
	onCluster func()
	// record has more kinds to record.
	record []plan.Recorded

	// These are for a trial with a fault. patience is how long past the time of a clean run it waits for a repair.
	fault    *injection
	base     *baseline
	patience time.Duration

	// These are for a clean run. judgesLimits holds it to every limit of the scenario, also those on time and cost.
	judgesLimits bool
	// linger makes it wait at a moment, as a trial does that hopes for a repair there.
	linger linger
	// meet, if set, is called at the end, while the process still runs.
	meet func(context.Context)
}

type linger struct {
	at     moment
	length time.Duration
}

// trial is one run of the scenario. The runner calls its hooks and its steps one after another, and supervise runs beside them.
type trial struct {
	setting
	subject  subject
	observer observer
	// steps are those of setup and steps. A step's index is its moment.
	steps   []*plan.Step
	process *processes.Process
	// stop ends what the first step began. It is nil before then.
	stop func()
	// restedAfter is how many changes there had been when the process last settled, or -1.
	restedAfter int
	// gaveUp says that the trial ended at a checkpoint, as its patience ran out.
	gaveUp bool

	evidence evidence
	clean    cleanRun

	mu sync.Mutex
	// at is the moment under way, which began at entered. supervise leaves it alone while catchingUp is set.
	at      moment
	entered time.Time
	// ahead is how much sooner than the clean runs the trial got there. The process's timers lag by as much.
	ahead      time.Duration
	catchingUp bool
	stalled    bool
}

// hooks returns what the runner needs.
func (t *trial) hooks() runner.Trial {
	hooks := runner.Trial{Adapt: t.adapt, BeforeStep: t.beforeStep, AfterStep: t.afterStep, AtEnd: t.atEnd}
	if !t.judgesLimits {
		hooks.Tolerate = func(result reports.Result) bool { return len(checksOnObjects(result, reports.Fail)) == 0 }
	}
	return hooks
}

// begin starts to follow the process and the cluster.
func (t *trial) begin(ctx context.Context, running *runner.Running) {
	t.observer.begin(running.Changes(t.subject.cluster))
	set := running.Cluster(t.subject.cluster).Processes()
	stopFollowing := set.Follow(t.observer.noteRequest)
	stopAwaiting := set.BeforeStart(func(process *processes.Process) {
		if process.Name() == t.subject.name {
			t.process = process
			t.armIfDue(0)
		}
	})
	ctx, cancel := context.WithCancel(ctx)
	var supervising sync.WaitGroup
	if t.fault != nil {
		supervising.Go(func() { t.supervise(ctx, running.Abort) })
	}
	t.stop = func() {
		stopFollowing()
		stopAwaiting()
		cancel()
		supervising.Wait()
	}
}

func (t *trial) armIfDue(stage int) {
	if t.fault != nil && t.fault.Point.Stage == stage {
		t.fault.arm(t.process, t.base)
	}
}

// beforeStep lets no step run while the process is down, as the step might need its webhooks.
func (t *trial) beforeStep(ctx context.Context, running *runner.Running, step *plan.Step) error {
	if t.stop == nil {
		t.begin(ctx, running)
	}
	if t.fault != nil {
		if err := t.fault.awaitRestart(ctx); err != nil {
			return err
		}
	}
	t.enter(moment(slices.Index(t.steps, step)))
	return nil
}

// afterStep keeps the steps from running ahead of a process that a fault has slowed down.
func (t *trial) afterStep(ctx context.Context, running *runner.Running, step *plan.Step) error {
	t.noteDuration()
	if t.process != nil && givesTime(step) {
		if err := running.Do(ctx, t.subject.cluster, actionFunc(t.afterPause)); err != nil {
			return err
		}
	}
	if step == t.steps[len(t.steps)-1] {
		t.enter(gathering)
	}
	return nil
}

func (t *trial) atEnd(ctx context.Context, running *runner.Running) error {
	if t.process == nil {
		return nil
	}
	var err error
	if t.at == gathering && ctx.Err() == nil {
		t.noteDuration()
		t.enter(end)
		err = running.Do(ctx, t.subject.cluster, actionFunc(t.finish))
	}
	t.setCatchingUp(true)
	t.evidence.failure = t.process.Err()
	if t.fault == nil {
		return err
	}
	t.evidence.struck = t.fault.hasStruck()
	t.fault.disarm()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastLookTimeout)
	defer cancel()
	if notReady, failed := errs.As[*processes.Failure](t.fault.awaitRestart(ctx)); failed {
		t.evidence.failure = notReady
	}
	return errors.Join(err, running.Do(ctx, t.subject.cluster, actionFunc(t.lastLook)))
}

// lastLook takes the state in which the trial ended, and adds the fault and what it broke to the trial's report.
func (t *trial) lastLook(ctx context.Context, r *steps.Run) error {
	if !t.evidence.struck {
		return nil
	}
	observed, err := t.observer.observe(ctx)
	if err != nil {
		return err
	}
	if !t.fault.Fault.HoldsWatch() { // the process knows that a write succeeded, even while its cache lacks it
		attempt := t.observer.attemptAt(t.fault.request(), t.fault.Point.Stage)
		observed.Changes = t.base.names.WithoutRollback(observed.Changes, attempt)
	}
	t.evidence.last = t.base.snapshot(observed)
	// The state says what a step that failed was waiting for. After a death it says only how far the process got.
	if !t.evidence.complete && t.evidence.differing == nil && t.evidence.failure == nil {
		t.evidence.differing, t.evidence.differsAt = t.evidence.last, t.at
		if t.at == gathering {
			t.evidence.differsAt = end
		}
	}
	from, to := t.fault.span()
	fault := reports.Fault{
		Type: string(t.fault.Fault), Cluster: t.subject.cluster, Targets: []string{t.subject.name}, Request: t.fault.Point.String(),
		Started: from, Seconds: to.Sub(from).Seconds(), Undone: true,
	}
	found := t.base.differences(t.evidence, t.observer.redactor)
	r.Record(func(report *reports.Report, _ *reports.Step) {
		report.Faults = append(report.Faults, fault)
		for _, s := range found {
			report.Findings = append(report.Findings, reports.Finding{Verdict: reports.Fail, Reason: s.Text})
		}
	})
	return nil
}

// close comes after the run.
func (t *trial) close() {
	if t.stop != nil {
		t.stop()
	}
	if t.fault != nil {
		t.fault.close()
	}
}

func (t *trial) enter(at moment) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.fault != nil && !t.entered.IsZero() {
		t.ahead = max(0, t.ahead+t.base.took[t.at]-time.Since(t.entered))
	}
	t.at, t.entered = at, time.Now()
}

func (t *trial) setCatchingUp(on bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.catchingUp = on
}

// noteDuration takes how long the moment under way has lasted.
func (t *trial) noteDuration() {
	switch {
	case t.fault != nil:
		t.evidence.delay = max(t.evidence.delay, t.overrun())
	case t.clean.took[t.at] == 0: // a checkpoint has noted its own, without the lingering
		t.clean.took[t.at] = time.Since(t.entered)
	}
}

// waited is the time since the moment began, or since the fault last acted if that was later.
func (t *trial) waited() time.Duration {
	_, since := t.fault.progress()
	return time.Since(times.Max(t.entered, since))
}

// overrun is how much longer than any clean run the moment has lasted.
func (t *trial) overrun() time.Duration { return t.waited() - t.base.took[t.at] - t.ahead }

// supervise watches over the scenario's own steps. It releases a watch for which a step waits, and ends a wait that has no hope.
func (t *trial) supervise(ctx context.Context, abort func(error)) {
	for times.Sleep(ctx, superviseEvery) {
		if t.checkProgress() {
			abort(errStalled)
			return
		}
	}
}

func (t *trial) checkProgress() (stalled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, _ := t.fault.progress()
	switch {
	case t.catchingUp || t.entered.IsZero() || now == restarting:
	case now == holding:
		if t.waited() > holdFor {
			t.fault.release()
		}
	case now == over:
		t.stalled = t.overrun() > t.base.took[t.at]+t.patience
	default:
		t.stalled = t.overrun() > t.base.took[t.at]+max(t.patience, plan.DefaultPatience)
	}
	return t.stalled
}

// evidence is what a trial has shown. It can be judged again when more is known of the clean runs.
type evidence struct {
	struck bool
	// missed says that the point's stage ended as it should, but without the point's write.
	missed bool
	// complete says that the trial reached its end, and was like the clean runs there.
	complete bool
	// differing is the state at the moment at which the trial was given up, or nil. last is the state in which it ended.
	differing, last *state.Snapshot
	differsAt       moment
	// failure is set if the process died, and unsettled if it did not come to rest.
	failure, unsettled error
	// lostPatience says that the trial stopped waiting for the state of the clean runs at some moment.
	lostPatience bool
	// delay is the most by which a moment that came out well was late.
	delay time.Duration
}
