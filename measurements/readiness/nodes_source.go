package readiness

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// connectionBroke is announced with the name of a cluster from outside the run.
const connectionBroke fold.Topic[string] = "connection broke"

// errNodesUnread stands in for errors that can quote an address from a Secret.
var errNodesUnread = errors.New("the nodes could not be read")

// remoteNodes watches the nodes of a cluster from outside the run, as a fold of its own on an environment of its own.
type remoteNodes struct {
	nodeCounter
	config *rest.Config
	broke  func()
	host   *fold.Measurement[struct{}]
	source *fold.Source
	// env is nil until the first read.
	env *framework.Env
}

// newRemoteNodes takes a nil config for a cluster that cannot be reached.
func newRemoteNodes(run *framework.Env, name string, config *rest.Config) *remoteNodes {
	r := &remoteNodes{config: config, broke: func() { connectionBroke.Announce(run, name) }}
	r.host = fold.New("nodes", struct{}{}, r)
	return r
}

func (r *remoteNodes) Attach(sources *fold.Sources, _ struct{}) error {
	r.source = r.watch(sources, nil, r.broke)
	return nil
}

func (*remoteNodes) Write(*fold.Sheet, struct{}) {}

// read catches up, and returns the nodes as last seen even if that fails.
func (r *remoteNodes) read(ctx context.Context) (topology, error) {
	if r.config == nil {
		return topology{}, errNodesUnread
	}
	if r.env == nil {
		env, err := framework.NewEnv(r.config, framework.EnvOptions{})
		if err != nil {
			return topology{}, errNodesUnread
		}
		r.env = env
	}
	if err := r.catchUp(ctx); err != nil {
		return r.peek(), errNodesUnread
	}
	return r.peek(), nil
}

// catchUp starts the watch if need be. The watch is optional during the start, so that it goes on trying if this read fails.
func (r *remoteNodes) catchUp(ctx context.Context) error {
	if err := r.host.Start(ctx, r.env); err != nil {
		return err
	}
	if err := fold.Peek(r.host, r.source.Required); err != nil {
		return err
	}
	return fold.Confirm(ctx, r.host, func() {})
}

func (r *remoteNodes) peek() (t topology) {
	_ = fold.Peek(r.host, func() { t = r.topology() }) // before the first read nothing is known
	return t
}

func (r *remoteNodes) close() {
	if r.env != nil {
		r.env.Close()
	}
}
