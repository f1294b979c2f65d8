package objects

import (
	"context"
	"time"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// Resource is a kind as the cluster serves it, with what a run needs to know of such objects.
type Resource kube.Resource

// The resources that every cluster has, and that need no discovery.
var (
	Namespaces      = &Resource{APIVersion: "v1", Kind: "Namespace", Plural: "namespaces"}
	Nodes           = &Resource{APIVersion: "v1", Kind: "Node", Plural: "nodes"}
	ServiceAccounts = &Resource{APIVersion: "v1", Kind: "ServiceAccount", Plural: "serviceaccounts", Namespaced: true}
)

func (r *Resource) served() *kube.Resource { return (*kube.Resource)(r) }

// Group is the API group, which is empty for the core group.
func (r *Resource) Group() string { return r.served().Group() }

// IsNamespace reports whether the objects are Namespaces.
func (r *Resource) IsNamespace() bool { return r.APIVersion == "v1" && r.Kind == "Namespace" }

// IsDefinition reports whether the objects are CustomResourceDefinitions.
func (r *Resource) IsDefinition() bool { return r.Group() == "apiextensions.k8s.io" }

// IsFoundation reports whether other objects need these, and are deleted with them.
func (r *Resource) IsFoundation() bool { return r.IsNamespace() || r.IsDefinition() }

// StatusApart reports whether the server drops a change to the status, unless it is sent to that subresource.
func (r *Resource) StatusApart() bool { return r.served().HasSubresource("status") }

// Describe names an object for people.
func (r *Resource) Describe(namespace, name string) string {
	if r.Namespaced && namespace != "" {
		return r.Kind + " " + namespace + "/" + name
	}
	return r.Kind + " " + name
}

func (r *Resource) secret() bool { return r.APIVersion == "v1" && r.Kind == "Secret" }

// newRequest is for one object, or with no name for the collection.
func (r *Resource) newRequest(method, namespace, name string) kube.Request {
	return kube.Request{
		Method:     method,
		Path:       r.served().Path(namespace, name),
		Collection: r.served().Path(namespace, ""),
		Secret:     r.secret(),
	}
}

// Kinds finds the resources that a cluster serves. The error for a kind that it does not serve is [kube.ErrNotServed].
type Kinds struct {
	discovery kube.Discovery
}

// Kinds returns the client's discovery.
func (c *Client) Kinds() Kinds { return Kinds{c.api.Discovery()} }

// Find returns the resource of a kind. With no apiVersion it looks through every group.
func (k Kinds) Find(ctx context.Context, apiVersion, kind string) (*Resource, error) {
	found, err := k.discovery.Find(ctx, apiVersion, kind)
	return (*Resource)(found), err
}

// Await is Find for a kind that was only just defined. It asks again until limit has passed.
func (k Kinds) Await(ctx context.Context, apiVersion, kind string, limit time.Duration) (*Resource, error) {
	found, err := k.discovery.Await(ctx, apiVersion, kind, limit)
	return (*Resource)(found), err
}

// Removable returns every resource that can be listed and deleted. With an error, it returns those that it could read.
func (k Kinds) Removable(ctx context.Context) ([]*Resource, error) {
	all, err := k.discovery.All(ctx)
	var removable []*Resource
	for _, r := range all {
		if r.Allows("list") && r.Allows("delete") {
			removable = append(removable, (*Resource)(r))
		}
	}
	return removable, err
}
