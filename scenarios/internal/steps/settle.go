package steps

import (
	"context"
	"errors"
	"time"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
)

// Settle is the `settle` step.
type Settle struct {
	Process string        `json:"process" doc:"The name that a process step gave. Required."`
	Quiet   time.Duration `json:"quiet,omitempty"   default:"2s" doc:"How long nothing may change."`
	Timeout time.Duration `json:"timeout,omitempty" default:"2m" doc:"How long the step may take, quiet included."`

	claim *claims.Claim
}

// Check implements [Kind].
func (s *Settle) Check(c *Check) (string, Action) {
	_, err := stateOf[declared](c).find(c.Cluster.Name, s.Process, "earlier process step")
	if s.Process == "" {
		err = errors.New("settle needs a process")
	}
	c.Fail(c.Source.Of("settle", "process"), err)
	c.Fail(c.At, processes.SettleOptions{Quiet: s.Quiet, Timeout: s.Timeout}.Validate())
	s.claim = c.Claim(reports.ProcessClaim, "process "+s.Process+" settles")
	return "settle " + s.Process, s
}

// Do implements [Action].
func (s *Settle) Do(ctx context.Context, r *Run) error {
	process, err := r.Processes().Process(s.Process)
	if err != nil {
		return err
	}
	options := SettleOptions(r)
	options.Quiet, options.Timeout = s.Quiet, s.Timeout
	r.Statusf("waiting for process %s to settle", s.Process)
	err = process.Settle(ctx, options)
	if _, isUnsettled := errs.As[*processes.Unsettled](err); isUnsettled {
		r.Evidence.Miss(s.claim, "it did not settle")
	}
	if err != nil {
		return explainFailure(r, err)
	}
	r.Evidence.Meet(s.claim)
	return nil
}

// SettleOptions say which changes are the run's, and what the run itself is still about to change.
func SettleOptions(r *Run) processes.SettleOptions {
	options := processes.SettleOptions{Shared: !r.madeByRun()}
	options.Pending = func() string {
		due, _ := reactionsDue(r)
		if len(due) == 0 {
			return ""
		}
		return due[0] + " is still to act"
	}
	for _, scope := range r.Ledger.Scopes(r.Name) {
		if scope.Namespace != "" {
			options.Namespaces = append(options.Namespaces, scope.Namespace)
		}
	}
	return options
}
