package apiproxy

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Call is a kind of request, with how it was answered.
type Call struct {
	// Verb is as in an RBAC rule: get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is as in an RBAC rule, such as pods or widgets/status. Paths that name none are discovery or other.
	Resource string
	// Code is the HTTP status. It is 0 when the caller left before the answer.
	Code int
}

// Writes reports whether the call asks for a change.
func (c Call) Writes() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, c.Verb)
}

const otherResource = "other"

// request is what the proxy knows of one on its way through.
type request struct {
	Call
	group  string
	dryRun bool
	caller *caller
}

// classify reads a request as the API server does.
func classify(r *http.Request) request {
	verbs := map[string]string{http.MethodPost: "create", http.MethodPut: "update", http.MethodPatch: "patch", http.MethodDelete: "delete"}
	req := request{Call: Call{Verb: "get", Resource: "discovery"}}
	if verb, ok := verbs[r.Method]; ok {
		req.Verb = verb
	}
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		req.group, parts = parts[1], parts[3:]
	case slices.Contains([]string{"api", "apis", "openapi", "version"}, parts[0]):
		return req
	default:
		req.Resource = otherResource
		return req
	}

	req.dryRun = r.URL.Query().Has("dryRun")
	req.readResourcePath(parts, asksToWatch(r.URL.Query()))
	return req
}

func asksToWatch(query url.Values) bool {
	return query.Has("watch") && query.Get("watch") != "0" && !strings.EqualFold(query.Get("watch"), "false")
}

// readResourcePath takes the parts of a path after its group and version.
func (r *request) readResourcePath(parts []string, watches bool) {
	if parts[0] == "watch" && len(parts) > 1 {
		r.Verb, parts = "watch", parts[1:]
	}
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		parts = parts[2:]
	}
	r.Resource = parts[0]
	switch {
	case len(parts) > 2:
		r.Resource += "/" + parts[2]
	case len(parts) == 2:
	case r.Verb == "delete":
		r.Verb = "deletecollection"
	case r.Verb == "get" && watches:
		r.Verb = "watch"
	case r.Verb == "get":
		r.Verb = "list"
	}
}

// doesWork reports whether a write is part of what the process is for. Leases, Events and
// access reviews come on timers of their own, and would make the Nth write a matter of chance.
func (r *request) doesWork() bool {
	housekeeping := []string{"coordination.k8s.io", "events.k8s.io", "authentication.k8s.io", "authorization.k8s.io"}
	return r.Writes() && !r.dryRun && !slices.Contains(housekeeping, r.group) && (r.group != "" || r.Resource != "events")
}
