package steps

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/claims"
)

const firstExposurePause = 250 * time.Millisecond

// Process is the `process` step.
type Process struct {
	processes.Spec
	cluster string
	// upgraded is the spec as the steps checked so far leave it.
	upgraded processes.Spec
	// lives and isNamed are its claims. isNamed is nil if it serves no webhooks.
	lives, isNamed *claims.Claim
}

// declared is what the steps checked so far mean for a process.
type declared struct {
	processes []*Process
	// afterExec says that a command has run, which may have built the program.
	afterExec bool
}

// Check implements [Kind].
func (p *Process) Check(c *Check) (string, Action) {
	known := stateOf[declared](c)
	if slices.ContainsFunc(known.processes, func(other *Process) bool { return other.Name == p.Name }) {
		c.Failf(c.At, "two processes are named %q", p.Name)
	}
	p.Replicas, p.cluster = cmp.Or(p.Replicas, 1), c.Cluster.Name
	p.upgraded = p.Spec
	known.processes = append(known.processes, p)
	invalid := c.Fail(c.At, p.Validate())
	if !invalid {
		checkProgram(c, c.Source.Of("process", "command"), p.Spec)
	}
	p.lives = c.Claim(reports.ProcessClaim, "process "+p.Name+" lives until the run lets it go")
	if p.Webhook != nil {
		p.isNamed = c.Claim(reports.ProcessClaim, "a webhook names Service "+p.Webhook.Service)
	}
	return "process " + p.Name, p
}

// checkProgram refuses a program that is missing, unless an earlier step may build it, or the scenario is only being read.
func checkProgram(c *Check, at Position, spec processes.Spec) {
	_, err := spec.Program(c.Dir)
	isOnPath := filepath.Base(spec.Command[0]) == spec.Command[0]
	mayBeBuilt := stateOf[declared](c).afterExec && !isOnPath
	switch {
	case err == nil || mayBeBuilt:
	case c.BeforeBuild && !isOnPath:
		c.Warnf(at, "%v: build it before the run", err)
	default:
		c.Fail(at, err)
	}
}

func (d *declared) find(cluster, name, where string) (*Process, error) {
	var names []string
	for _, p := range d.processes {
		switch {
		case p.Name != name:
			names = append(names, p.Name)
		case p.cluster != cluster:
			return nil, fmt.Errorf("process %s runs against cluster %s, not %s", name, p.cluster, cluster)
		default:
			return p, nil
		}
	}
	return nil, fmt.Errorf("no %s starts %q%s", where, name, userfile.Hint(name, names))
}

// CheckProcess returns an error unless a step has declared the process and the port. Either may be empty.
func CheckProcess(m *State, cluster, name, port string) error {
	if name == "" {
		return nil
	}
	p, err := stateOf[declared](m).find(cluster, name, "process step")
	if err != nil || port == "" {
		return err
	}
	var ports []string
	for _, entry := range p.Ports {
		portName, _, _ := strings.Cut(entry, "=")
		ports = append(ports, portName)
	}
	if !slices.Contains(ports, port) {
		return fmt.Errorf("process %s has no port %q%s", name, port, userfile.Hint(port, ports))
	}
	return nil
}

// Processes are those that run against the cluster.
func (s *Connection) Processes() *processes.Set { return s.Env.Options().Processes }

// Do implements [Action].
func (p *Process) Do(ctx context.Context, r *Run) error {
	if _, err := p.Program(r.Dir); err != nil {
		return VerdictError{reports.Fail, err}
	}
	if err := r.Ledger.RecordProcess(r.Name); err != nil {
		return err
	}
	started, err := r.Processes().Start(ctx, p.Spec)
	if err != nil {
		r.Evidence.Miss(p.lives, "it did not start")
		return explainFailure(r, err)
	}
	r.Client.NoteProgram()
	recordOutput(r, started.LogPath(0))
	warnOfExposure(r, started)
	r.Go(UntilEnd, func(ctx context.Context) error {
		err := started.Wait(ctx)
		_, hasFailed := errs.As[*processes.Failure](err)
		if hasFailed {
			r.Evidence.Miss(p.lives, "it exited")
		} else {
			refusedBefore := refusals(r, p.Name)
			started.AfterStop(func() { p.judgeCleanUp(r, started, refusedBefore) })
		}
		started.AfterStop(func() { p.judgeWebhook(r, started) })
		return explainFailure(r, err)
	})
	return nil
}

// warnOfExposure names the ports on which other machines can reach a process.
// It goes on looking, ever less often, as a program may open a port after it is ready.
func warnOfExposure(r *Run, process *processes.Process) {
	look := func() {
		for _, exposure := range process.Exposures() {
			r.Warnf("%s", exposure) // the run gives each warning once
		}
	}
	look()
	r.Go(UntilEnd, func(ctx context.Context) error {
		for pause := firstExposurePause; times.Sleep(ctx, pause); pause *= 2 {
			look()
		}
		look()
		return nil
	})
}

// judgeCleanUp fails the step if the process exited while the run's objects were removed, as in a handler of deletions.
// Clean-up may also take away the process's own rights or its Lease. That is the run letting it go.
func (p *Process) judgeCleanUp(r *Run, started *processes.Process, refusedBefore int64) {
	exit := started.Err()
	if exit == nil || refusals(r, p.Name) > refusedBefore {
		r.Evidence.Meet(p.lives)
		return
	}
	r.Evidence.Miss(p.lives, "it exited during clean-up")
	judged, _ := errs.As[VerdictError](explainFailure(r, exit))
	reason := "during clean-up: " + exit.Error()
	r.Logf("%s  %s: %s", judged.Verdict, r.Step, reason)
	r.Record(func(_ *reports.Report, step *reports.Step) { step.Verdict, step.Reason = judged.Verdict, reason })
}

// refusals counts a process's requests that failed for want of an account, a right or a Lease.
// It leaves out refused creates, which any controller gets in a namespace that is being deleted.
func refusals(r *Run, process string) (count int64) {
	calls, _ := r.Processes().Calls(process)
	for call, n := range calls {
		isForbidden := call.Code == http.StatusForbidden
		lostRights := call.Code == http.StatusUnauthorized || isForbidden && call.Verb != "create"
		lostLease := call.Resource == "leases" && (isForbidden || call.Code == http.StatusNotFound)
		if lostRights || lostLease {
			count += n
		}
	}
	return count
}

func (p *Process) judgeWebhook(r *Run, started *processes.Process) {
	if err := started.CheckWebhooks(); err != nil {
		r.Evidence.Miss(p.isNamed, fmt.Sprintf("%v, so the webhooks of process %s were not tested", err, p.Name))
		return
	}
	r.Evidence.Meet(p.isNamed)
}

// explainFailure gives a process's failure its verdict, and shows the end of the replica's log. The log stays out of the report.
func explainFailure(r *Run, err error) error {
	failure, ok := errs.As[*processes.Failure](err)
	if !ok {
		return err
	}
	recordOutput(r, failure.Log)
	showTail(r, failure.Tail)
	if failure.Frozen > 0 {
		return VerdictError{reports.Inconclusive, err}
	}
	return VerdictError{reports.Fail, err}
}
