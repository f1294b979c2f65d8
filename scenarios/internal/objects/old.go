package objects

import (
	"context"
	"net/http"
	"time"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
)

// The names in this file go once their callers use package kube.

var (
	ErrNoAnswer         = kube.ErrNoAnswer
	ErrNotServed        = kube.ErrNotServed
	Denied              = kube.Denied
	LacksServiceAccount = kube.LacksServiceAccount
	Sleep               = times.Wait
)

type Outcome = RequestResult

const asJSON = kube.JSON

func (c *Client) Find(ctx context.Context, apiVersion, kind string) (*Resource, error) {
	return c.Kinds().Find(ctx, apiVersion, kind)
}

func (c *Client) AwaitKind(ctx context.Context, apiVersion, kind string, limit time.Duration) (*Resource, error) {
	return c.Kinds().Await(ctx, apiVersion, kind, limit)
}

func (c *Client) Removable(ctx context.Context) ([]*Resource, error) { return c.Kinds().Removable(ctx) }

func (c *Client) Apart() (*Client, error) {
	api, err := c.api.For(kube.ReadLoad)
	return &Client{api, c.runState}, err
}

func (c *Client) Reader(r *Resource, namespace string, query map[string][]string) (*Reader, error) {
	return (&ReadClient{c.api}).Reader(r, namespace, query)
}

type request struct {
	method, path, query, accept, contentType, resource, right string
	body                                                      []byte
	once, secret                                              bool
	doubt                                                     *bool
}

func (r *Resource) request(method, namespace, name string) request {
	n := r.newRequest(method, namespace, name)
	return request{method: method, path: n.Path, right: n.Collection, resource: r.Plural, secret: n.Secret}
}

func (c *Client) do(ctx context.Context, r request) ([]byte, error) {
	n := kube.Request{
		Method: r.method, Path: r.path, Query: r.query, Accept: r.accept, ContentType: r.contentType, Body: r.body,
		NotIdempotent: r.once, Secret: r.secret, Collection: r.right,
	}
	if verb := map[string]string{http.MethodPatch: "patch", http.MethodDelete: "delete"}[r.method]; verb != "" {
		n.Finished = startTimer(ctx, verb, r.resource)
	}
	reply, err := c.api.Do(ctx, n)
	if r.doubt != nil {
		*r.doubt = reply.Uncertain
	}
	return reply.Body, err
}
