package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// measurements keeps the run's measurements by method, identifier and cluster.
type measurements struct {
	*run
	mu    sync.Mutex
	slots []*slot
	byKey map[slotKey]*slot
}

type slotKey struct{ method, identifier, cluster string }

func keyOf(call *plan.Call) slotKey {
	return slotKey{call.Method.Name, call.Identifier, call.Cluster}
}

// slot is one key's state. Its lock is held during every call of its measurement.
type slot struct {
	mu sync.Mutex
	// running is nil before the start and after a stop. started is the call that started it.
	running  *fold.Running
	started  *plan.Call
	topLevel bool
	// owed counts the gathers that the scenario has yet to make, and fresh says that there was none since the start.
	owed    int
	fresh   bool
	ordinal int

	// latest is guarded by the lock of the measurements.
	latest *reports.Result
}

func newMeasurements(r *run) *measurements {
	m := &measurements{run: r, byKey: map[slotKey]*slot{}}
	for _, call := range r.plan.Measurements {
		m.slot(call) // so that they are reported first
	}
	for _, step := range slices.Concat(r.plan.Setup, r.plan.Steps) {
		for _, call := range step.Measurements {
			if call.Action == plan.Gather {
				m.slot(call).owed++
			}
		}
	}
	return m
}

func (m *measurements) slot(call *plan.Call) *slot {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := keyOf(call)
	if m.byKey[key] == nil {
		m.byKey[key] = &slot{}
		m.slots = append(m.slots, m.byKey[key])
	}
	return m.byKey[key]
}

func (m *measurements) allSlots() []*slot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.slots)
}

// outcome is what one call gave. A call that only starts, or only acts, has a result only if it could not.
type outcome struct {
	result *reports.Result
	broken bool
	// final is set while a pass is still being proved.
	final func(context.Context) reports.Result
}

// runCalls makes the calls of the step at that entry. It reports whether they end the run.
func (m *measurements) runCalls(ctx context.Context, entry int, calls []*plan.Call) (step reports.Finding, ends bool) {
	outcomes := m.makeCalls(ctx, calls)
	findings := make([]reports.Finding, len(calls))
	for i, o := range outcomes {
		switch {
		case o.result != nil:
			m.excuseEmpty(calls[i], o.result)
			m.excuseLostLoad(o.result)
			m.report(calls[i], o, entry)
			findings[i] = o.result.Finding()
		case calls[i].Method.Skip != "":
			findings[i] = reports.Finding{Verdict: reports.Skipped, Reason: calls[i].Identifier + ": " + calls[i].Method.Skip}
		default:
			findings[i] = reports.Finding{Verdict: reports.Pass}
		}
		failed := o.broken || findings[i].Verdict == reports.Fail
		config, mayBeFatal := calls[i].Config.(interface{ Fatal() bool })
		ends = ends || failed && (m.plan.Strict || mayBeFatal && config.Fatal())
	}
	return reports.Weigh(findings...), ends
}

// makeCalls makes calls side by side, but those of one measurement in order. Gathers of measurements
// that were running before are read at one instant, when every call has finished its wait.
func (m *measurements) makeCalls(ctx context.Context, calls []*plan.Call) []outcome {
	var lanes [][]int
	laneOf := map[slotKey]int{}
	for i, call := range calls {
		m.slot(call) // so that slots are in the file's order
		lane, shared := laneOf[keyOf(call)]
		if !shared || call.Action == plan.Once {
			lane, lanes = len(lanes), append(lanes, nil)
		}
		if call.Action != plan.Once {
			laneOf[keyOf(call)] = lane
		}
		lanes[lane] = append(lanes[lane], i)
	}
	outcomes := make([]outcome, len(calls))
	var together []int
	var requests []fold.Request
	var apart sync.WaitGroup
	for _, lane := range lanes {
		call := calls[lane[0]]
		if s := m.slot(call); len(lane) == 1 && call.Action == plan.Gather && m.site(call.Cluster).Alive.Err() == nil && s.claim() {
			defer s.mu.Unlock()
			together, requests = append(together, lane[0]), append(requests, s.request(call))
			continue
		}
		apart.Go(func() {
			for _, i := range lane {
				outcomes[i] = m.call(ctx, calls[i])
			}
		})
	}
	var others func()
	if len(together) < len(lanes) {
		others = apart.Wait
	}
	for i, o := range fold.Gather(ctx, others, requests...) {
		outcomes[together[i]] = outcomeOf(ctx, o)
	}
	apart.Wait()
	return outcomes
}

// claim locks the slot for a gather, if its measurement is running.
func (s *slot) claim() bool {
	if s.mu.Lock(); s.running == nil {
		s.mu.Unlock()
		return false
	}
	s.owed, s.fresh = s.owed-1, false
	return true
}

func (m *measurements) call(ctx context.Context, call *plan.Call) (last outcome) {
	s := m.slot(call)
	if call.Action == plan.Once {
		s = &slot{}
	}
	if m.site(call.Cluster).Alive.Err() != nil { // as in teardown, which goes on after a cluster has died
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, hastyGather, steps.ErrClusterDied)
		defer cancel()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if call.Action == plan.Gather {
		s.owed--
	}
	if call.Action == plan.Once || call.Action == plan.Stop && !call.ActsOnStart() {
		defer s.release()
	}
	if call.Anew {
		s.release()
	}
	if s.started == nil && call.Action != plan.Stop {
		if err := m.start(ctx, s, call); err != nil {
			return trouble(ctx, "could not start", err)
		}
	}
	switch {
	case call.Action == plan.Once || call.Action == plan.Gather:
		return s.gather(ctx, call)
	case call.Action == plan.Start && !call.ActsOnStart():
	default:
		if call.Action == plan.Stop && !call.ActsOnStart() && s.running != nil && s.fresh && len(s.started.Expect) > 0 {
			last = s.gather(ctx, s.started) // what was expected must not go unchecked
		}
		if s.running != nil {
			if err := s.running.Act(ctx, call.Action, call.Config); err != nil {
				return trouble(ctx, "could not "+call.Action, err)
			}
		}
	}
	return last
}

func (m *measurements) start(ctx context.Context, s *slot, call *plan.Call) (err error) {
	if call.Method.Skip == "" {
		if s.running, err = fold.Start(ctx, m.site(call.Cluster).Env, fold.Call{Method: call.Method, Identifier: call.Identifier, Config: call.Config, Expect: call.Expect}); err != nil {
			return err
		}
	}
	s.started, s.fresh = call, true
	return nil
}

// release ends a measurement before its environment does.
func (s *slot) release() {
	if s.running != nil {
		s.running.Close()
	}
	s.running, s.started = nil, nil
}

func (m *measurements) releaseAll() {
	for _, s := range m.allSlots() {
		s.mu.Lock()
		s.release()
		s.mu.Unlock()
	}
}

func (s *slot) request(call *plan.Call) fold.Request {
	return fold.Request{Running: s.running, Config: call.Config, Expect: call.Expect}
}

func (s *slot) gather(ctx context.Context, call *plan.Call) outcome {
	s.fresh = false
	if call.Method.Skip != "" {
		return outcome{result: &reports.Result{Verdict: reports.Skipped, Reason: call.Method.Skip}}
	}
	return outcomeOf(ctx, fold.Gather(ctx, nil, s.request(call))[0])
}

func outcomeOf(ctx context.Context, o fold.Outcome) outcome {
	if o.Err != nil {
		return trouble(ctx, "could not be gathered", o.Err)
	}
	return outcome{result: &o.Result, final: o.Final}
}

func trouble(ctx context.Context, what string, err error) outcome {
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return outcome{result: &reports.Result{Verdict: reports.Inconclusive, Reason: fmt.Sprintf("%s: %v", what, err), Notes: fold.Stack(err)}, broken: true}
}

func (m *measurements) report(call *plan.Call, o outcome, step int) {
	s, result := m.slot(call), o.result
	m.mu.Lock()
	defer m.mu.Unlock()
	s.ordinal++
	result.Method, result.Identifier, result.Cluster = call.Method.Name, call.Identifier, call.Cluster
	result.Ordinal, result.Gathered = s.ordinal, time.Now()
	s.latest = result
	if at := m.record.result(*result); o.final != nil {
		m.proofs.add(proof{o.final, at, step})
	}
}

// startTopLevel reports whether the run goes on.
func (m *measurements) startTopLevel(ctx context.Context) bool {
	if len(m.plan.Measurements) == 0 {
		return true
	}
	m.Statusf("starting measurements")
	var starts []*plan.Call
	for _, call := range m.plan.Measurements {
		start := *call
		start.Action = plan.Start
		starts = append(starts, &start)
		m.slot(call).topLevel = true
	}
	found, ends := m.runCalls(ctx, noEntry, starts)
	if found.Verdict == reports.Inconclusive {
		m.Logf("%s  %s", found.Verdict, found.Reason)
	}
	return !ends && ctx.Err() == nil
}

// gatherRest gathers the top-level measurements, and those that would otherwise go unreported.
// whole says that all steps ran.
func (m *measurements) gatherRest(ctx context.Context, whole bool) {
	var gathers []*plan.Call
	for _, s := range m.allSlots() {
		s.mu.Lock()
		if call := s.started; call != nil && !m.gatheredInTeardown(call) {
			// ClusterLoader2 drops a measurement that is never gathered, and its tests rely on that.
			unreported := s.fresh && (m.plan.Strict || !whole || len(call.Expect) > 0 || call.Method.Skip != "")
			if s.topLevel || s.owed > 0 || unreported {
				gather := *call
				gather.Action, gather.Anew = plan.Gather, false
				gathers = append(gathers, &gather)
			}
		}
		s.topLevel, s.owed, s.fresh = false, 0, s.fresh && s.started != nil && m.gatheredInTeardown(s.started)
		s.mu.Unlock()
	}
	if len(gathers) == 0 {
		return
	}
	m.Statusf("gathering measurements")
	if !whole {
		var cancel context.CancelFunc
		ctx, cancel = m.Ending(hastyGather)
		defer cancel()
	}
	m.runCalls(ctx, noEntry, gathers)
}

// gatheredInTeardown reports whether a teardown step that is yet to run gathers a measurement that a step started.
func (m *measurements) gatheredInTeardown(start *plan.Call) bool {
	same := func(call *plan.Call) bool { return keyOf(call) == keyOf(start) }
	return !m.tearingDown && !slices.ContainsFunc(m.plan.Measurements, same) && slices.ContainsFunc(m.plan.Teardown, func(step *plan.Step) bool {
		return slices.ContainsFunc(step.Measurements, func(call *plan.Call) bool { return same(call) && call.Action == plan.Gather })
	})
}
