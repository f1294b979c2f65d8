package apiproxy

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Request is one request of a process. The fields from UID on are known only once it has been answered.
type Request struct {
	// At is when the request went on to the server, or was refused by a fault.
	At      time.Time
	Process string `json:",omitempty"`
	Replica int    `json:",omitempty"`

	Verb    string
	Group   string `json:",omitempty"`
	Version string `json:",omitempty"`
	// Resource is as in an RBAC rule, such as pods or widgets/status.
	Resource string
	// Kind is empty if neither the request nor its answer has the object.
	Kind      string `json:",omitempty"`
	Namespace string `json:",omitempty"`
	// Name is empty for a create with a GenerateName, until the server has given one.
	Name         string `json:",omitempty"`
	GenerateName string `json:",omitempty"`
	// Owner is the object's controller, or else its first owner.
	Owner  Owner `json:",omitzero"`
	DryRun bool  `json:",omitempty"`
	// Conditional marks a write that names a resource version, and so can meet a conflict.
	Conditional bool `json:",omitempty"`
	// LeaderLock marks a write to a ConfigMap or an Endpoints that does the job of a Lease.
	LeaderLock bool `json:",omitempty"`
	// Watched marks a write to a resource and a namespace on which the replica had a watch open.
	Watched bool `json:",omitempty"`

	UID             types.UID `json:",omitempty"`
	ResourceVersion string    `json:",omitempty"`
	// Code is the HTTP status of the answer, or 0 if the process left before it. Reason and Message are those of a refusal.
	Code    int
	Reason  string `json:",omitempty"`
	Message string `json:",omitempty"`
	// Taken marks a write that the server accepted, even if its reply was lost.
	Taken bool `json:",omitempty"`
	// Changed marks a write that changed something. A patch may be marked wrongly,
	// if it is the first to follow somebody else's change, and no watch of the process has shown that change yet.
	Changed bool `json:",omitempty"`
	// Fault is the name of the fault that hit the request.
	Fault string `json:",omitempty"`

	// sent is the body of a write. It is not exported, so that no recording has it.
	sent *body
}

// Owner is an owner reference.
type Owner struct {
	Kind, Name string
	UID        types.UID
}

// Base is the resource without its subresource.
func (r Request) Base() string {
	base, _, _ := strings.Cut(r.Resource, "/")
	return base
}

func (r Request) subresource() string {
	_, subresource, _ := strings.Cut(r.Resource, "/")
	return subresource
}

func (r Request) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Base()}
}

func (r Request) call() Call {
	return Call{Verb: r.Verb, Resource: r.Resource, Code: r.Code, DryRun: r.DryRun}
}

// Writes reports whether the request asks the server to store something.
// Dry runs, reviews, tokens, connections to pods and paths that name no resource do not.
func (r Request) Writes() bool {
	isReview := r.Group == "authentication.k8s.io" || r.Group == "authorization.k8s.io"
	storesNothing := slices.Contains([]string{"token", "exec", "attach", "portforward", "proxy"}, r.subresource())
	namesNoResource := r.Resource == otherResource || r.Resource == discoveryResource
	return r.call().Writes() && !isReview && !storesNothing && !namesNoResource
}

// DoesWork reports whether the request is a write, and part of what the process is for.
// Leases and Events come on timers of their own, and would make the Nth write a matter of chance.
func (r Request) DoesWork() bool { return r.Writes() && !r.IsHousekeeping() }

// IsHousekeeping reports whether the request is about Leases, other locks of leaders, or Events.
func (r Request) IsHousekeeping() bool {
	return r.LeaderLock || r.Group == "coordination.k8s.io" || r.Group == "events.k8s.io" || r.Group == "" && r.Resource == "events"
}

// String is the verb, the resource and the object, such as "create services shop/web". A name yet to be generated ends in *.
func (r Request) String() string {
	name := r.Name
	if name == "" && r.GenerateName != "" {
		name = r.GenerateName + "*"
	}
	switch {
	case r.Namespace == "":
		return strings.TrimSpace(r.Verb + " " + r.Resource + " " + name)
	case name == "":
		return r.Verb + " " + r.Resource + " in " + r.Namespace
	}
	return r.Verb + " " + r.Resource + " " + r.Namespace + "/" + name
}

// Outcome says in a few words how the request ended, such as "409 Conflict".
func (r Request) Outcome() string {
	switch {
	case r.Code == 0:
		return "no answer"
	case r.Taken && r.IsRefused():
		return fmt.Sprintf("taken, but the process heard %d", r.Code)
	case r.IsRefused():
		return fmt.Sprintf("%d %s", r.Code, cmp.Or(r.Reason, http.StatusText(r.Code)))
	case r.Taken && !r.Changed:
		return fmt.Sprintf("%d, no change", r.Code)
	}
	return fmt.Sprint(r.Code)
}

// IsRefused reports whether the process heard an error.
func (r Request) IsRefused() bool { return r.Code >= http.StatusBadRequest }

// Target is the request with only what its repetitions have in common.
func (r Request) Target() Request {
	target := Request{Verb: r.Verb, Group: r.Group, Resource: r.Resource, Namespace: r.Namespace, Name: r.Name}
	if r.Verb == "create" && r.GenerateName != "" && r.subresource() == "" {
		target.Name, target.GenerateName = "", r.GenerateName
	}
	return target
}
