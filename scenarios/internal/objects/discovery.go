package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ErrNotServed marks a kind that the cluster does not have.
var ErrNotServed = errors.New("the cluster does not serve")

// Resource is a kind as the cluster serves it.
type Resource struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Plural     string `json:"plural"`
	Namespaced bool   `json:"namespaced,omitempty"`

	removable, statusApart bool
}

// The resources that every cluster has, and that need no discovery.
var (
	Namespaces      = &Resource{APIVersion: "v1", Kind: "Namespace", Plural: "namespaces"}
	Nodes           = &Resource{APIVersion: "v1", Kind: "Node", Plural: "nodes"}
	ServiceAccounts = &Resource{APIVersion: "v1", Kind: "ServiceAccount", Plural: "serviceaccounts", Namespaced: true}
)

// Group is the API group, which is empty for the core one.
func (r *Resource) Group() string {
	group, _, _ := strings.Cut(r.APIVersion, "/")
	if group == r.APIVersion {
		return ""
	}
	return group
}

// IsNamespace reports whether the objects are Namespaces.
func (r *Resource) IsNamespace() bool { return r.APIVersion == "v1" && r.Kind == "Namespace" }

// IsDefinition reports whether the objects are CustomResourceDefinitions.
func (r *Resource) IsDefinition() bool { return r.Group() == "apiextensions.k8s.io" }

// IsFoundation reports whether other objects need these, and are deleted with them.
func (r *Resource) IsFoundation() bool { return r.IsNamespace() || r.IsDefinition() }

// StatusApart reports whether the server drops a change to the status, unless it is sent to that subresource.
func (r *Resource) StatusApart() bool { return r.statusApart }

// Describe names an object for people.
func (r *Resource) Describe(namespace, name string) string {
	if r.Namespaced && namespace != "" {
		return r.Kind + " " + namespace + "/" + name
	}
	return r.Kind + " " + name
}

func (r *Resource) secret() bool { return r.APIVersion == "v1" && r.Kind == "Secret" }

// path is that of an object, or with no name that of the collection.
func (r *Resource) path(namespace, name string) string {
	path := groupPath(r.APIVersion)
	if r.Namespaced && namespace != "" {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	if name == "" {
		return path + "/" + r.Plural
	}
	return path + "/" + r.Plural + "/" + url.PathEscape(name)
}

func groupPath(apiVersion string) string {
	if group, version, grouped := strings.Cut(apiVersion, "/"); grouped {
		return "/apis/" + url.PathEscape(group) + "/" + url.PathEscape(version)
	}
	return "/api/" + url.PathEscape(apiVersion)
}

// Find returns the resource of a kind. With no apiVersion it looks through every group.
func (c *Client) Find(ctx context.Context, apiVersion, kind string) (*Resource, error) {
	if apiVersion == "" {
		return c.findAnywhere(ctx, kind)
	}
	if r := c.known(apiVersion, kind); r != nil {
		return r, nil
	}
	c.discovering.Lock()
	defer c.discovering.Unlock()
	if c.known(apiVersion, kind) == nil {
		if _, err := c.discover(ctx, apiVersion); err != nil {
			return nil, err
		}
	}
	if r := c.known(apiVersion, kind); r != nil {
		return r, nil
	}
	return nil, fmt.Errorf("%w kind %s in %s", ErrNotServed, kind, apiVersion)
}

// AwaitKind is Find for a kind that was only just defined. Discovery has no watch, so it asks again.
func (c *Client) AwaitKind(ctx context.Context, apiVersion, kind string, limit time.Duration) (*Resource, error) {
	deadline := time.Now().Add(limit)
	for pause := 5 * time.Millisecond; ; pause = min(pause*3/2, maxBackoff) {
		r, err := c.Find(ctx, apiVersion, kind)
		if !errors.Is(err, ErrNotServed) || time.Now().After(deadline) {
			return r, err
		}
		if err := Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func (c *Client) known(apiVersion, kind string) *Resource {
	cached, _ := c.served.Load(apiVersion)
	resources, _ := cached.([]*Resource)
	if i := slices.IndexFunc(resources, func(r *Resource) bool { return strings.EqualFold(r.Kind, kind) }); i >= 0 {
		return resources[i]
	}
	return nil
}

func (c *Client) discover(ctx context.Context, apiVersion string) ([]*Resource, error) {
	var list metav1.APIResourceList
	if err := c.getJSON(ctx, groupPath(apiVersion), &list); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("discover %s: %w", apiVersion, err)
	}
	var resources []*Resource
	for _, r := range list.APIResources {
		if !strings.Contains(r.Name, "/") {
			resources = append(resources, &Resource{
				APIVersion: apiVersion, Kind: r.Kind, Plural: r.Name, Namespaced: r.Namespaced,
				removable:   slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete"),
				statusApart: slices.ContainsFunc(list.APIResources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/status" }),
			})
		}
	}
	c.served.Store(apiVersion, resources)
	return resources, nil
}

func (c *Client) findAnywhere(ctx context.Context, kind string) (*Resource, error) {
	all, unread := c.everything(ctx)
	found := slices.DeleteFunc(all, func(r *Resource) bool { return !strings.EqualFold(r.Kind, kind) })
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("both %s and %s have a kind %s: give apiVersion", found[0].APIVersion, found[1].APIVersion, kind)
	case unread != nil:
		return nil, unread
	}
	return nil, fmt.Errorf("%w kind %s", ErrNotServed, kind)
}

// Removable returns every resource that can be listed and deleted. With an error, it returns those that it could read.
func (c *Client) Removable(ctx context.Context) ([]*Resource, error) {
	all, err := c.everything(ctx)
	return slices.DeleteFunc(all, func(r *Resource) bool { return !r.removable }), err
}

// everything returns each kind once, in the most preferred version that has it.
func (c *Client) everything(ctx context.Context) ([]*Resource, error) {
	var groups metav1.APIGroupList
	if err := c.getJSON(ctx, "/apis", &groups); err != nil {
		return nil, fmt.Errorf("discover API groups: %w", err)
	}
	versions := []string{"v1"}
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			versions = append(versions, version.GroupVersion)
		}
	}
	// One broken aggregated API must not hold up the rest.
	hasty := c.Within(time.Second)
	var all []*Resource
	var problems []error
	seen := map[string]bool{}
	for _, version := range versions {
		resources, err := hasty.discover(ctx, version)
		problems = append(problems, err)
		for _, r := range resources {
			if key := r.Plural + "." + r.Group(); !seen[key] {
				seen[key] = true
				all = append(all, r)
			}
		}
	}
	return all, errors.Join(problems...)
}

func (c *Client) getJSON(ctx context.Context, path string, into any) error {
	body, err := c.do(ctx, request{method: http.MethodGet, path: path, accept: asJSON})
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}
