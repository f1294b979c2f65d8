package fold

import (
	"context"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

// ErrNoSubresource is the error of a [Get] of a subresource that the kind does not have.
var ErrNoSubresource = hub.ErrNoSubresource

// Get reads one object of any kind as JSON, or a subresource of it.
// Call it only in the read function of an [Ask] or a [Poll].
func Get[T any](ctx context.Context, env *framework.Env, object Ref, subresource string) (value T, err error) {
	key := hub.Key{APIVersion: object.APIVersion, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
	err = access.Hub(env).Get(ctx, key, subresource, &value)
	return value, err
}
