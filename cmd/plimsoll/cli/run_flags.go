package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios"
)

const defaultReportParent = "plimsoll-reports"

// runFlags are what run, search, observe and the command line of ClusterLoader2 have in common.
type runFlags struct {
	load   scenarios.LoadOptions
	run    scenarios.RunOptions
	format string
	quiet  bool
}

func (f *runFlags) register(command *cobra.Command) {
	flags, cluster := command.Flags(), &f.load.Cluster
	flags.SortFlags = false
	flags.StringVar(&cluster.Provider, "cluster", "", "the cluster to make: local or kind (default: the scenario's, else local)")
	flags.IntVar(&cluster.Nodes, "nodes", 0, "how many nodes it has; also the templates' .Nodes")
	flags.StringVar(&cluster.KubernetesVersion, "kubernetes-version", "",
		"its Kubernetes version, such as 1.34 (default: the quickest to get)")
	flags.StringVar(&cluster.NodeImage, "node-image", "", "kind: the node image")
	flags.IntVar(&cluster.SimulatedNodes, "simulated-nodes", 0, "kind: how many simulated nodes to add beside the real ones")
	flags.StringVar(&f.run.Provider.BinDir, "bin-dir", "", "a folder with the control plane's programs, so that none is fetched")
	registerSettings(command, cluster)
	registerExisting(command, cluster)

	registerVariables(command, &f.load)

	flags.StringVar(&f.run.ReportDir, "report-dir", "", "where the report goes (default: a new folder in "+defaultReportParent+")")
	flags.StringVar(&f.format, "format", "brief", "what standard output gets: "+strings.Join(render.Formats(), ", "))
	registerVerbose(command, &f.format)
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print no progress")
	flags.DurationVar(&f.run.Timeout, "timeout", 0, "cut the run short after this long; it still gathers, reports and cleans up")
	flags.DurationVar(&f.run.CleanupTimeout, "cleanup-timeout", 0,
		"how long to wait for objects to go (default: the scenario's deleteNamespaceTimeout)")
	flags.BoolVar(&f.run.Keep, "keep", false, "leave the cluster and the run's objects in place")
	flags.BoolVar(&f.run.FailOnSkip, "fail-on-skip", false, "fail if a measurement, or a part of one, is skipped")
	flags.StringVar(&f.run.Record, "record", "auto",
		"record the run for replay and history: on, off, or auto for local and kind clusters only")
	flags.Func("record-limit", "the `SIZE` at which the recording ends (default 1Gi)", func(text string) error {
		size, err := resource.ParseQuantity(text)
		if err != nil || size.Value() < 1<<10 {
			return errors.New("give a size of at least 1Ki, such as 200Mi")
		}
		f.run.RecordLimit = size.Value()
		return nil
	})
	registerPrometheus(flags, &f.load, &f.run)
	flags.StringVar(&f.run.MetricsAddr, "metrics-addr", "", "serve live values for Prometheus at this HOST:PORT (default host: loopback)")
}

func registerExisting(command *cobra.Command, cluster *clusters.Spec) {
	flags := command.Flags()
	flags.StringVar(&cluster.Kubeconfig, "kubeconfig", "", "use the cluster of this kubeconfig file")
	flags.StringVar(&cluster.Context, "context", "", "use the cluster of this kubeconfig context")
	flags.BoolVar(&cluster.InCluster, "in-cluster", false, "use the cluster that this pod runs in")
	command.MarkFlagsMutuallyExclusive("in-cluster", "kubeconfig")
	command.MarkFlagsMutuallyExclusive("in-cluster", "context")
	command.PreRunE = func(*cobra.Command, []string) error {
		for _, name := range []string{"kubeconfig", "context"} {
			// An unset shell variable must not send a run to some other cluster.
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
				return fmt.Errorf("--%s is empty", name)
			}
		}
		return nil
	}
}

func (f *runFlags) check() error {
	cluster := f.load.Cluster
	switch {
	case !slices.Contains([]string{"", clusters.Local, clusters.Kind, clusters.Existing}, cluster.Provider):
		return fmt.Errorf("--cluster is %q: use local or kind", cluster.Provider)
	case cluster.NamesExisting() && cluster.Provider != "" && cluster.Provider != clusters.Existing:
		return errors.New("--cluster makes a cluster, and --kubeconfig, --context and --in-cluster name one that exists: " +
			"give one or the other")
	case cluster.Nodes < 0 || cluster.SimulatedNodes < 0 || f.run.Timeout < 0 || f.run.CleanupTimeout < 0:
		return errors.New("--nodes, --simulated-nodes, --timeout and --cleanup-timeout must not be negative")
	}
	return checkFormat(f.format, render.Formats())
}

func (f *runFlags) loadOptions(ctx context.Context, a *app) (scenarios.LoadOptions, error) {
	load := f.load
	load.Methods, load.Environ = a.methods(), os.Environ()
	if load.Cluster.NamesExisting() {
		load.Cluster.Provider = clusters.Existing
	}
	load.CountNodes = func(spec clusters.Spec) (int, error) {
		cluster, err := provision.Start(ctx, spec, f.run.Provider)
		if err != nil {
			return 0, err
		}
		return cluster.Info().Nodes, cluster.Close(ctx)
	}
	err := checkPrometheus(&load, f.run, load.Methods)
	return load, cmp.Or(f.check(), err)
}

// reportDir returns the folder that the flag names, or makes a new one.
func (f *runFlags) reportDir(scenario *scenarios.Scenario) (string, error) {
	if f.run.ReportDir != "" {
		return f.run.ReportDir, nil
	}
	return store.NewDir(defaultReportParent, scenario.Name())
}
