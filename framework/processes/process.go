package processes

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/loopback"
	"github.com/plimsoll/plimsoll/framework/processes/internal/apiproxy"
	"github.com/plimsoll/plimsoll/internal/child"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// Process is a started program, with all its replicas.
type Process struct {
	set *Set
	// spec is as it was at the start.
	spec Spec
	dir  string

	authority, serving *loopback.Credential
	proxy              *apiproxy.Proxy
	services           []*service
	replicas           []*replica

	alive   context.Context
	end     context.CancelFunc
	working sync.WaitGroup
	freezes freezeDetector

	// upgrading is held during an upgrade, and guards latest, the build that the next upgrade starts from.
	upgrading sync.Mutex
	latest    *build

	// These are guarded by the set's lock.
	// hasStarted is set once every replica has been ready.
	hasStarted bool
	// rollout is nil but during an upgrade.
	rollout   *rollout
	runs      []*run
	failure   error
	afterStop []func()
}

// build is what a replica runs: the spec as the upgrades so far have left it, and the path of its program.
type build struct {
	Spec
	program string
	// dir has a private folder for each replica. An old and a new build may run side by side, so they share none.
	dir string
}

// Failure says that a replica exited unasked, or did not turn ready. That is the program's fault, unless Frozen is set.
type Failure struct {
	Process string
	Replica int
	// What happened, such as "exited (exit status 3)".
	What string
	// Log is the path of the replica's output, or empty if the set keeps none. Tail is the last lines of the run that failed.
	Log  string
	Tail []string
	// Frozen is how long Plimsoll itself had just gone without CPU, which cut the process off from the API server.
	Frozen time.Duration
}

func (f *Failure) Error() string {
	text := fmt.Sprintf("process %s, replica %d, %s", f.Process, f.Replica, f.What)
	if f.Frozen > 0 {
		text += fmt.Sprintf(", but Plimsoll had just been frozen for %s, and passed on none of its requests", f.Frozen.Round(time.Second))
	}
	if f.Log != "" {
		text += "; its log is " + f.Log
	}
	return text
}

// LogName is the name of the file with a replica's output, to which every run adds. If that name is taken, the file gets a number.
func LogName(process string, replica int) string {
	return fmt.Sprintf("process-%s-%d.log", process, replica)
}

// Start runs a process, and returns once every replica is ready. ctx bounds only that.
// If the program is at fault the error is a [*Failure]. After an error no replica runs.
func (s *Set) Start(ctx context.Context, spec Spec) (*Process, error) {
	if err := errors.Join(spec.Validate(), spec.Supported(s.cluster.Info().Provider)); err != nil {
		return nil, err
	}
	spec, err := s.withSources(ctx, spec)
	if err != nil {
		return nil, err
	}
	p := &Process{set: s, spec: spec}
	p.alive, p.end = context.WithCancel(context.Background())
	if err := p.start(ctx); err != nil {
		return nil, errors.Join(err, p.Stop(context.WithoutCancel(ctx)))
	}
	return p, nil
}

func (p *Process) start(ctx context.Context) error {
	if err := p.setUp(ctx); err != nil {
		return err
	}
	var taken bool
	p.set.edit(func() {
		_, taken = p.set.processes[p.spec.Name]
		if !taken {
			p.set.processes[p.spec.Name] = p
		}
	})
	if taken {
		return fmt.Errorf("a process named %q runs already", p.spec.Name)
	}
	p.working.Go(func() { p.freezes.run(p.alive) })
	// Before the program runs, since its own first requests may need its webhooks.
	for _, name := range p.spec.Webhook.services() {
		if err := p.join(ctx, name); err != nil {
			return fmt.Errorf("process %s: %w", p.spec.Name, err)
		}
	}
	for _, r := range p.replicas {
		if err := r.start(); err != nil {
			return err
		}
	}
	if err := p.awaitReady(ctx, p.replicas); err != nil {
		return err
	}
	p.set.edit(func() { p.hasStarted = true })
	return p.set.Settle(ctx, false)
}

// setUp gets all that the replicas need, and changes nothing in the cluster.
func (p *Process) setUp(ctx context.Context) (err error) {
	p.dir, err = os.MkdirTemp(p.set.options.PrivateDir, "plimsoll-process-")
	if err != nil {
		return err
	}
	p.latest, err = p.newBuild(p.spec)
	if err != nil {
		return err
	}
	if err := p.startProxy(ctx); err != nil {
		return err
	}
	return p.makeReplicas()
}

func (p *Process) newBuild(spec Spec) (*build, error) {
	for name, value := range spec.Env {
		p.set.options.Redactor.AddNamed(name, value)
	}
	p.set.options.Redactor.AddCommand(spec.Command)
	program, err := spec.Program(p.set.options.Dir)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(p.dir, "")
	return &build{Spec: spec, program: program, dir: dir}, err
}

// startProxy issues the process's certificates, and starts its way to the API server.
func (p *Process) startProxy(ctx context.Context) (err error) {
	config := kube.LoadConfig(p.set.cluster)
	if p.spec.ServiceAccount != "" {
		config, err = asServiceAccount(ctx, config, p.spec.ServiceAccount)
	}
	if err != nil {
		return err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return redirectingTransport{p.set, next} })
	p.authority, err = loopback.Issue(loopback.Authority("plimsoll-process"), nil)
	if err != nil {
		return err
	}
	p.serving, err = loopback.Issue(loopback.Server(p.spec.Name, x509.ExtKeyUsageServerAuth), p.authority)
	if err != nil {
		return err
	}
	return p.openProxy(config)
}

func (p *Process) makeReplicas() error {
	picked, err := p.spec.pickPorts(max(p.spec.Replicas, 1))
	if err != nil {
		return err
	}
	for index, ports := range picked {
		r := &replica{process: p, index: index, ports: ports, build: p.latest, accepted: p.latest}
		logPath := filepath.Join(cmp.Or(p.set.options.LogDir, p.dir), LogName(p.spec.Name, index))
		r.log, err = child.CreateLog(logPath, p.set.options.Redactor)
		if err != nil {
			return err
		}
		p.replicas = append(p.replicas, r)
	}
	return nil
}

// pickPorts returns the ports of that many replicas, by name.
func (s Spec) pickPorts(replicas int) ([]map[string]int, error) {
	named, _ := s.ports() // validated
	free, err := loopback.FreePorts(replicas * len(named))
	if err != nil {
		return nil, err
	}
	picked := make([]map[string]int, replicas)
	for index := range picked {
		picked[index] = map[string]int{}
		for name, fixed := range named {
			picked[index][name], free = cmp.Or(fixed, free[0]), free[1:]
			// Another program on a fixed port would pass the probe, and be measured in this one's place.
			if fixed != 0 {
				l, err := net.Listen("tcp", loopback.Address(fixed))
				if err != nil {
					return nil, fmt.Errorf("port %s of process %s: %w", name, s.Name, err)
				}
				_ = l.Close()
			}
		}
	}
	return picked, nil
}

// awaitReady waits for each of the replicas that no fault is holding.
func (p *Process) awaitReady(ctx context.Context, replicas []*replica) error {
	limit := p.spec.readyTimeout()
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var late *replica
	var lateRun *run
	trouble := "it did not start"
	err := p.set.await(waiting, func() (bool, error) {
		if p.failure != nil {
			return false, p.failure
		}
		i := slices.IndexFunc(replicas, (*replica).isAwaited)
		if i < 0 || p.alive.Err() != nil {
			return true, nil
		}
		late, lateRun = replicas[i], replicas[i].current
		if lateRun != nil {
			trouble = lateRun.trouble
		}
		return false, nil
	})
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return late.failure(lateRun, fmt.Sprintf("was not ready after %s (%s)", limit, trouble))
	}
	return err
}

func (p *Process) fail(failure error) {
	p.set.edit(func() { p.failure = cmp.Or(p.failure, failure) })
}

// Err returns a [*Failure] if a replica has exited unasked and is not to be restarted.
func (p *Process) Err() error {
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	return p.failure
}

// Wait returns the error of [Process.Err] as soon as there is one, or else that of ctx.
func (p *Process) Wait(ctx context.Context) error {
	return p.set.await(ctx, func() (bool, error) { return false, p.failure })
}

// Name is what measurements and faults call the process.
func (p *Process) Name() string { return p.spec.Name }

// AfterStop has [Process.Stop] call f once, when the replicas have ended. [Process.Err] is final by then.
func (p *Process) AfterStop(f func()) {
	p.set.edit(func() { p.afterStop = append(p.afterStop, f) })
}

// LogPath is the file with a replica's output.
func (p *Process) LogPath(replica int) string { return p.replicas[replica].log.Path() }

// Replicas is how many it has.
func (p *Process) Replicas() int { return len(p.replicas) }

// Stop asks the replicas to end, kills those that have not after three seconds, and gives its Services back:
// to an earlier process that stands in for them, or else to the webhooks. The set then forgets the process. It may be repeated.
func (p *Process) Stop(ctx context.Context) error {
	p.end()
	defer p.set.edit(func() {
		maps.DeleteFunc(p.set.processes, func(_ string, other *Process) bool { return other == p })
	})
	for _, r := range p.replicas {
		r.release()
	}
	p.working.Wait()
	for _, r := range p.replicas {
		_ = r.log.Close() // a log that is not whole fails no run
	}
	var callbacks []func()
	p.set.edit(func() { callbacks, p.afterStop = p.afterStop, nil })
	for _, f := range callbacks {
		f()
	}
	if p.proxy != nil {
		p.proxy.Close()
	}
	problems := []error{os.RemoveAll(p.dir)}
	for _, s := range p.services {
		problems = append(problems, s.leave(ctx, p))
	}
	return errors.Join(problems...)
}
