// Package processes runs programs under test, such as an operator, on this machine and against one cluster.
//
// Each gets a kubeconfig that leads through a proxy of its own, where its requests are counted and can be disturbed.
// No process outlives this one, even if this one is killed.
package processes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/processes/internal/apiproxy"
	"github.com/plimsoll/plimsoll/internal/redact"
)

// Options are the settings that all processes of a [Set] share.
type Options struct {
	// Dir is their working folder, where a relative program path starts. Default: the current folder.
	Dir string
	// LogDir gets each replica's output, under [LogName]. Default: a private folder, which Close removes.
	LogDir string
	// PrivateDir is where credentials are kept until Close. Default: the temporary folder.
	PrivateDir string
	// Namespace is the default one in the kubeconfig of a process that has no ServiceAccount.
	Namespace string
	// Redactor has the secrets to keep out of the logs. A scenario's run sets it. Default: those of the environment variables.
	Redactor *redact.Redactor
}

// Set is the processes that run against one cluster. Its methods that only read also work on a nil Set.
type Set struct {
	cluster clusters.Cluster
	options Options
	token   string

	// joining is held while a process joins or leaves a service.
	joining sync.Mutex

	// mu guards these, and the state of every process, replica and run.
	mu        sync.Mutex
	processes map[string]*Process
	// services are by NAMESPACE/NAME. To change the map takes joining too.
	services map[string]*service
	watchers map[*watcher]struct{}
	// changed is closed and replaced whenever a run's state changes.
	changed chan struct{}

	table sharedTable
	hooks hooks
}

type watcher struct {
	name   string
	handle func(Run)
}

// State is how far a [Run] has come.
type State string

// The states of a run.
const (
	Starting State = "starting"
	// Standby is a new build that an upgrade has started beside the old one. It is Ready once the old one is Stopping.
	Standby State = "standby"
	Ready   State = "ready"
	// Stopping comes just before a fault or an upgrade ends or pauses the run, which still answers.
	Stopping State = "stopping"
	Paused   State = "paused"
	Ended    State = "ended"
)

// Run is one life of one replica, from its start to its exit.
type Run struct {
	// ID numbers the runs of a process from 0.
	ID      int
	Replica int
	PID     int
	// Ports are on 127.0.0.1, by name, and only an upgrade may give a replica others. Never change the map.
	Ports map[string]int
	State State
	// Crashed marks a run that ended unasked.
	Crashed bool
	// CPU is all that the run used, with what it started. It is known once it has ended.
	CPU time.Duration
}

// Call is a kind of request, with how it was answered.
type Call = apiproxy.Call

// Verbs returns the verbs that a [Call] can have.
func Verbs() []string { return apiproxy.Verbs() }

// NewSet returns a set with no processes yet. It costs nothing until the first is started.
func NewSet(cluster clusters.Cluster, options Options) *Set {
	if options.Redactor == nil {
		options.Redactor = redact.New()
		options.Redactor.AddEnviron(os.Environ())
	}
	token := rand.Text()
	options.Redactor.Add(token)
	return &Set{
		cluster: cluster, options: options, token: token,
		processes: map[string]*Process{}, services: map[string]*service{},
		watchers: map[*watcher]struct{}{}, changed: make(chan struct{}),
	}
}

// Process returns the process of a name, once Start has been called for it.
func (s *Set) Process(name string) (*Process, error) {
	var names []string
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if p := s.processes[name]; p != nil {
			return p, nil
		}
		names = slices.Sorted(maps.Keys(s.processes))
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no process named %q has been started", name)
	}
	return nil, fmt.Errorf("no process named %q has been started, only %q", name, names)
}

// Names returns those of the processes that have been started, in any order.
func (s *Set) Names() (names []string) {
	for _, p := range s.all() {
		names = append(names, p.Name())
	}
	return names
}

// Runs returns every run of a process so far, in order of ID. There are none until it has been started.
func (s *Set) Runs(name string) []Run {
	p, err := s.Process(name)
	if err != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	runs := make([]Run, len(p.runs))
	for i, run := range p.runs {
		runs[i] = run.Run
	}
	return runs
}

// Watch has handle called whenever a run of the named process changes its state, whether or not it has been started yet.
// A fault or an upgrade waits for handle at [Stopping], which is the time for a last reading. At other states handle must not block.
// Calls for different replicas may overlap.
func (s *Set) Watch(name string, handle func(Run)) (stop func()) {
	if s == nil {
		return func() {}
	}
	w := &watcher{name, handle}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers[w] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers, w)
	}
}

// Calls returns the requests that a process has made since it was first started, and the bytes of their bodies both ways.
// A request counts before the process hears the answer, and a watch when it opens. A streamed list counts as a list and a watch.
func (s *Set) Calls(name string) (calls map[Call]int64, bytes int64) {
	p, err := s.Process(name)
	if err != nil {
		return nil, 0
	}
	return p.proxy.Counts()
}

// Changes counts the writes of a process that have changed an object, other than an Event or a leader's lock.
func (s *Set) Changes(name string) int64 {
	p, err := s.Process(name)
	if err != nil {
		return 0
	}
	return p.proxy.Changes()
}

// Token is a bearer token for the processes' own ports, good for any that asks the API server who is calling,
// as kubebuilder's metrics port does. The cluster itself does not take it.
func (s *Set) Token() string {
	if s == nil {
		return ""
	}
	return s.token
}

func (s *Set) all() []*Process {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.processes))
}

// await returns once done, which is called with the lock held, holds or gives an error.
func (s *Set) await(ctx context.Context, done func() (bool, error)) error {
	for {
		s.mu.Lock()
		ok, err := done()
		changed := s.changed
		s.mu.Unlock()
		if ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// edit makes a change under the lock, and wakes those who wait.
func (s *Set) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Close stops every process.
func (s *Set) Close(ctx context.Context) error {
	all := s.all()
	for _, p := range all {
		p.end() // side by side, as each has a grace period
	}
	var errs []error
	for _, p := range all {
		errs = append(errs, p.Stop(ctx))
	}
	return errors.Join(errs...)
}
