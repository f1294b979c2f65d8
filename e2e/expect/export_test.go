package expect

import "github.com/plimsoll/plimsoll/framework"

// OnEnv is New for a fake cluster.
func OnEnv(t T, env *framework.Env, options ...Option) *Cluster {
	k := New(t, env.Config(), options...)
	k.env.Close()
	k.env = env
	return k
}
