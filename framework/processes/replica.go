package processes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
	"github.com/plimsoll/plimsoll/internal/child"
	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	// A replica that keeps exiting waits twice as long each time. A run that lasts the longest wait starts that afresh.
	firstBackoff, longestBackoff = 100 * time.Millisecond, 10 * time.Second
	probePeriod, probeTimeout    = 25 * time.Millisecond, 2 * time.Second
)

type replica struct {
	process *Process
	index   int
	ports   map[string]int
	// log has the output of all its runs.
	log *child.Log

	// acting is held while the replica is started, killed or paused.
	acting sync.Mutex
	// telling keeps the changes of state in order for those who watch.
	telling sync.Mutex

	// These are guarded by the set's lock.
	current *run
	// kills and pauses count the faults in force.
	kills, pauses int
	backoff       time.Duration
	// trouble is the last thing that kept it from being ready.
	trouble string
}

type run struct {
	Run
	child *child.Process
	// probed is set once the run has passed its probe.
	probed, killed bool
	ended          chan struct{}
}

func (r *replica) failure(what string) *Failure {
	failure := &Failure{Process: r.process.spec.Name, Replica: r.index, What: what, Tail: r.log.Tail()}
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

// isAwaited reports whether the replica should be ready and is not. It needs the set's lock.
func (r *replica) isAwaited() bool {
	isHeld := r.kills+r.pauses > 0
	return !isHeld && (r.current == nil || r.current.State != Ready)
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
	held := r.kills+r.pauses > 0
	p.set.mu.Unlock()
	if held || r.running() != nil || p.alive.Err() != nil {
		return nil
	}
	token, dismiss := p.proxy.Admit(r.index)
	p.set.options.Redactor.Add(token)
	command, err := r.prepare(token)
	if err != nil {
		return err
	}
	started, err := child.StartMeasured(command, r.log)
	if err != nil {
		return r.failure(fmt.Sprintf("did not start (%v)", err))
	}
	run := &run{child: started, ended: make(chan struct{})}
	r.update(run, func() {
		run.Run = Run{ID: len(p.runs), Replica: r.index, PID: command.Process.Pid, Ports: r.ports, State: Starting}
		r.current, p.runs = run, append(p.runs, run)
	})
	p.working.Go(func() { r.supervise(run, command, dismiss) })
	return nil
}

// supervise follows a run to its end, and decides what comes after.
func (r *replica) supervise(run *run, command *exec.Cmd, dismiss func()) {
	p, began := r.process, time.Now()
	probing, stopProbing := context.WithCancel(p.alive)
	p.working.Go(func() { r.probe(probing, run) })
	_ = run.child.Wait(p.alive) // the state says it all
	stopProbing()
	dismiss()

	exit := fmt.Sprintf("exited (%s)", command.ProcessState)
	cpu := run.child.Usage(child.Table{}).CPU
	var crashed bool
	var backoff time.Duration
	r.update(run, func() {
		crashed = !run.killed && p.alive.Err() == nil
		run.State, run.Crashed = Ended, crashed
		run.CPU = cpu
		if time.Since(began) > longestBackoff || !crashed {
			r.backoff = 0
		}
		r.backoff = min(max(2*r.backoff, firstBackoff), longestBackoff)
		r.trouble = "it " + exit
		backoff = r.backoff
	})
	close(run.ended)
	switch {
	case !crashed:
	case p.spec.Restart != restartAlways:
		p.fail(r.failure(exit))
	case times.Sleep(p.alive, backoff):
		if err := r.start(); err != nil {
			p.fail(r.failure(fmt.Sprintf("%s, and could not be started again (%v)", exit, err)))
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

// probe marks a run ready at the first check that it passes.
func (r *replica) probe(ctx context.Context, run *run) {
	for wait := probePeriod; ; wait = min(wait+time.Millisecond, time.Second) {
		err := r.check(ctx)
		r.update(run, func() {
			run.probed = err == nil
			if err != nil {
				r.trouble = err.Error()
			} else if run.State == Starting {
				run.State = Ready
			}
		})
		if err == nil || !times.Sleep(ctx, wait) {
			return
		}
	}
}

// check also wants the webhook port open, which a manager's own probe seldom waits for.
func (r *replica) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	spec := r.process.spec
	var err error
	switch probe := spec.Ready; {
	case probe == nil:
	case probe.Path == "":
		err = r.listens(ctx, probe.Port)
	default:
		err = r.answers(ctx, probe.Port, probe.Path)
	}
	if err == nil && spec.Webhook != nil {
		err = r.listens(ctx, spec.Webhook.Port)
	}
	return err
}

func (r *replica) dial(ctx context.Context, port string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", loopback.Address(r.ports[port]))
}

func (r *replica) listens(ctx context.Context, port string) error {
	conn, err := r.dial(ctx, port)
	if err != nil {
		return fmt.Errorf("port %s: %w", port, err)
	}
	return conn.Close()
}

func (r *replica) answers(ctx context.Context, port, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+loopback.Address(r.ports[port])+path, nil)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request) // follows no redirect off this machine
	if err != nil {
		return fmt.Errorf("port %s: %w", port, err)
	}
	if response.StatusCode >= http.StatusBadRequest {
		err = fmt.Errorf("%s answers %s", path, response.Status)
	}
	return errors.Join(err, response.Body.Close())
}
