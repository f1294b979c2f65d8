package kube

import (
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Resource is a kind as the cluster serves it. Run records store it as JSON.
type Resource struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Plural     string `json:"plural"`
	Namespaced bool   `json:"namespaced,omitempty"`

	// Only discovery sets these. They hold names with spaces between them, so that a Resource can be compared.
	verbs, subresources string
}

// Allows reports whether discovery listed the verb for the resource.
func (r *Resource) Allows(verb string) bool { return slices.Contains(strings.Fields(r.verbs), verb) }

// HasSubresource reports whether discovery listed the subresource, such as "status".
func (r *Resource) HasSubresource(name string) bool {
	return slices.Contains(strings.Fields(r.subresources), name)
}

// Group is the API group, which is empty for the core group.
func (r *Resource) Group() string {
	if group, _, hasGroup := strings.Cut(r.APIVersion, "/"); hasGroup {
		return group
	}
	return ""
}

// Path is the path of an object, or with no name the path of the collection. An empty namespace means all.
func (r *Resource) Path(namespace, name string) string {
	path := "/api/" + url.PathEscape(r.APIVersion)
	if group, version, hasGroup := strings.Cut(r.APIVersion, "/"); hasGroup {
		path = "/apis/" + url.PathEscape(group) + "/" + url.PathEscape(version)
	}
	if r.Namespaced && namespace != "" {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	if name == "" {
		return path + "/" + r.Plural
	}
	return path + "/" + r.Plural + "/" + url.PathEscape(name)
}

// resourcesOf reads what discovery says of one apiVersion. The list has subresources too, such as "jobs/status".
func resourcesOf(apiVersion string, list []metav1.APIResource) []*Resource {
	subresources := map[string][]string{}
	for _, entry := range list {
		if plural, subresource, ok := strings.Cut(entry.Name, "/"); ok {
			subresources[plural] = append(subresources[plural], subresource)
		}
	}
	var resources []*Resource
	for _, entry := range list {
		if strings.Contains(entry.Name, "/") {
			continue
		}
		resources = append(resources, &Resource{
			APIVersion:   apiVersion,
			Kind:         entry.Kind,
			Plural:       entry.Name,
			Namespaced:   entry.Namespaced,
			verbs:        strings.Join(slices.Sorted(slices.Values(entry.Verbs)), " "),
			subresources: strings.Join(slices.Sorted(slices.Values(subresources[entry.Name])), " "),
		})
	}
	return resources
}
