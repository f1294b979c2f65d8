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
	known := shared[declared](c.Memory)
	if slices.ContainsFunc(known.processes, func(other *Process) bool { return other.Name == p.Name }) {
		c.Failf(c.At, "two processes are named %q", p.Name)
	}
	p.Replicas, p.cluster = cmp.Or(p.Replicas, 1), c.Cluster.Name
	known.processes = append(known.processes, p)
	if !c.Fail(c.At, p.Validate()) {
		if _, err := p.Program(c.Dir); !known.afterExec || filepath.Base(p.Command[0]) == p.Command[0] {
			c.Fail(c.Source.Of("process", "command"), err)
		}
	}
	return "process " + p.Name, p
}

func (d *declared) find(cluster, name, where string) (*Process, error) {
	var names []string
	for _, p := range d.processes {
		if p.Name == name && p.cluster != cluster {
			return nil, fmt.Errorf("process %s runs against cluster %s, not %s", name, p.cluster, cluster)
		} else if p.Name == name {
			return p, nil
		}
		names = append(names, p.Name)
	}
	return nil, fmt.Errorf("no %s starts %q%s", where, name, userfile.Hint(name, names))
}

// CheckProcess returns an error unless a step has declared the process and the port. Either may be empty.
func CheckProcess(m *Memory, cluster, name, port string) error {
	if name == "" {
		return nil
	}
	p, err := shared[declared](m).find(cluster, name, "process step")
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

// Processes are those that run against the site's cluster.
func (s *Site) Processes() *processes.Set { return s.Env.Options().Processes }

// Do implements [Action].
func (p *Process) Do(ctx context.Context, r *Run) error {
	if _, err := p.Program(r.Dir); err != nil {
		return Judged{reports.Fail, err}
	}
	started, err := r.Processes().Start(ctx, p.Spec)
	if err != nil {
		return blame(r, err)
	}
	pointTo(r, processes.LogName(p.Name, 0))
	r.Go(UntilEnd, func(ctx context.Context) error { return blame(r, started.Wait(ctx)) })
	return nil
}

func pointTo(r *Run, log string) {
	if r.ReportDir != "" {
		r.Record(func(_ *reports.Report, step *reports.Step) { step.Output = log })
	}
}

// blame shows the end of a failed replica's log as progress. It stays out of the report, as it may hold credentials.
func blame(r *Run, err error) error {
	failure, ok := errs.As[*processes.Failure](err)
	if !ok {
		return err
	}
	pointTo(r, filepath.Base(failure.Log))
	showTail(r, failure.Tail)
	return Judged{reports.Fail, err}
}
