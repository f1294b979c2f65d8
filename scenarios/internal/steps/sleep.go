package steps

import (
	"context"
	"time"

	"github.com/plimsoll/plimsoll/internal/times"
)

// Sleep is the `sleep` step.
type Sleep time.Duration

// Check implements [Kind].
func (s Sleep) Check(*Check) (string, Action) { return "sleep " + time.Duration(s).String(), s }

// Do implements [Action].
func (s Sleep) Do(ctx context.Context, _ *Run) error { return times.Wait(ctx, time.Duration(s)) }

func (Sleep) offline() {}
