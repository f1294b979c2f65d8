package source

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/reports"
)

// namespaceLookupTime bounds the request that asks whether a namespace exists.
const namespaceLookupTime = 5 * time.Second

// selection is what a watch names, and whether that has turned out to be real.
// A misspelt namespace or selector gives a healthy watch on nothing, whose figures are all zero.
type selection struct {
	cluster *framework.Env
	key     hub.Key
	// matched is set by the first object. It is also read off the loop.
	matched atomic.Bool
	// These belong to the loop, and stay set once they are.
	wasServed, namespaceExisted bool
}

func (s *selection) noteObject() {
	if !s.matched.Load() {
		s.matched.Store(true)
		s.noteNamespace()
	}
}

func (s *selection) noteNamespace() {
	s.namespaceExisted = true
	access.Scope(s.cluster).Facts().AddNamespace(s.key.Namespace)
}

// lacksNamespace reports whether the selection names a namespace that is not known to have existed.
func (s *selection) lacksNamespace() bool {
	if s.key.Namespace == "" || s.matched.Load() {
		return false
	}
	return !access.Scope(s.cluster).Facts().HadNamespace(s.key.Namespace)
}

// askForNamespace reports whether the cluster has the selection's namespace now. A user whose rights are limited
// to that namespace may not read the Namespace itself, but would have no rights in one that does not exist.
func (s *selection) askForNamespace(ctx context.Context) (exists bool) {
	ctx, cancel := context.WithTimeout(ctx, namespaceLookupTime)
	defer cancel()
	key := hub.Key{APIVersion: "v1", Kind: "Namespace", Name: s.key.Namespace}
	err := access.Hub(s.cluster).Get(ctx, key, "", &struct{}{})
	return err == nil || kube.StatusCode(err) == http.StatusForbidden
}

// caveat returns what the selection's figures cannot prove, or nil.
func (s *selection) caveat(kind string) *reports.Caveat {
	switch {
	case s.matched.Load():
		return nil
	case !s.wasServed:
		return &reports.Caveat{Meets: reports.MeetsNothing, Reason: "the cluster never served the kind " + kind}
	case s.key.Namespace != "" && !s.namespaceExisted:
		return &reports.Caveat{Meets: reports.MeetsNothing, Reason: fmt.Sprintf("no namespace %s was found", s.key.Namespace)}
	case s.key.LabelSelector != "":
		return &reports.Caveat{Meets: reports.MeetsNone, Reason: fmt.Sprintf("no %s ever matched %s", kind, s.key.LabelSelector)}
	case s.key.Name != "":
		return &reports.Caveat{Meets: reports.MeetsNone, Reason: fmt.Sprintf("no %s was ever named %s", kind, s.key.Name)}
	default:
		return nil
	}
}

// UnknownNamespace returns the namespace of a watch if it is not known to have existed, or else "". It may be called anywhere.
func (s *Source) UnknownNamespace() string {
	if s.watch == nil || !s.watch.selection.lacksNamespace() {
		return ""
	}
	return s.watch.selection.key.Namespace
}

// Caveat returns what figures that rest on these sources cannot prove, or nil.
// It goes by the first watch, which is what a fold is about.
func (c Coverage) Caveat() *reports.Caveat {
	for _, source := range c.Sources {
		if source.watch != nil {
			return source.watch.selection.caveat(source.watch.sub.Kind())
		}
	}
	return nil
}
