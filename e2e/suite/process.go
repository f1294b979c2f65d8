package suite

import (
	"context"
	"errors"
	"strings"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/errs"
)

func (c *Cluster) processes() *processes.Set {
	c.setOnce.Do(func() { c.running = processes.NewSet(c.Provider(), processes.Options{}) })
	return c.running
}

// StartProcess runs a program, such as an operator, against the cluster until t ends, as a scenario's process step does.
// It returns once every replica is ready. Faults, and the measurements of [Cluster.Expect], then know it by its name.
//
// An exit that no fault caused fails the test when it ends, unless the spec restarts the replica.
// So does a Webhook whose Service no webhook has named.
// Under `ginkgo -p` a process is known only to the specs that run where it was started.
func (c *Cluster) StartProcess(ctx context.Context, t T, spec processes.Spec) *processes.Process {
	t.Helper()
	p, err := c.processes().Start(ctx, spec)
	if err != nil {
		logTail(t, err)
		fatalf(t, "start the process: %v", err)
		return nil
	}
	cleanUp(ctx, t, "process "+spec.Name, func(ctx context.Context) error {
		stopErr := p.Stop(ctx)
		failure := p.Err() // final only after Stop
		logTail(t, failure)
		return errors.Join(failure, p.CheckWebhooks(), stopErr)
	})
	logExposures(t, p)
	return p
}

// UpgradeProcess replaces the replicas of a process with another build, one at a time, as a scenario's upgrade step does.
// It fails the test if the new build exits or does not turn ready, or if a webhook call fails meanwhile.
func (c *Cluster) UpgradeProcess(ctx context.Context, t T, upgrade processes.Upgrade) {
	t.Helper()
	p, err := c.processes().Process(upgrade.Process)
	if err == nil {
		err = c.processes().Upgrade(ctx, upgrade)
	}
	if err != nil {
		logTail(t, err)
		fatalf(t, "upgrade the process: %v", err)
		return
	}
	logExposures(t, p)
}

func logExposures(t T, p *processes.Process) {
	for _, exposure := range p.Exposures() {
		t.Logf("warning: %s", exposure)
	}
}

func logTail(t T, err error) {
	if failure, ok := errs.As[*processes.Failure](err); ok && len(failure.Tail) > 0 {
		t.Logf("the log of replica %d ends:\n%s", failure.Replica, strings.Join(failure.Tail, "\n"))
	}
}
