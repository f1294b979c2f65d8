package suite

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/reactions"
)

// React patches or deletes objects each time that a condition turns true of them, until t ends, as a scenario's react step does.
// The test fails at its end if the reactor never acted, if a write failed, or if it fell behind.
//
// It touches the objects in the namespaces that [Cluster.Namespace] has made. On a cluster that the suite made,
// it also touches those in the spec's own namespace, and those of a kind that has no namespace.
// A share is the same objects in each run.
func (c *Cluster) React(ctx context.Context, t T, spec reactions.Spec) *reactions.Reactor {
	t.Helper()
	env, err := framework.NewEnv(c.Config(), framework.EnvOptions{Cluster: c.Provider()})
	if err != nil {
		fatalf(t, "%s: %v", spec, err)
		return nil
	}
	t.Cleanup(env.Close)
	madeBySuite := !c.borrowed && c.Provider().Info().Provider != clusters.Existing
	mayTouch := func(_ context.Context, object *metav1.ObjectMeta) (bool, error) {
		_, inOwnNamespace := c.namespaces.Load(object.Namespace)
		return inOwnNamespace || madeBySuite && (object.Namespace == "" || object.Namespace == spec.Namespace), nil
	}
	reactor, err := reactions.Start(ctx, env, spec, reactions.Options{
		MayTouch: mayTouch,
		Trouble:  func(err error) { logTo(t)(spec.String() + ": " + err.Error()) },
	})
	if err != nil {
		fatalf(t, "%s: %v", spec, err)
		return nil
	}
	c.reactors.Store(reactor, spec.String())
	cleanUp(ctx, t, spec.String(), func(ctx context.Context) error {
		c.reactors.Delete(reactor)
		return reactor.Stop(ctx).Shortfall(reactions.Allowance{})
	})
	return reactor
}

// reactionsDue names the reactors that have a reaction to make, and says when any last ended one.
func (c *Cluster) reactionsDue() (names []string, last time.Time) {
	for reactor, name := range c.reactors.Range {
		count, ended := reactor.(*reactions.Reactor).Due()
		if count > 0 {
			names = append(names, name.(string))
		}
		if ended.After(last) {
			last = ended
		}
	}
	slices.Sort(names)
	return names, last
}
