package suite

import (
	"context"

	"github.com/plimsoll/plimsoll/framework/processes"
)

// Settle waits until the named process is quiet, as a scenario's settle step does. It fails the test if the process keeps writing.
// On a cluster that the suite did not make, or shares with parallel specs, it takes the options as Shared.
func (c *Cluster) Settle(ctx context.Context, t T, process string, options processes.SettleOptions) {
	t.Helper()
	options.Shared = options.Shared || c.borrowed || !c.Provider().Disposable()
	callers := options.Pending
	options.Pending = func() string {
		due, _ := c.reactionsDue()
		switch {
		case len(due) > 0:
			return due[0] + " is still to act"
		case callers != nil:
			return callers()
		}
		return ""
	}
	p, err := c.processes().Process(process)
	if err == nil {
		err = p.Settle(ctx, options)
	}
	if err != nil {
		logTail(t, err)
		fatalf(t, "%v", err)
	}
}
