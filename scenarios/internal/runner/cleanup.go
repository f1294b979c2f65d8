package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/framework/faults"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
	"github.com/plimsoll/plimsoll/scenarios/internal/sweep"
	"github.com/plimsoll/plimsoll/scenarios/internal/workers"
)

// runIDForm keeps an id from being taken for a path or a wider selector.
var runIDForm = regexp.MustCompile(`^\d{8}-\d{6}-[a-z0-9]{6}$`)

// CleanupOptions say how to clean up after a run.
type CleanupOptions struct {
	// Cluster is an existing cluster to clean, in place of the first one in the run's record.
	// With it, a run that left no record on this machine is cleaned up by its label alone.
	Cluster *clusters.Spec
	// Provider holds the machine's settings. Records are kept in its CacheDir.
	Provider clusters.Options
	// Timeout bounds the wait until objects are gone. Default: 10 minutes.
	Timeout time.Duration
	// Log is told what has happened, a line at a time. It may be nil.
	Log func(line string)
}

// Uncleaned lists the runs that have ended and still have a ledger.
func Uncleaned(options clusters.Options) ([]reports.Run, error) {
	root, err := ledgerRoot(options)
	if err != nil {
		return nil, err
	}
	ended, err := ledger.Ended(root)
	var runs []reports.Run
	for _, run := range ended {
		runs = append(runs, reports.Run{ID: run.ID, Scenario: run.Scenario, Started: run.Started})
	}
	return runs, err
}

// cleanup finishes one run from its ledger.
type cleanup struct {
	CleanupOptions
	id     string
	ledger *ledger.Ledger
}

// Cleanup finishes the work of a run that could not, and returns what is still left.
func Cleanup(ctx context.Context, id string, options CleanupOptions) (left []string, err error) {
	if !runIDForm.MatchString(id) {
		return nil, fmt.Errorf("%q is neither a report nor a run's id, which looks like 20260314-101500-x7k2pq", id)
	}
	c := &cleanup{CleanupOptions: options, id: id}
	if c.Log == nil {
		c.Log = func(string) {}
	}
	root, err := ledgerRoot(options.Provider)
	if err == nil {
		c.ledger, err = ledger.Open(root, id)
	} else {
		err = fs.ErrNotExist
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && c.Cluster != nil:
		return c.byLabel(ctx)
	case errors.Is(err, fs.ErrNotExist):
		c.Log("this machine has no record of run " + id + ": it has been cleaned up, or it ran elsewhere; name its cluster to look there")
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("run %s: %w", id, err)
	}

	var problems []error
	for _, recorded := range c.ledger.Clusters() {
		more, err := c.fromRecord(ctx, recorded, recorded.Spec.Name == c.ledger.Run().FirstCluster)
		left = append(left, more...)
		problems = append(problems, err)
	}
	if err := errors.Join(problems...); err != nil || len(left) > 0 {
		return left, errors.Join(err, c.ledger.Close())
	}
	return nil, c.ledger.Remove()
}

func (c *cleanup) byLabel(ctx context.Context) ([]string, error) {
	c.Log("this machine has no record of the run, so its objects are looked for by their label, and no fault is undone")
	cluster, err := provision.Start(ctx, *c.Cluster, c.Provider)
	if err != nil {
		return nil, err
	}
	defer cluster.Close(ctx)
	client, err := objects.New(cluster.Config(), objects.Options{RunID: c.id})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	scopes, unread := sweep.Everywhere(ctx, client)
	left := c.sweep(ctx, client, scopes)
	if unread != nil {
		left = append(left, fmt.Sprintf("whatever is in the kinds that could not be read: %.500s", unread))
	}
	return left, nil
}

func (c *cleanup) sweep(ctx context.Context, client *objects.Client, scopes []sweep.Scope) []string {
	// Workers that still run would create objects behind the sweep. What stays of them is named below.
	holdsWorkers := func(s sweep.Scope) bool { return s.Namespace == workers.Namespace(c.id) && s.Resource.Kind == "Job" }
	if i := slices.IndexFunc(scopes, holdsWorkers); i >= 0 {
		timeout := min(cmp.Or(c.Timeout, stuckAfter), stuckAfter)
		sweep.Run(ctx, client, scopes[i:i+1], sweepOptions(timeout, c.Log))
	}
	outcome := sweep.Run(ctx, client, scopes, sweepOptions(c.Timeout, c.Log))
	c.Log(fmt.Sprintf("deleted %d objects, and what they held", outcome.Deleted))
	return outcome.Left
}

func (c *cleanup) fromRecord(ctx context.Context, recorded ledger.Cluster, first bool) (left []string, err error) {
	if recorded.Disposable {
		return c.destroy(ctx, recorded)
	}
	name := recorded.Spec.Name
	scopes := c.ledger.Scopes(name)
	outstanding := slices.DeleteFunc(c.ledger.Faults(), func(f ledger.Fault) bool { return f.Cluster != name })
	if len(scopes) == 0 && len(outstanding) == 0 {
		return nil, nil
	}
	cluster, err := c.reach(ctx, recorded, first)
	if cluster == nil {
		return nil, err
	}
	defer cluster.Close(ctx)

	left, err = c.undoFaults(ctx, cluster, outstanding)
	if err != nil {
		return nil, err
	}
	if cluster.Info().Provider == clusters.Local { // no other cluster's webhooks are led to a process
		if err := processes.RestoreWebhooks(ctx, cluster.Config()); err != nil {
			left = append(left, fmt.Sprintf("webhooks that lead to a process of the run: %v", err))
		}
	}
	client, err := objects.New(cluster.Config(), objects.Options{RunID: c.id, Register: c.ledger.Register(name, true)})
	if err != nil {
		return left, err
	}
	defer client.Close()
	return append(left, c.sweep(ctx, client, scopes)...), nil
}

// undoFaults returns the faults that it could not undo.
func (c *cleanup) undoFaults(ctx context.Context, cluster clusters.Cluster, outstanding []ledger.Fault) (left []string, err error) {
	type numbered struct {
		faults.Fault
		number int
	}
	planned := make([]numbered, len(outstanding))
	for i, fault := range outstanding {
		planned[i].number = fault.Number
		if err := json.Unmarshal(fault.Plan, &planned[i].Fault); err != nil {
			return nil, fmt.Errorf("the record of run %s: %w", c.id, err)
		}
	}
	for _, fault := range steps.InUndoOrder(planned, func(f numbered) faults.Type { return f.Spec.Type }) {
		if err := fault.Undo(ctx, cluster); err != nil {
			left = append(left, fmt.Sprintf("fault %s: %v", &fault.Fault, err))
			continue
		}
		c.ledger.RecordUndo(fault.number)
		c.Log(fault.Aftermath())
	}
	return left, nil
}

// reach returns no cluster and no error for a kept cluster that has since been deleted.
func (c *cleanup) reach(ctx context.Context, recorded ledger.Cluster, first bool) (clusters.Cluster, error) {
	spec := recorded.Spec
	switch {
	case first && c.Cluster != nil:
		spec = *c.Cluster
	case recorded.KeptAs != "":
		cluster, err := provision.Attach(ctx, recorded.KeptAs, c.Provider)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return cluster, err
	case spec.Provider == "":
		return nil, fmt.Errorf("run %s was handed its cluster %s at %s: name that with --kubeconfig", c.id, spec.Name, recorded.Server)
	}
	cluster, err := provision.Start(ctx, spec, c.Provider)
	if err != nil {
		return nil, fmt.Errorf("cluster %s of run %s: %w (if it is gone for good, delete %s)", recorded.Spec.Name, c.id, err, c.ledger.Dir())
	}
	// Finding nothing in some other cluster must not count as having cleaned up.
	server := cluster.Config().Host
	if server != recorded.Server && !c.holdsRun(ctx, cluster, recorded) {
		err := fmt.Errorf("run %s used the cluster at %s, but the kubeconfig leads to %s, which shows no sign of it "+
			"(if that cluster is gone for good, delete %s)", c.id, recorded.Server, server, c.ledger.Dir())
		return nil, errors.Join(err, cluster.Close(ctx))
	}
	return cluster, nil
}

// holdsRun recognises the run's cluster at another address, as behind a tunnel.
func (c *cleanup) holdsRun(ctx context.Context, cluster clusters.Cluster, recorded ledger.Cluster) bool {
	client, err := objects.New(cluster.Config(), objects.Options{RunID: c.id})
	if err != nil {
		return false
	}
	defer client.Close()
	return slices.ContainsFunc(c.ledger.Scopes(recorded.Spec.Name), func(scope sweep.Scope) bool {
		found, _ := client.List(ctx, &scope.Resource, scope.Namespace, client.RunSelector()) // an error is no sign
		return len(found) > 0
	})
}

// destroy removes a cluster that was to end with the run. A local one did; kind's containers outlive a killed process.
func (c *cleanup) destroy(ctx context.Context, recorded ledger.Cluster) (left []string, err error) {
	if recorded.Spec.Provider != clusters.Kind {
		return nil, nil
	}
	all, err := provision.List(ctx, c.Provider)
	if err != nil {
		return nil, err
	}
	for _, kept := range all {
		if kept.Provider == clusters.Kind && kept.Server != "" && kept.Server == recorded.Server {
			c.Log("deleting kind cluster " + kept.Name)
			return nil, provision.Down(ctx, kept.Name, c.Provider)
		}
	}
	// One that never came up, or has stopped, has no address to tell whose it is.
	for _, kept := range all {
		if kept.Provider == clusters.Kind && kept.Server == "" {
			const hint = "perhaps kind cluster %s, which plimsoll cluster down --name %[1]s deletes: %s"
			left = append(left, fmt.Sprintf(hint, kept.Name, kept.Problem))
		}
	}
	return left, nil
}
