package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Match picks requests of a process. A request must agree with every key that is given.
type Match struct {
	Verb      string `json:"verb,omitempty"      doc:"get, list, watch, create, update, patch, delete or deletecollection. A server-side apply is a patch."`
	Resource  string `json:"resource,omitempty"  doc:"As in an RBAC rule, such as pods or widgets/status. It may have its group, as in widgets.example.com/status."`
	Namespace string `json:"namespace,omitempty" doc:"The object's namespace."`
	Name      string `json:"name,omitempty"      doc:"The object's name, or the generateName of an object that is being created."`
	Nth       *int   `json:"nth,omitempty"       doc:"Only this one of those requests, counted from 1 and from the fault's step. Default: with after the first, and with match all."`
}

func writeVerbs() []string {
	return []string{"create", "update", "patch", "delete", "deletecollection"}
}

func (m Match) isWrite() bool { return slices.Contains(writeVerbs(), m.Verb) }

func (m Match) isRead() bool { return m.Verb != "" && !m.isWrite() }

func (m Match) parts() (plural, group, subresource string) {
	qualified, subresource, _ := strings.Cut(m.Resource, "/")
	plural, group, _ = strings.Cut(qualified, ".")
	return plural, group, subresource
}

func (m Match) picks(r processes.Request) bool {
	isNamed := m.Name == "" || m.Name == cmp.Or(r.Name, r.GenerateName)
	isPlaced := m.Namespace == "" || m.Namespace == r.Namespace
	isVerb := m.Verb == "" || m.Verb == r.Verb
	return isNamed && isPlaced && isVerb && !r.DryRun && m.picksResource(r)
}

// picksResource takes Leases, Events and reviews only if they are asked for. They would make the nth request a matter of chance.
func (m Match) picksResource(r processes.Request) bool {
	switch {
	case m.Resource == "" && m.isWrite():
		return r.DoesWork()
	case m.Resource == "":
		return !r.IsHousekeeping()
	}
	plural, group, subresource := m.parts()
	_, requested, _ := strings.Cut(r.Resource, "/")
	return plural == r.Base() && subresource == requested && (group == "" || group == r.Group)
}

var resourceSyntax = regexp.MustCompile(`^[a-z][a-z0-9-]*(\.[a-z0-9-]+)*(/[a-z][a-z0-9-]*)?$`)

func (m Match) validate() error {
	verbs := append([]string{"get", "list", "watch"}, writeVerbs()...)
	isCollection := slices.Contains([]string{"list", "watch", "deletecollection"}, m.Verb)
	_, _, subresource := m.parts()
	switch {
	case m == Match{}:
		return errors.New("give a verb, resource, namespace, name or nth")
	case m.Verb == "apply":
		return errors.New(`verb is "apply", but a server-side apply has the verb patch`)
	case m.Verb != "" && !slices.Contains(verbs, m.Verb):
		return fmt.Errorf("there is no verb %q%s", m.Verb, userfile.Hint(m.Verb, verbs))
	case m.Resource != "" && !resourceSyntax.MatchString(m.Resource):
		return fmt.Errorf("resource is %q, but must be a plural in lower case, such as configmaps or widgets/status", m.Resource)
	case m.Nth != nil && *m.Nth < 1:
		return fmt.Errorf("nth is %d, but counts from 1", *m.Nth)
	case isCollection && (m.Name != "" || subresource != ""):
		return fmt.Errorf("a %s has no name and no subresource", m.Verb)
	}
	return nearMiss("subresource", subresource, []string{
		"status", "scale", "eviction", "binding", "finalize", "resize", "ephemeralcontainers", "approval",
		"log", "exec", "attach", "portforward", "proxy", "token",
	})
}

func nearMiss(what, word string, known []string) error {
	i := slices.IndexFunc(known, func(other string) bool { return userfile.Near(word, other) })
	if word == "" || i < 0 || slices.Contains(known, word) {
		return nil
	}
	return fmt.Errorf("there is no %s %q%s", what, word, userfile.Hint(word, known))
}

// CheckResource returns an error if the resource is neither built in nor one of the custom plurals, but is spelt nearly as one is.
// A resource that is given with its group is taken as it is.
func (m Match) CheckResource(custom []string) error {
	plural, group, _ := m.parts()
	if group != "" {
		return nil
	}
	known := append(builtInResources(), custom...)
	if err := nearMiss("resource", plural, known); err != nil {
		return fmt.Errorf("%w (if it is a custom resource, add its group)", err)
	}
	return nil
}

func builtInResources() []string {
	plurals := []string{"customresourcedefinitions", "apiservices"}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if scheme.Scheme.Recognizes(kind.GroupVersion().WithKind(kind.Kind + "List")) {
			plural, _ := meta.UnsafeGuessKindToResource(kind)
			plurals = append(plurals, plural.Resource)
		}
	}
	slices.Sort(plurals)
	return slices.Compact(plurals)
}

// String is such as "update widgets/status #2".
func (m Match) String() string {
	words := []string{m.Verb, m.Resource, m.Name}
	if m.Namespace != "" {
		words = append(words, "in "+m.Namespace)
	}
	if m.Nth != nil {
		words = append(words, fmt.Sprint("#", *m.Nth))
	}
	return joinWords(words)
}

func joinWords(words []string) string {
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return w == "" }), " ")
}

// Requests returns the requests that the fault is for, or nil if it is not for particular ones.
// If their Nth is set, the fault waits for that request.
func (s Spec) Requests() *Match {
	switch {
	case s.AfterWrites > 0:
		return &Match{Nth: &s.AfterWrites}
	case s.After != nil:
		return s.After.fromFirst()
	case s.Match != nil && s.Match.isWrite() && s.WatchDelay != 0:
		return s.Match.fromFirst()
	}
	return s.Match
}

func (m Match) fromFirst() *Match {
	m.Nth = cmp.Or(m.Nth, ptr.To(1))
	return &m
}

// Waits reports whether the fault comes only with a later request of its process.
func (s Spec) Waits() bool { return s.Requests() != nil && s.Requests().Nth != nil }

// checkServed refuses a resource that the cluster does not have, if it has one that is spelt nearly the same.
// Any other may yet be defined.
func (a *action) checkServed(ctx context.Context) error {
	match := a.Spec.Requests()
	if match == nil || match.Resource == "" {
		return nil
	}
	served, _ := a.api.Discovery().All(ctx) // without them, the fault merely misses
	var plurals []string
	for _, resource := range served {
		plurals = append(plurals, resource.Plural)
	}
	return match.CheckResource(plurals)
}
