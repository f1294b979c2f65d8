package steps

import (
	"context"
	"time"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// Sleep is the `sleep` step.
type Sleep time.Duration

// Check implements [Kind].
func (s Sleep) Check(*Check) (string, Action) { return "sleep " + time.Duration(s).String(), s }

// Do implements [Action].
func (s Sleep) Do(ctx context.Context, _ *Run) error { return objects.Sleep(ctx, time.Duration(s)) }

func (Sleep) offline() {}
