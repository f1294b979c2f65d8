package steps

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
)

const undoTimeout = 5 * time.Minute

// activeFault is a fault that may have acted.
type activeFault struct {
	*faults.Fault
	run          *Run
	ledgerNumber int
	claim        *claims.Claim
	// waiting ends when the fault no longer waits for its duration to pass.
	waiting     context.Context
	stopWaiting context.CancelFunc

	// mu is held while the fault is applied or undone.
	mu              sync.Mutex
	applied, undone bool
	// entry is the fault as the report has it, or nil while the fault has not come.
	entry *reports.Fault
	// undoErr is why the latest undo failed.
	undoErr error
}

func newActiveFault(r *Run, planned *faults.Fault, claim *claims.Claim) *activeFault {
	fault := &activeFault{Fault: planned, run: r, claim: claim}
	fault.waiting, fault.stopWaiting = context.WithCancel(context.Background())
	return fault
}

// undoAfterDuration returns at once. A fault with no duration stays until the run undoes it.
func (f *activeFault) undoAfterDuration() {
	stateOf[activeFaults](f.run).timers.Go(func() {
		if err := f.AwaitStart(f.waiting); err != nil {
			return
		}
		if f.Spec.Waits() {
			f.mu.Lock()
			if !f.undone {
				f.enterInReport()
			}
			f.mu.Unlock()
			f.announce()
		}
		if err := f.Hold(f.waiting); err != nil {
			return
		}
		if err := f.undo(); err != nil {
			f.run.Doubt("a fault outlasted its duration: " + err.Error())
		}
	})
}

// undo may be repeated. It does nothing once it has succeeded.
func (f *activeFault) undo() error {
	f.stopWaiting()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.undone {
		return nil
	}
	r := f.run
	r.Statusf("undoing %s", f)
	ctx, cancel := r.Ending(undoTimeout)
	defer cancel()
	stopWatchingCluster := context.AfterFunc(r.Alive, cancel)
	defer stopWatchingCluster()

	f.undoErr = f.Undo(ctx, r.Cluster)
	f.undone = f.undoErr == nil
	f.recordEnd()
	if f.undone && f.Spec.StopsAPIServer() && f.entry != nil {
		stateOf[activeFaults](r).addOutage(r.Name, time.Since(f.entry.Started))
	}
	if !f.undone {
		return f.undoErr
	}
	r.Ledger.RecordUndo(f.ledgerNumber)
	r.Logf("%s", f.Aftermath())
	return nil
}

// enterInReport adds a fault that has come to the report, unless the report has it already. The caller holds the fault's mutex.
func (f *activeFault) enterInReport() {
	if f.entry != nil {
		return
	}
	f.entry = &reports.Fault{Type: string(f.Spec.Type), Cluster: f.run.Name, Started: time.Now()}
	targets := f.Targets
	request, replica, isHit := f.Request()
	if isHit && f.Spec.Waits() {
		f.entry.Started, f.entry.Request = request.At, request.String()
		targets = []faults.Target{replica}
	}
	for _, target := range targets {
		f.entry.Targets = append(f.entry.Targets, target.Name)
	}
	f.run.Record(func(report *reports.Report, _ *reports.Step) { report.Faults = append(report.Faults, *f.entry) })
}

// recordEnd settles the fault's claim and its entry in the report. A fault that hit nothing has no entry.
// The caller holds the fault's mutex.
func (f *activeFault) recordEnd() {
	missed := f.Missed()
	switch {
	case missed != nil:
		f.run.Evidence.Miss(f.claim, missed.Error())
	case f.applied:
		f.run.Evidence.Meet(f.claim)
		f.enterInReport()
	}
	if f.entry == nil {
		return
	}
	f.run.Record(func(report *reports.Report, _ *reports.Step) {
		i := slices.IndexFunc(report.Faults, f.isEntry)
		if missed != nil {
			report.Faults = slices.Delete(report.Faults, i, i+1)
			f.entry = nil
			return
		}
		report.Faults[i].Seconds = time.Since(f.entry.Started).Seconds()
		report.Faults[i].Undone = f.undone
		if request, _, isHit := f.Request(); isHit && f.Spec.Requests() != nil {
			report.Faults[i].Request = request.String()
		}
	})
}

func (f *activeFault) isEntry(entry reports.Fault) bool {
	sameFault := entry.Type == f.entry.Type && entry.Cluster == f.entry.Cluster && slices.Equal(entry.Targets, f.entry.Targets)
	return sameFault && entry.Started.Equal(f.entry.Started)
}

// activeFaults holds the faults of a run, until the run ends them before or after teardown.
type activeFaults struct {
	mu          sync.Mutex
	oldestFirst []*activeFault
	timers      sync.WaitGroup
	// outages has the length of each time for which a fault stopped an API server, by cluster.
	outages map[string][]time.Duration
}

func (a *activeFaults) addOutage(cluster string, length time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.outages == nil {
		a.outages = map[string][]time.Duration{}
	}
	a.outages[cluster] = append(a.outages[cluster], length)
}

// apiServerOutages returns the lengths of the outages that the run's faults have caused on the step's cluster.
func apiServerOutages(r *Run) []time.Duration {
	active := stateOf[activeFaults](r)
	active.mu.Lock()
	defer active.mu.Unlock()
	return slices.Clone(active.outages[r.Name])
}

func (a *activeFaults) add(fault *activeFault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.oldestFirst) == 0 {
		fault.run.after(UntilTeardown, a.finish)
	}
	a.oldestFirst = append(a.oldestFirst, fault)
}

// UndoFaults undoes every fault of the run that is still in force. It may be repeated, and called while a step runs.
// A fault that cannot be undone is tried again before teardown, and only then named as left over.
func (s *Settings) UndoFaults() {
	active := stateOf[activeFaults](s)
	active.mu.Lock()
	all := slices.Clone(active.oldestFirst)
	active.mu.Unlock()
	undoTogether(all)
}

// finish undoes the faults that are still in force, and names those that it cannot undo as left over.
func (a *activeFaults) finish() {
	a.mu.Lock()
	all := a.oldestFirst
	a.oldestFirst = nil
	a.mu.Unlock()

	undoTogether(all)
	a.timers.Wait()
	for _, fault := range all {
		fault.mu.Lock()
		if !fault.undone && !fault.run.Disposable {
			fault.run.LeftOver(fmt.Sprintf("fault %s: %v", fault, fault.undoErr))
		}
		fault.mu.Unlock()
	}
}

// undoTogether undoes faults side by side where it can, so that a cordon need not wait until a process or a node has restarted.
func undoTogether(oldestFirst []*activeFault) {
	var sideBySide sync.WaitGroup
	var onCluster, onProcesses []*activeFault
	for _, fault := range InUndoOrder(oldestFirst, func(fault *activeFault) faults.Type { return fault.Spec.Type }) {
		fault.stopWaiting()
		switch {
		case undoesInAnyOrder(fault.Spec.Type):
			sideBySide.Go(func() { _ = fault.undo() }) // the fault keeps its error
		case fault.Spec.Process != "":
			onProcesses = append(onProcesses, fault)
		default:
			onCluster = append(onCluster, fault)
		}
	}
	// Processes come last: they end with the run in any case, and may need the cluster to be whole before they are ready.
	for _, fault := range slices.Concat(onCluster, onProcesses) {
		_ = fault.undo() // the fault keeps its error
	}
	sideBySide.Wait()
}

// undoesInAnyOrder picks the faults that are undone by one patch of each node. That undo waits out a stopped API server.
func undoesInAnyOrder(t faults.Type) bool {
	return t == faults.CordonNodes || t == faults.DrainNodes || t == faults.TaintNodes
}

// InUndoOrder puts the newest fault first, but stopped components before all, since undoing the others needs the components.
func InUndoOrder[T any](oldestFirst []T, typeOf func(T) faults.Type) []T {
	var components, others []T
	for _, fault := range slices.Backward(oldestFirst) {
		if typeOf(fault) == faults.StopComponent {
			components = append(components, fault)
		} else {
			others = append(others, fault)
		}
	}
	return append(components, others...)
}
