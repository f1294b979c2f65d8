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

// remoteCensus watches the nodes of a cluster from outside the run, as a fold of its own on an environment of its own.
type remoteCensus struct {
	census
	config *rest.Config
	broke  func()
	host   *fold.Measurement[struct{}]
	source *fold.Source
	// env is nil until the first read.
	env *framework.Env
}

// newRemoteCensus takes a nil config for a cluster that cannot be reached.
func newRemoteCensus(run *framework.Env, name string, config *rest.Config) *remoteCensus {
	r := &remoteCensus{config: config, broke: func() { connectionBroke.Announce(run, name) }}
	r.host = fold.New("nodes", struct{}{}, r)
	return r
}

func (r *remoteCensus) Attach(sources *fold.Sources, _ struct{}) error {
	r.source = r.watch(sources, nil, r.broke)
	return nil
}

func (*remoteCensus) Write(*fold.Sheet, struct{}) {}

// read catches up, and returns the nodes as last seen even if that fails.
func (r *remoteCensus) read(ctx context.Context) (_ topology, err error) {
	if r.config == nil {
		return topology{}, errNodesUnread
	}
	if r.env == nil {
		if r.env, err = framework.NewEnv(r.config, framework.EnvOptions{}); err != nil {
			return topology{}, errNodesUnread
		}
	}
	// The start does not wait for the nodes, so their watch goes on trying even if this read fails.
	if r.host.Start(ctx, r.env) != nil || fold.Peek(r.host, r.source.Required) != nil || fold.Confirm(ctx, r.host, func() {}) != nil {
		err = errNodesUnread
	}
	return r.peek(), err
}

func (r *remoteCensus) peek() (t topology) {
	_ = fold.Peek(r.host, func() { t = r.topology() }) // before the first read nothing is known
	return t
}

func (r *remoteCensus) close() {
	if r.env != nil {
		r.env.Close()
	}
}
