package runner

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/plimsoll/plimsoll/framework/engine"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

var errNotStarted = errors.New("its start failed, or the run ended before it")

// measurer carries out the plan's operations on measurements, and adds their results to the report.
// The plan has decided what to do, and when.
type measurer struct {
	run *run

	mu     sync.Mutex
	active map[*plan.Measurement]*activeMeasurement
	// latest has the last figures of each measurement, for the live metrics.
	latest map[plan.Key]reports.Result

	pending pendingResults
}

// activeMeasurement is a measurement between its start and its close.
type activeMeasurement struct {
	// busy is held during every operation.
	busy sync.Mutex
	// running is nil for a skipped method, and after the close.
	running *engine.Running
}

func newMeasurer(r *run) *measurer {
	return &measurer{run: r, active: map[*plan.Measurement]*activeMeasurement{}, latest: map[plan.Key]reports.Result{}}
}

func (m *measurer) find(measurement *plan.Measurement) *activeMeasurement {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.active[measurement]
}

// isMeasuring reports whether any measurement has been started, and not closed.
func (m *measurer) isMeasuring() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.active) > 0
}

// canGather reports whether a call does nothing but gather a measurement that has been started.
func (m *measurer) canGather(call *plan.Call) bool {
	onlyGathers := len(call.Operations) == 1 && call.Operations[0].Kind == plan.OpGather
	return onlyGathers && m.find(call.Operations[0].Measurement) != nil
}

// makeCalls makes calls side by side, and reports their results. entry is their step's, or nil.
// The gathers of running measurements are read at one instant, once every call has finished its wait.
func (m *measurer) makeCalls(ctx context.Context, calls []*plan.Call, entry *stepEntry) []*callOutcome {
	outcomes := make([]*callOutcome, len(calls))
	for i, call := range calls {
		outcomes[i] = &callOutcome{call: call}
	}
	var together []*callOutcome
	var requests []engine.Request
	var others sync.WaitGroup
	var waitForOthers func()
	for _, sequence := range inSequences(outcomes) {
		call := sequence[0].call
		if len(sequence) == 1 && m.canGather(call) && call.Method.Skip == "" && !m.run.cluster(call.Cluster).dead() {
			active := m.find(call.Operations[0].Measurement)
			active.busy.Lock()
			defer active.busy.Unlock()
			together = append(together, sequence[0])
			requests = append(requests, m.request(active, call.Operations[0]))
			continue
		}
		waitForOthers = others.Wait
		others.Go(func() {
			for _, outcome := range sequence {
				m.makeCall(ctx, outcome)
			}
		})
	}
	for i, response := range engine.Gather(ctx, waitForOthers, requests...) {
		together[i].takeResponse(ctx, response)
	}
	others.Wait()
	m.report(outcomes, entry)
	return outcomes
}

// inSequences groups the calls that have to be made one after another: those about the same measurement.
func inSequences(outcomes []*callOutcome) [][]*callOutcome {
	var sequences [][]*callOutcome
	for _, outcome := range outcomes {
		i := slices.IndexFunc(sequences, func(sequence []*callOutcome) bool { return outcome.call.Follows(sequence[0].call) })
		if i < 0 {
			sequences = append(sequences, []*callOutcome{outcome})
		} else {
			sequences[i] = append(sequences[i], outcome)
		}
	}
	return sequences
}

// makeCall carries out a call's operations. After one has failed, it only closes.
func (m *measurer) makeCall(ctx context.Context, outcome *callOutcome) {
	call := outcome.call
	if m.run.cluster(call.Cluster).dead() { // teardown goes on after a cluster has died
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, briefGatherTimeout, steps.ErrClusterDied)
		defer cancel()
	}
	if call.Needs.RunsCommand {
		defer m.run.ledger.RecordCommand(call.Cluster)()
		defer m.run.cluster(call.Cluster).Client.NoteProgram()
	}
	for _, operation := range call.Operations {
		switch {
		case operation.Kind == plan.OpClose:
			m.close(operation.Measurement)
		case outcome.broken:
		case operation.Kind == plan.OpStart:
			outcome.takeError(ctx, "could not start", m.start(ctx, operation.Measurement))
		case operation.Kind == plan.OpGather:
			outcome.takeResponse(ctx, m.gather(ctx, operation))
		case operation.Kind == plan.OpAct:
			outcome.takeError(ctx, "could not "+operation.Action, m.act(ctx, operation))
		}
	}
}

func (m *measurer) start(ctx context.Context, measurement *plan.Measurement) (err error) {
	active := &activeMeasurement{}
	if measurement.Method.Skip == "" {
		active.running, err = engine.Start(ctx, m.run.cluster(measurement.Cluster).Env, measurement.Spec)
		if err != nil {
			return err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.active[measurement] = active
	return nil
}

func (m *measurer) gather(ctx context.Context, operation plan.Operation) engine.Response {
	if reason := operation.Measurement.Method.Skip; reason != "" {
		return engine.Response{Result: reports.Result{Verdict: reports.Skipped, Reason: reason}}
	}
	active := m.find(operation.Measurement)
	if active == nil {
		return engine.Response{Err: errNotStarted}
	}
	active.busy.Lock()
	defer active.busy.Unlock()
	return engine.Gather(ctx, nil, m.request(active, operation))[0]
}

func (m *measurer) request(active *activeMeasurement, gather plan.Operation) engine.Request {
	return engine.Request{
		Running:         active.running,
		Params:          gather.Params,
		Expect:          gather.Expect,
		KeptRules:       gather.KeptRules,
		JustStarted:     gather.JustStarted,
		EmptyWaitPasses: !m.run.plan.Strict,
		LoadLost:        m.run.workers.lost.Load,
	}
}

// act does nothing to a measurement that did not start. That start, or the run's early end, has its own finding.
func (m *measurer) act(ctx context.Context, operation plan.Operation) error {
	active := m.find(operation.Measurement)
	if active == nil {
		return nil
	}
	active.busy.Lock()
	defer active.busy.Unlock()
	return active.running.Act(ctx, operation.Action, operation.Params)
}

// close ends a measurement before its environment does.
func (m *measurer) close(measurement *plan.Measurement) {
	m.mu.Lock()
	active := m.active[measurement]
	delete(m.active, measurement)
	m.mu.Unlock()
	if active != nil {
		active.close()
	}
}

func (m *measurer) closeAll() {
	m.mu.Lock()
	all := m.active
	m.active = nil
	m.mu.Unlock()
	for _, active := range all {
		active.close()
	}
}

func (a *activeMeasurement) close() {
	a.busy.Lock()
	defer a.busy.Unlock()
	if a.running != nil {
		a.running.Close()
		a.running = nil
	}
}

// report adds the results to the report, in the order of their calls.
func (m *measurer) report(outcomes []*callOutcome, entry *stepEntry) {
	for _, outcome := range outcomes {
		if outcome.result == nil {
			continue
		}
		if outcome.emptyWait != "" {
			m.run.Warnf("%s passes only as it had nothing to wait for: %s", outcome.call, outcome.emptyWait)
		}
		m.run.noteSaturation(outcome)
		outcome.index = m.run.reporter.addResult(outcome.result, entry, outcome.pending != nil)
		if outcome.pending == nil {
			m.run.reporter.limits.noteResult(outcome.call, *outcome.result)
		}
		m.remember(outcome.call.Key(), *outcome.result)
	}
	m.pending.add(outcomes, entry)
}

func (m *measurer) remember(key plan.Key, result reports.Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest[key] = result
}
