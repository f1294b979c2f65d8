// Package clusters is the contract between a run and the clusters that it uses.
// The providers are its subpackages.
package clusters

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/reports"
)

// The providers' names.
const (
	Local    = "local"
	Kind     = "kind"
	Existing = "existing"
)

// ErrUnavailable marks an error which means that a cluster could not be had, as against bad input.
var ErrUnavailable = errors.New("cluster unavailable")

// Cluster is a running cluster. What else it can do shows in the other interfaces that it implements.
type Cluster interface {
	Info() reports.Cluster
	// Config returns a copy of the client configuration.
	Config() *rest.Config
	// Kubeconfig returns a file that holds this cluster alone.
	Kubeconfig() ([]byte, error)
	// Disposable reports whether Close destroys the cluster, so that objects need no clean-up.
	Disposable() bool
	// Close destroys a disposable cluster, and only lets go of any other.
	Close(ctx context.Context) error
}

// NodeStopper can take nodes down as a power cut would, and bring them back. Both calls may be repeated.
type NodeStopper interface {
	StopNodes(ctx context.Context, names []string) error
	StartNodes(ctx context.Context, names []string) error
}

// NodeAdder can add simulated nodes.
type NodeAdder interface {
	// AddNodes registers a node of each name, with the given labels beside the usual ones, and waits until they are Ready.
	AddNodes(ctx context.Context, names []string, labels map[string]string) error
}

// Component is a control-plane program.
type Component string

// The components that can be stopped.
const (
	APIServer         Component = "apiserver"
	ControllerManager Component = "controller-manager"
	Scheduler         Component = "scheduler"
)

// Etcd is a component that can be read, but not stopped.
const Etcd Component = "etcd"

// ComponentStopper can kill a control-plane program and start it again. Both calls may be repeated.
type ComponentStopper interface {
	StopComponent(ctx context.Context, component Component) error
	// StartComponent returns once the component serves again.
	StartComponent(ctx context.Context, component Component) error
}

// ComponentReader can read a path on a component's own port, such as /metrics or that of a profile.
type ComponentReader interface {
	ReadComponent(ctx context.Context, component Component, path string) ([]byte, error)
}

// LogCollector can save the cluster's logs into a folder.
type LogCollector interface {
	CollectLogs(ctx context.Context, dir string) error
}

// Supervised is a cluster whose programs this process runs.
type Supervised interface {
	// Died yields an error when a program has ended unasked and cannot be brought back.
	Died() <-chan error
}
