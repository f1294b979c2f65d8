package apiproxy

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Call is a kind of request, with how it was answered.
type Call struct {
	// Verb is one of [Verbs], as in an RBAC rule and in the audit log.
	Verb string
	// Resource is as in an RBAC rule, such as pods or widgets/status. Paths that name none are discovery or other.
	Resource string
	// Code is the HTTP status. It is 0 when the caller left before the answer.
	Code int
	// DryRun marks a write that the server is to check, and not to store.
	DryRun bool `json:",omitempty"`
}

// Verbs returns the verbs that a call can have. A path that names no resource has its method for a verb.
func Verbs() []string {
	return []string{
		"get", "list", "watch", "create", "update", "patch", "delete", "deletecollection",
		"proxy", "post", "put", "head", "options", otherVerb,
	}
}

// Writes reports whether the call asks for a change.
func (c Call) Writes() bool {
	return !c.DryRun && slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, c.Verb)
}

const otherVerb, otherResource, discoveryResource = "other", "other", "discovery"

// request is what the proxy knows of one on its way through. Only the goroutine that serves it changes it, and only until it is answered.
type request struct {
	Request
	resource schema.GroupResource
	// streamsList marks a watch that asks for every object first. That is how informers list from client-go v0.35.
	streamsList bool
	caller      *caller
	isAnswered  bool

	// precondition is the resource version in the body of a write.
	precondition string
	// knownVersion is a version that the resource had reached before the write was sent.
	knownVersion uint64

	// faults apply to the request. counting are those that wait to hear whether it counts towards their Nth.
	faults, counting []*Disturbance
	refusedBy        *Disturbance
}

// classify reads a request as the API server does.
func (r *request) classify(from *http.Request) {
	parts := strings.Split(strings.Trim(from.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		r.Version, parts = parts[1], parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		r.Group, r.Version, parts = parts[1], parts[2], parts[3:]
	case slices.Contains([]string{"api", "apis", "openapi", "version"}, parts[0]):
		r.Verb, r.Resource = nonResourceVerb(from.Method), discoveryResource
		return
	default:
		r.Verb, r.Resource = nonResourceVerb(from.Method), otherResource
		return
	}

	query := from.URL.Query()
	r.Verb = resourceVerb(from.Method)
	r.readResourcePath(parts, isOn(query, "watch"))
	r.resource = r.groupResource()
	r.streamsList = r.Verb == "watch" && isOn(query, "sendInitialEvents")
	asksForChange, hasObject := r.call().Writes(), r.Writes()
	r.DryRun = asksForChange && query.Has("dryRun")
	if hasObject {
		r.readBody(peek(&from.Body, from.Header))
	}
}

func nonResourceVerb(method string) string {
	if slices.Contains([]string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"}, method) {
		return strings.ToLower(method)
	}
	return otherVerb
}

func resourceVerb(method string) string {
	verbs := map[string]string{"GET": "get", "HEAD": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
	return cmp.Or(verbs[method], otherVerb)
}

// isOn reads a boolean parameter, by the API server's own rule.
func isOn(query url.Values, name string) (on bool) {
	values := query[name]
	_ = runtime.Convert_Slice_string_To_bool(&values, &on, nil) // it never fails
	return on
}

// readResourcePath takes the parts of a path after its group and version.
func (r *request) readResourcePath(parts []string, watches bool) {
	if (parts[0] == "watch" || parts[0] == "proxy") && len(parts) > 1 {
		r.Verb, parts = parts[0], parts[1:]
	}
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	r.Resource = parts[0]
	if len(parts) > 2 && r.Verb != "proxy" {
		r.Resource += "/" + parts[2]
	}
	switch {
	case len(parts) > 1 && parts[1] != "":
		r.Name = parts[1]
	case r.Verb == "delete":
		r.Verb = "deletecollection"
	case r.Verb == "get" && watches:
		r.Verb = "watch"
	case r.Verb == "get":
		r.Verb = "list"
	}
}
