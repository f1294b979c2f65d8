package objects

import (
	"context"
	"time"
)

// AwaitKind goes once its callers use [Kinds.Await].
func (c *Client) AwaitKind(ctx context.Context, apiVersion, kind string, limit time.Duration) (*Resource, error) {
	return c.Kinds().Await(ctx, apiVersion, kind, limit)
}
