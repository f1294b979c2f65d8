package framework

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/internal/hidden"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/framework/internal/scope"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

// Env is what measurements get to work with on one cluster. Many can share one,
// and then share its watches. Close releases all that they hold.
type Env struct {
	lifetime
	config  *rest.Config
	options EnvOptions
	peers   *peers
}

type (
	lifetime = hidden.Field[*scope.Scope]
	// readyHub takes the place of a connection, for a fake cluster or a replay.
	readyHub = hidden.Field[*hub.Hub]
)

// peers are the environments of one run, in the order of their making.
type peers struct {
	mu   sync.Mutex
	envs []*Env
}

// EnvOptions are optional settings of an [Env].
type EnvOptions struct {
	// Name is what the run calls the cluster. Default: "main".
	Name string
	// Cluster is the provider's handle, for measurements that need more than the API.
	Cluster clusters.Cluster
	// Processes are the programs that the run has on this machine for that cluster. It may be nil.
	Processes *processes.Set
	// Beside makes this environment and that one, with its peers, known to each other by name.
	Beside *Env
	// OutputDir is where measurements may keep files, such as a command's output.
	OutputDir string
	// PrivateDir is for files that must not outlast the run, such as a command's kubeconfig. Default: the temporary folder.
	PrivateDir string
	// NamespacePrefix is that of the run's own namespaces.
	NamespacePrefix string
	// PrometheusURL is the server that Prometheus queries go to.
	PrometheusURL string
	// Prometheus is set if that server is the run's own.
	Prometheus Prometheus
	// Redactor knows the secrets of a scenario's run. Default: that of Beside, or one that knows the process's environment.
	Redactor *redact.Redactor

	readyHub
}

// NewEnv returns an environment for the cluster that config reaches. It sends no request.
func NewEnv(config *rest.Config, options EnvOptions) (*Env, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil // a hidden throttle would be measured as latency
	h, err := hubFor(config, options)
	if err != nil {
		return nil, err
	}
	options.readyHub = readyHub{}
	options.Name = cmp.Or(options.Name, "main")
	options.Redactor = redactorFor(options)
	options.Redactor.AddConfig(config)
	h.Cluster = options.Name

	e := &Env{config: config, options: options, peers: &peers{}}
	hidden.Set(e, scope.NewRoot(h))
	if options.Beside != nil {
		e.peers = options.Beside.peers
	}
	e.peers.mu.Lock()
	defer e.peers.mu.Unlock()
	e.peers.envs = append(e.peers.envs, e)
	return e, nil
}

func hubFor(config *rest.Config, options EnvOptions) (*hub.Hub, error) {
	if ready := hidden.Get(&options); ready != nil {
		return ready, nil
	}
	changeLog, _ := options.Cluster.(hub.ChangeLog)
	if options.Beside != nil {
		return hub.Connect(config, changeLog, options.Beside.hub().Journal())
	}
	return hub.Connect(config, changeLog, hub.NewJournal(nil))
}

func redactorFor(options EnvOptions) *redact.Redactor {
	if options.Redactor != nil {
		return options.Redactor
	}
	if options.Beside != nil {
		return options.Beside.Redactor()
	}
	redactor := redact.New()
	redactor.AddEnviron(os.Environ())
	return redactor
}

func (e *Env) scope() *scope.Scope { return hidden.Get(e) }

func (e *Env) hub() *hub.Hub { return e.scope().Hub() }

// Scope returns an environment for one measurement, which shares e's watches and peers. Its Close ends only what
// was started through it. A panic in its background work ends that measurement, and not the process.
func (e *Env) Scope() *Env {
	child := &Env{config: e.config, options: e.options, peers: e.peers}
	hidden.Set(child, e.scope().NewChild())
	return child
}

// Name is what the run calls the cluster.
func (e *Env) Name() string { return e.options.Name }

// Options returns the settings that the environment was made with.
func (e *Env) Options() EnvOptions { return e.options }

// Redactor keeps the run's secrets out of results. A measurement needs it only to add a secret that it has read,
// or to redact a text before it cuts that text short. It is never nil.
func (e *Env) Redactor() *redact.Redactor { return e.options.Redactor }

// Config returns a copy of the client configuration, with no client-side rate limit.
func (e *Env) Config() *rest.Config { return rest.CopyConfig(e.config) }

// Now reads the clock that stamps events and drives timers.
func (e *Env) Now() time.Time { return e.hub().Now() }

// Peers returns the open environments of the run, this one included.
func (e *Env) Peers() []*Env {
	e.peers.mu.Lock()
	defer e.peers.mu.Unlock()
	return slices.Clone(e.peers.envs)
}

// Peer returns the environment of the run's cluster of that name.
func (e *Env) Peer(name string) (*Env, error) {
	var names []string
	for _, peer := range e.Peers() {
		if peer.Name() == name {
			return peer, nil
		}
		names = append(names, peer.Name())
	}
	return nil, fmt.Errorf("no cluster is named %q: there are %q", name, names)
}

// Go runs work, such as a prober, in the background. Close cancels its context and waits for it.
func (e *Env) Go(work func(ctx context.Context)) { e.scope().Go(work) }

// Write is an object as the API server returned it from a create, update or patch.
type Write struct {
	APIVersion, Kind, Namespace, Name, ResourceVersion string
	Labels                                             map[string]string
}

// Wrote tells the environment of a write. No watch that selects the object then counts
// as caught up until it has shown that write, even if the object is gone again.
func (e *Env) Wrote(w Write) {
	facts := e.scope().Facts()
	facts.AddWrittenKind(w.Kind)
	if w.Kind == "Namespace" {
		facts.AddNamespace(w.Name)
	} else {
		facts.AddNamespace(w.Namespace)
	}
	e.hub().Wrote(hub.Write(w))
}

// Trust returns the blind spells and the lag of this cluster's watches so far.
func (e *Env) Trust() reports.Trust {
	trust := e.hub().Trust()
	for i := range trust.BlindSpells {
		trust.BlindSpells[i].Cluster = e.Name()
	}
	return trust
}

// Close ends every watch, timer and background task, and waits for them. It may be repeated.
func (e *Env) Close() {
	e.scope().Close()
	e.peers.mu.Lock()
	defer e.peers.mu.Unlock()
	e.peers.envs = slices.DeleteFunc(e.peers.envs, func(peer *Env) bool { return peer == e })
}
