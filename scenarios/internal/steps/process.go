package steps

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// Process is the `process` step.
type Process struct {
	processes.Spec
	cluster string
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
	known.processes = append(known.processes, p)
	invalid := c.Fail(c.At, p.Validate())
	if !invalid {
		_, err := p.Program(c.Dir)
		isOnPath := filepath.Base(p.Command[0]) == p.Command[0]
		mayBeBuilt := known.afterExec && !isOnPath
		if !mayBeBuilt {
			c.Fail(c.Source.Of("process", "command"), err)
		}
	}
	return "process " + p.Name, p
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
		return explainFailure(r, err)
	}
	recordOutput(r, started.LogPath(0))
	r.Go(UntilEnd, func(ctx context.Context) error { return explainFailure(r, started.Wait(ctx)) })
	return nil
}

// explainFailure shows the end of a failed replica's log as progress. It stays out of the report, as it may hold credentials.
func explainFailure(r *Run, err error) error {
	failure, ok := errs.As[*processes.Failure](err)
	if !ok {
		return err
	}
	recordOutput(r, failure.Log)
	showTail(r, failure.Tail)
	return VerdictError{reports.Fail, err}
}
