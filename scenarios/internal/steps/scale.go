package steps

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// Scale is the `scale` step.
type Scale struct {
	Target
	Replicas *int `json:"replicas" doc:"The new count."`
}

// Check implements [Kind].
func (s *Scale) Check(c *Check) (string, Action) {
	if s.Replicas == nil || *s.Replicas < 0 || *s.Replicas > MaxObjects {
		c.Failf(c.At, "scale needs replicas, from 0 to the limit of %d", MaxObjects)
		return "", nil
	}
	podCountOf(c, c.Cluster.Name).forget()
	return fmt.Sprintf("scale %s to %d", s.check(c), *s.Replicas), s
}

// Do implements [Action].
func (s *Scale) Do(ctx context.Context, r *Run) error {
	chosen, err := choose(ctx, r.Client, s.Target)
	if err != nil {
		return err
	}
	if name := chosen.terminating(); name != "" {
		return fmt.Errorf("%s is being deleted, and will not be scaled", name)
	}
	body := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, *s.Replicas)
	err = chosen.change(ctx, r.Client, objects.Patch{Type: types.MergePatchType, Subresource: "scale", Body: body})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%w: does %s have a scale subresource?", err, s.Kind)
	}
	return err
}
