// Package poll waits for a part of a cluster to become ready.
package poll

import (
	"context"
	"fmt"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const firstPause = 10 * time.Millisecond

// Until calls ready, with pauses that grow up to longestPause, until it returns nil.
// If ctx ends first, the error has the context's cause and the last error of ready.
func Until(ctx context.Context, longestPause time.Duration, ready func(context.Context) error) error {
	var last error
	pauses := wait.Backoff{Duration: firstPause, Factor: 1.3, Steps: math.MaxInt, Cap: longestPause}
	err := pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		last = ready(ctx)
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("%w: %w", context.Cause(ctx), last)
	}
	return nil
}
