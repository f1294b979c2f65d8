package kube

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/internal/errs"
)

// ErrNotServed marks a kind that the cluster does not have.
var ErrNotServed = errors.New("the cluster does not serve")

// Sender sends a request. [Client.Do] and [Client.Once] are Senders.
type Sender func(context.Context, Request) (Reply, error)

// Discovery finds the resources that a cluster serves. It remembers each kind that it has found, and asks again
// for any other, so it finds a kind that is installed later. A lookup reads only the apiVersion that it is given.
//
// It uses no RESTMapper, which reads every group at the start, and knows neither verbs nor subresources.
type Discovery struct {
	client *Client
	send   Sender
}

// Discovery returns the client's discovery, whose requests are retried. All views of a client share what it finds.
func (c *Client) Discovery() Discovery { return Discovery{client: c} }

// Through returns a view that sends its requests with send.
func (d Discovery) Through(send Sender) Discovery { return Discovery{client: d.client, send: send} }

// Find returns the resource of a kind, in any letter case. With no apiVersion it looks through every group.
func (d Discovery) Find(ctx context.Context, apiVersion, kind string) (*Resource, error) {
	if apiVersion == "" {
		return d.findInAnyGroup(ctx, kind)
	}
	resource, err := d.find(ctx, apiVersion, func(r *Resource) bool { return strings.EqualFold(r.Kind, kind) })
	if resource == nil && err == nil {
		return nil, fmt.Errorf("%w kind %s in %s", ErrNotServed, kind, apiVersion)
	}
	return resource, err
}

// FindPlural is [Discovery.Find] by the name that a resource has in URLs, such as "deployments".
func (d Discovery) FindPlural(ctx context.Context, apiVersion, plural string) (*Resource, error) {
	resource, err := d.find(ctx, apiVersion, func(r *Resource) bool { return r.Plural == plural })
	if resource == nil && err == nil {
		return nil, fmt.Errorf("%w resource %s in %s", ErrNotServed, plural, apiVersion)
	}
	return resource, err
}

// Await is [Discovery.Find] for a kind that was only just defined. Discovery has no watch, so Await polls.
func (d Discovery) Await(ctx context.Context, apiVersion, kind string, limit time.Duration) (*Resource, error) {
	deadline := time.Now().Add(limit)
	pauses := wait.Backoff{Duration: 5 * time.Millisecond, Factor: 1.5, Cap: LongestPause, Steps: math.MaxInt}
	var resource *Resource
	var findErr error
	err := pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		resource, findErr = d.Find(ctx, apiVersion, kind)
		return !errors.Is(findErr, ErrNotServed) || time.Now().After(deadline), nil
	})
	if err != nil {
		return nil, context.Cause(ctx)
	}
	return resource, findErr
}

// Forget drops a kind that is no longer served, as it may come back under another plural.
func (d Discovery) Forget(apiVersion, kind string) {
	d.client.kinds.of(apiVersion).forget(func(r *Resource) bool { return r.Kind == kind })
}

// ForgetAll drops the kinds that match, in any apiVersion.
func (d Discovery) ForgetAll(matches func(*Resource) bool) {
	for _, cached := range d.client.kinds.versions.Range {
		cached.(*cachedVersion).forget(matches)
	}
}

// All returns each kind once, in the most preferred version that has it.
// If some groups cannot be read, it returns the kinds of the others beside the error.
func (d Discovery) All(ctx context.Context) ([]*Resource, error) {
	client, err := d.clientFor(ctx, true)
	if err != nil {
		return nil, err
	}
	groups, lists, err := discovery.ServerGroupsAndResources(client)
	failedVersions, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, fmt.Errorf("discover API groups: %w", senderError(err))
	}
	return preferredResources(groups, lists), joinFailures(failedVersions)
}

// preferredResources relies on the server, which lists the versions of a group in its order of preference.
func preferredResources(groups []*metav1.APIGroup, lists []*metav1.APIResourceList) []*Resource {
	byVersion := map[string][]*Resource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = resourcesOf(list.GroupVersion, list.APIResources)
	}
	var all []*Resource
	for _, group := range groups {
		seen := map[string]bool{}
		for _, version := range group.Versions {
			for _, resource := range byVersion[version.GroupVersion] {
				if !seen[resource.Plural] {
					seen[resource.Plural] = true
					all = append(all, resource)
				}
			}
		}
	}
	return all
}

func joinFailures(failed map[schema.GroupVersion]error) error {
	byName := func(a, b schema.GroupVersion) int { return strings.Compare(a.String(), b.String()) }
	var problems []error
	for _, version := range slices.SortedFunc(maps.Keys(failed), byName) {
		err := senderError(failed[version])
		if _, stale := errs.As[discovery.StaleGroupVersionError](err); stale {
			err = fmt.Errorf("%w: the server of that API is unavailable", ErrNoAnswer)
		}
		if !apierrors.IsNotFound(err) {
			problems = append(problems, fmt.Errorf("discover %s: %w", version, err))
		}
	}
	return errors.Join(problems...)
}

func (d Discovery) findInAnyGroup(ctx context.Context, kind string) (*Resource, error) {
	all, err := d.All(ctx)
	found := slices.DeleteFunc(all, func(r *Resource) bool { return !strings.EqualFold(r.Kind, kind) })
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("both %s and %s have a kind %s: give apiVersion", found[0].APIVersion, found[1].APIVersion, kind)
	case err != nil:
		return nil, err
	}
	return nil, fmt.Errorf("%w kind %s", ErrNotServed, kind)
}

// find returns nil, with no error, if the cluster serves no resource that matches.
func (d Discovery) find(ctx context.Context, apiVersion string, matches func(*Resource) bool) (*Resource, error) {
	cached := d.client.kinds.of(apiVersion)
	if resource := cached.find(matches); resource != nil {
		return resource, nil
	}
	select {
	case cached.reading <- struct{}{}:
		defer func() { <-cached.reading }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if resource := cached.find(matches); resource != nil {
		return resource, nil // another goroutine has read it meanwhile
	}
	resources, err := d.read(ctx, apiVersion)
	if err != nil {
		return nil, fmt.Errorf("discover %s: %w", apiVersion, err)
	}
	cached.resources.Store(&resources)
	return cached.find(matches), nil
}

func (d Discovery) read(ctx context.Context, apiVersion string) ([]*Resource, error) {
	client, err := d.clientFor(ctx, false)
	if err != nil {
		return nil, err
	}
	list, err := client.ServerResourcesForGroupVersion(apiVersion)
	err = senderError(err)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return resourcesOf(apiVersion, list.APIResources), nil
}

// clientFor returns a client-go discovery client for one call. That client's methods take no context and have
// retry rules of their own, so its transport is replaced by one that sends each request under ctx, by ours.
func (d Discovery) clientFor(ctx context.Context, allGroups bool) (*discovery.DiscoveryClient, error) {
	transport := senderTransport(func(request Request) (Reply, error) {
		isGroupList := request.Path == "/api" || request.Path == "/apis"
		switch {
		case d.send != nil:
			return d.send(ctx, request)
		case allGroups && !isGroupList:
			return d.client.Within(time.Second).Do(ctx, request) // one broken aggregated API must not hold up the rest
		}
		return d.client.Do(ctx, request)
	})
	return discovery.NewDiscoveryClientForConfigAndClient(&rest.Config{QPS: -1}, &http.Client{Transport: transport})
}

// senderTransport is an http.RoundTripper for GET requests.
type senderTransport func(Request) (Reply, error)

func (send senderTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := send(Request{Method: http.MethodGet, Path: request.URL.EscapedPath(), Accept: request.Header.Get("Accept")})
	if err != nil {
		return nil, finalError{err}
	}
	if !strings.HasPrefix(reply.ContentType, JSON) {
		reply.ContentType = JSON // only JSON was asked for
	}
	return &http.Response{
		StatusCode: http.StatusOK,
		Header:     http.Header{"Content-Type": {reply.ContentType}},
		Body:       io.NopCloser(bytes.NewReader(reply.Body)),
	}, nil
}

// finalError carries an error through client-go. It hides the cause, which client-go might answer with more retries.
type finalError struct{ cause error }

func (finalError) Error() string { return "the request failed" }

// senderError returns the Sender's own error, if err carries one.
func senderError(err error) error {
	if final, ok := errs.As[finalError](err); ok {
		return final.cause
	}
	return err
}

// kindCache holds what discovery has found, by apiVersion.
type kindCache struct {
	versions sync.Map
}

type cachedVersion struct {
	// reading has room for one goroutine, so that concurrent lookups share a request.
	reading   chan struct{}
	resources atomic.Pointer[[]*Resource]
}

func (c *kindCache) of(apiVersion string) *cachedVersion {
	cached, ok := c.versions.Load(apiVersion)
	if !ok {
		cached, _ = c.versions.LoadOrStore(apiVersion, &cachedVersion{reading: make(chan struct{}, 1)})
	}
	return cached.(*cachedVersion)
}

func (v *cachedVersion) load() []*Resource { return ptr.Deref(v.resources.Load(), nil) }

func (v *cachedVersion) forget(matches func(*Resource) bool) {
	others := slices.DeleteFunc(slices.Clone(v.load()), matches)
	v.resources.Store(&others)
}

func (v *cachedVersion) find(matches func(*Resource) bool) *Resource {
	resources := v.load()
	if i := slices.IndexFunc(resources, matches); i >= 0 {
		return resources[i]
	}
	return nil
}
