// Package objects writes a run's objects, of any kind. It has no client-side rate limit,
// retries by the rules of package kube, and asks for nothing of an object but its metadata.
package objects

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// Options tie a client to its run. The functions may be nil, and are called from many goroutines.
type Options struct {
	// BeforeRemovingKind, if set, is called before a CustomResourceDefinition is deleted.
	BeforeRemovingKind func(context.Context)
	RunID              string
	// Lax has the server warn of a field that it does not know. Otherwise it refuses the object.
	Lax bool
	// Register knows which objects the run created. With none, their label and field manager decide.
	Register Register
	// Wrote is called after each create or change.
	Wrote func(r *Resource, written *Meta)
	// Warn is given the server's warnings, and the client's own.
	Warn func(text string)
}

// Meta is all that the client reads of an object.
type Meta = metav1.ObjectMeta

// Client reaches one cluster. It is safe for concurrent use.
type Client struct {
	api *kube.Client
	*runState
}

// runState is what a client shares with its views.
type runState struct {
	options   Options
	entered   sync.Map // the namespaces and definitions whose creator has been looked up
	manifests manifestStore
	// definitionsChanged is set while a definition that the run has installed may still be fresh.
	definitionsChanged atomic.Bool
}

// New returns a client. It sends no request.
func New(config *rest.Config, options Options) (*Client, error) {
	c := &Client{runState: &runState{options: options}}
	var err error
	c.api, err = kube.New(config, kube.Options{Warn: func(text string) { c.warnf("the API server says: %s", text) }})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Within returns a view of the client that retries a request for no longer than limit.
func (c *Client) Within(limit time.Duration) *Client {
	return &Client{api: c.api.Within(limit), runState: c.runState}
}

// Quiet returns a view of the client that drops the server's warnings.
func (c *Client) Quiet() *Client { return &Client{api: c.api.Quiet(), runState: c.runState} }

// Close closes the idle connections.
func (c *Client) Close() { c.api.Close() }

func (c *Client) warnf(format string, args ...any) {
	if c.options.Warn != nil {
		c.options.Warn(fmt.Sprintf(format, args...))
	}
}

func decodeMeta(body []byte) (*Meta, error) {
	var object metav1.PartialObjectMetadata
	if err := kube.Decode(body, &object); err != nil {
		return nil, fmt.Errorf("%w: %w", kube.ErrNoAnswer, err)
	}
	return &object.ObjectMeta, nil
}
