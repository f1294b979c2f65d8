package source

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	// namespaceLookupTime bounds the request that asks whether a namespace exists.
	namespaceLookupTime = 5 * time.Second
	// namespaceLookupPeriod is short enough to miss no namespace, as Kubernetes waits 5 s before it removes a deleted one.
	namespaceLookupPeriod = 2 * time.Second
)

// selection is what a watch names, and whether that has turned out to be real.
// A misspelt namespace or selector gives a healthy watch on nothing, whose figures are all zero.
type selection struct {
	cluster *framework.Env
	key     hub.Key
	// matched is set by the first object. It is also read off the loop.
	matched atomic.Bool
	// keepAsking starts [selection.awaitNamespace].
	keepAsking sync.Once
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

// findNamespace reports whether the selection's namespace is known to have existed, and asks the cluster if need be.
// If the namespace is missing, it goes on asking for as long as env lives, as the namespace may come and go before the gather.
func (s *selection) findNamespace(ctx context.Context, env *framework.Env) (found bool) {
	if !s.lacksNamespace() || s.askForNamespace(ctx) {
		return true
	}
	s.keepAsking.Do(func() { env.Go(s.awaitNamespace) })
	return false
}

func (s *selection) awaitNamespace(ctx context.Context) {
	err := wait.PollUntilContextCancel(ctx, namespaceLookupPeriod, false, func(ctx context.Context) (bool, error) {
		return !s.lacksNamespace() || s.askForNamespace(ctx), nil
	})
	if err == nil {
		access.Scope(s.cluster).Facts().AddNamespace(s.key.Namespace)
	}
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
