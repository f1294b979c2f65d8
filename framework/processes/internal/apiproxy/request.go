package apiproxy

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll/plimsoll/internal/kube"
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

const (
	otherVerb, otherResource = "other", "other"
	// largestOptions is the API server's own limit on a body.
	largestOptions = 3 << 20
)

// request is what the proxy knows of one on its way through.
type request struct {
	Call
	group string
	// streamsList marks a watch that asks for every object first. That is how informers list from client-go v0.35.
	streamsList bool
	caller      *caller
}

// classify reads a request as the API server does.
func classify(r *http.Request) request {
	var req request
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		req.group, parts = parts[1], parts[3:]
	case slices.Contains([]string{"api", "apis", "openapi", "version"}, parts[0]):
		return request{Call: Call{Verb: nonResourceVerb(r.Method), Resource: "discovery"}}
	default:
		return request{Call: Call{Verb: nonResourceVerb(r.Method), Resource: otherResource}}
	}

	query := r.URL.Query()
	req.Verb = resourceVerb(r.Method)
	req.readResourcePath(parts, isOn(query, "watch"))
	req.streamsList = req.Verb == "watch" && isOn(query, "sendInitialEvents")
	req.DryRun = req.Writes() && req.asksForDryRun(r, query)
	return req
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
		parts = parts[2:]
	}
	r.Resource = parts[0]
	if len(parts) > 2 && r.Verb != "proxy" {
		r.Resource += "/" + parts[2]
	}
	switch {
	case len(parts) > 1 && parts[1] != "": // it names one object
	case r.Verb == "delete":
		r.Verb = "deletecollection"
	case r.Verb == "get" && watches:
		r.Verb = "watch"
	case r.Verb == "get":
		r.Verb = "list"
	}
}

// asksForDryRun looks where the API server does. The options of a deletion are its body, and its query only if it has no body.
// An eviction may have them in both.
func (r *request) asksForDryRun(from *http.Request, query url.Values) bool {
	inQuery := query.Has("dryRun")
	switch {
	case r.Verb == "delete" || r.Verb == "deletecollection":
		var options metav1.DeleteOptions
		if peekBody(from, &options) {
			return len(options.DryRun) > 0
		}
	case r.Resource == "pods/eviction":
		var eviction policyv1.Eviction
		peekBody(from, &eviction)
		return inQuery || eviction.DeleteOptions != nil && len(eviction.DeleteOptions.DryRun) > 0
	}
	return inQuery
}

// peekBody decodes a request's body, and leaves the body to be sent on. It reports whether there is one.
func peekBody(r *http.Request, into runtime.Object) (hasBody bool) {
	body, _ := io.ReadAll(io.LimitReader(r.Body, largestOptions)) // whoever reads on gets the error again
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body), r.Body), r.Body}

	// The server refuses a body that cannot be decoded, and the request then counts as a write that failed.
	switch mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";"); mediaType {
	case runtime.ContentTypeYAML:
		_ = yaml.Unmarshal(body, into)
	case runtime.ContentTypeCBOR:
		_ = direct.Unmarshal(body, into)
	default:
		_ = kube.Decode(body, into)
	}
	return len(body) > 0
}

// doesWork reports whether a write is part of what the process is for. Leases, Events and
// access reviews come on timers of their own, and would make the Nth write a matter of chance.
func (r *request) doesWork() bool {
	housekeeping := []string{"coordination.k8s.io", "events.k8s.io", "authentication.k8s.io", "authorization.k8s.io"}
	return r.Writes() && !slices.Contains(housekeeping, r.group) && (r.group != "" || r.Resource != "events")
}
