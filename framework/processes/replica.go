package processes

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/internal/child"
	"github.com/plimsoll/plimsoll/internal/times"
)

// A replica that keeps exiting waits twice as long each time. A run that lasts the longest wait starts that afresh.
const firstBackoff, longestBackoff = 100 * time.Millisecond, 10 * time.Second

type replica struct {
	process *Process
	index   int
	// log has the output of all its runs.
	log *child.Log

	// acting is held while the replica is started, killed or paused.
	acting sync.Mutex
	// telling keeps the changes of state in order for those who watch.
	telling sync.Mutex

	// These are guarded by the set's lock.
	current *run
	// build and ports are those of its next run.
	build *build
	ports map[string]int
	// accepted is the build that it started with, or was last upgraded to. An upgrade answers for the exits of any other.
	accepted *build
	// kills and pauses count the faults in force.
	kills, pauses int
	backoff       time.Duration
}

type run struct {
	Run
	build *build
	child *child.Process
	// transport has the connections to its webhook port.
	transport *http.Transport
	ended     chan struct{}

	// These are guarded by the set's lock.
	// probed is set once the run has passed its probe, killed by a fault, and retired by an upgrade that is about to end it.
	probed, killed, retired bool
	// calls counts the webhook calls in flight.
	calls int
	// trouble is the last thing that kept it from being ready.
	trouble string
	// exit says how it ended.
	exit string
}

// failure blames a run, which is nil if the program did not start.
func (r *replica) failure(run *run, what string) *Failure {
	failure := &Failure{Process: r.process.spec.Name, Replica: r.index, What: what}
	if run != nil {
		failure.Tail = run.child.Tail()
	}
	failure.Frozen = r.process.freezes.beat(time.Now())
	if r.process.set.options.LogDir != "" {
		failure.Log = r.log.Path()
	}
	return failure
}

// update changes a run under the set's lock, and tells those who watch if its state is new.
func (r *replica) update(run *run, change func()) {
	r.telling.Lock()
	defer r.telling.Unlock()
	var now Run
	var handlers []func(Run)
	set := r.process.set
	set.edit(func() {
		before := run.State
		if before == Ended {
			return
		}
		change()
		now = run.Run
		for w := range set.watchers {
			if w.name == r.process.spec.Name && now.State != before {
				handlers = append(handlers, w.handle)
			}
		}
	})
	for _, handle := range handlers {
		handle(now)
	}
}

// isHeld reports whether a fault keeps the replica from running. It needs the set's lock.
func (r *replica) isHeld() bool { return r.kills+r.pauses > 0 }

// isAwaited reports whether the replica should be ready and is not. It needs the set's lock.
func (r *replica) isAwaited() bool {
	return !r.isHeld() && (r.current == nil || r.current.State != Ready)
}

// running returns the current run, or nil if that has ended.
func (r *replica) running() *run {
	r.process.set.mu.Lock()
	defer r.process.set.mu.Unlock()
	if r.current == nil || r.current.State == Ended {
		return nil
	}
	return r.current
}

// start starts the replica, unless it runs, or a fault or Stop keeps it down.
func (r *replica) start() error {
	r.acting.Lock()
	defer r.acting.Unlock()
	p := r.process
	p.set.mu.Lock()
	held, build, ports := r.isHeld(), r.build, r.ports
	p.set.mu.Unlock()
	if held || r.running() != nil || p.alive.Err() != nil {
		return nil
	}
	_, err := r.launch(build, ports, Starting)
	return err
}

// launch begins a run. Unless its state is [Standby], that is the replica's current one. It needs the lock acting.
func (r *replica) launch(build *build, ports map[string]int, state State) (*run, error) {
	p := r.process
	token, dismiss := p.proxy.Admit(r.index)
	p.set.options.Redactor.Add(token)
	command, err := r.prepare(build, ports, token)
	if err != nil {
		return nil, err
	}
	started, err := child.StartMeasured(command, r.log)
	if err != nil {
		return nil, r.failure(nil, fmt.Sprintf("did not start (%v)", err))
	}
	run := &run{
		build: build, child: started, transport: newWebhookTransport(), ended: make(chan struct{}), trouble: "its probe got no answer",
	}
	r.update(run, func() {
		run.Run = Run{ID: len(p.runs), Replica: r.index, PID: command.Process.Pid, Ports: ports, State: state}
		p.runs = append(p.runs, run)
		if state != Standby {
			r.current = run
		}
	})
	p.working.Go(func() { r.supervise(run, command, dismiss) })
	return run, nil
}

// supervise follows a run to its end, and decides what comes after.
func (r *replica) supervise(run *run, command *exec.Cmd, dismiss func()) {
	p, began := r.process, time.Now()
	probing, stopProbing := context.WithCancel(p.alive)
	p.working.Go(func() { r.probe(probing, run) })
	_ = run.child.Wait(p.alive) // the state says it all
	stopProbing()
	dismiss()
	run.transport.CloseIdleConnections()

	exit := fmt.Sprintf("exited (%s)", command.ProcessState)
	cpu := run.child.Usage(child.Table{}).CPU
	var crashed, isOnTrial bool
	var backoff time.Duration
	r.update(run, func() {
		crashed = !run.killed && !run.retired && p.alive.Err() == nil
		isOnTrial = run.build != r.accepted
		run.State, run.Crashed = Ended, crashed
		run.CPU = cpu
		if time.Since(began) > longestBackoff || !crashed {
			r.backoff = 0
		}
		r.backoff = min(max(2*r.backoff, firstBackoff), longestBackoff)
		run.exit, run.trouble = exit, "it "+exit
		backoff = r.backoff
	})
	close(run.ended)
	switch {
	case !crashed || isOnTrial:
	case p.spec.Restart != restartAlways:
		p.fail(r.failure(run, exit))
	case times.Sleep(p.alive, backoff):
		if err := r.start(); err != nil {
			p.fail(r.failure(run, fmt.Sprintf("%s, and could not be started again (%v)", exit, err)))
		}
	}
}

// release lets a paused replica go on, so that it gets the signal to end. Once it returns, no new run begins.
func (r *replica) release() {
	r.acting.Lock()
	defer r.acting.Unlock()
	if run := r.running(); run != nil {
		_ = run.child.Pause(false) // fails only where nothing can be paused
	}
}
