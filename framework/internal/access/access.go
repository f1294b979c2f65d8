// Package access gives the framework's own packages the parts of its public types that users do not see.
package access

import (
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/binding"
	"github.com/plimsoll/plimsoll/framework/internal/hidden"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/framework/internal/scope"
)

// Scope returns the lifetime of an environment.
func Scope(env *framework.Env) *scope.Scope { return hidden.Get(env) }

// Hub returns the hub of an environment's cluster.
func Hub(env *framework.Env) *hub.Hub { return Scope(env).Hub() }

// OfflineEnv returns an environment whose watches come from h, and that has no server to send requests to.
func OfflineEnv(h *hub.Hub, options framework.EnvOptions) *framework.Env {
	hidden.Set(&options, h)
	// Port 0 refuses every connection. With a hub at hand, NewEnv cannot fail.
	env, _ := framework.NewEnv(&rest.Config{Host: "http://127.0.0.1:0"}, options)
	return env
}

// Key names the watch that a view and a query ask for.
func Key[T any](view framework.View[T], query framework.Query) hub.Key {
	return hub.Key{
		View:          hidden.Get(&view),
		APIVersion:    query.APIVersion,
		Kind:          query.Kind,
		Namespace:     query.Namespace,
		Name:          query.Name,
		LabelSelector: query.LabelSelector,
		FieldSelector: query.FieldSelector,
	}
}

// Binding returns the code behind a method, or nil if the method was not defined.
func Binding(method framework.Method) *binding.Method { return hidden.Get(&method) }

// Bound returns the parts of params.
func Bound(params framework.Params) binding.Params { return hidden.Get(&params) }
