package steps

import (
	"context"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
)

// Upgrade is the `upgrade` step.
type Upgrade struct {
	processes.Upgrade
	// upgraded is the process as the step leaves it.
	upgraded processes.Spec
	claim    *claims.Claim
}

// Check implements [Kind].
func (u *Upgrade) Check(c *Check) (string, Action) {
	if u.Process == "" {
		c.Failf(c.At, "upgrade needs a process")
		return "", nil
	}
	process, err := stateOf[declared](c).find(c.Cluster.Name, u.Process, "earlier process step")
	if err != nil {
		c.Fail(c.Source.Of("upgrade", "process"), err)
		return "", nil
	}
	upgraded, err := u.Apply(process.upgraded)
	if err != nil {
		c.Fail(c.At, err)
		return "", nil
	}
	u.upgraded, process.upgraded = upgraded, upgraded
	if len(u.Command) > 0 {
		checkProgram(c, c.Source.Of("upgrade", "command"), upgraded)
	}
	u.claim = c.Claim(reports.ProcessClaim, "process "+u.Process+" is upgraded, and no webhook call fails")
	return "upgrade " + u.Process, u
}

// Do implements [Action].
func (u *Upgrade) Do(ctx context.Context, r *Run) error {
	if _, err := u.upgraded.Program(r.Dir); err != nil {
		return VerdictError{reports.Fail, err}
	}
	process, err := r.Processes().Process(u.Process)
	if err != nil {
		return err
	}
	if err := r.Processes().Upgrade(ctx, u.Upgrade); err != nil {
		r.Evidence.Miss(u.claim, "the upgrade failed")
		return explainFailure(r, err)
	}
	r.Client.NoteProgram()
	recordOutput(r, process.LogPath(0))
	warnOfExposure(r, process)
	r.Evidence.Meet(u.claim)
	return nil
}
