package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/scenarios"
)

const defaultReportRoot = "plimsoll-reports"

// runFlags are what run and observe have in common.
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
	flags.StringVar(&cluster.KubernetesVersion, "kubernetes-version", "", "its Kubernetes version, such as 1.34 (default: the quickest to get)")
	flags.StringVar(&cluster.NodeImage, "node-image", "", "kind: the node image")
	flags.IntVar(&cluster.SimulatedNodes, "simulated-nodes", 0, "kind: how many simulated nodes to add beside the real ones")
	flags.StringVar(&f.run.Provider.BinDir, "bin-dir", "", "a folder with the control plane's programs, so that none is fetched")
	registerSettings(command, cluster)
	registerExisting(command, cluster)

	registerVariables(command, &f.load)

	flags.StringVar(&f.run.ReportDir, "report-dir", "", "where the report goes (default: a new folder in "+defaultReportRoot+")")
	flags.StringVar(&f.format, "format", "brief", "what standard output gets: "+strings.Join(render.Formats(), ", "))
	registerVerbose(command, &f.format)
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print no progress")
	flags.DurationVar(&f.run.Timeout, "timeout", 0, "cut the run short after this long; it still gathers, reports and cleans up")
	flags.DurationVar(&f.run.CleanupTimeout, "cleanup-timeout", 0, "how long to wait for objects to go (default: the scenario's deleteNamespaceTimeout)")
	flags.BoolVar(&f.run.Keep, "keep", false, "leave the cluster and the run's objects in place")
	flags.BoolVar(&f.run.FailOnSkip, "fail-on-skip", false, "fail if a measurement, or a part of one, is skipped")
	flags.StringVar(&f.run.Record, "record", "auto", "record the run for replay and history: on, off, or auto for local and kind clusters only")
	flags.Func("record-limit", "the `SIZE` at which the recording ends (default 1Gi)", func(text string) error {
		size, err := resource.ParseQuantity(text)
		if f.run.RecordLimit = size.Value(); err != nil || f.run.RecordLimit < 1<<10 {
			return errors.New("give a size of at least 1Ki, such as 200Mi")
		}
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
		return errors.New("--cluster makes a cluster, and --kubeconfig, --context and --in-cluster name one that exists: give one or the other")
	case cluster.Nodes < 0 || cluster.SimulatedNodes < 0 || f.run.Timeout < 0 || f.run.CleanupTimeout < 0:
		return errors.New("--nodes, --simulated-nodes, --timeout and --cleanup-timeout must not be negative")
	case !slices.Contains(render.Formats(), f.format):
		return fmt.Errorf("--format is %q: use one of %s", f.format, strings.Join(render.Formats(), ", "))
	}
	return nil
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

var notInFileName = regexp.MustCompile(`[^\pL\pN]+`)

// reportRoot returns the folder that the flag names, or makes a new one.
func (f *runFlags) reportRoot(scenario *scenarios.Scenario) (string, error) {
	if f.run.ReportDir != "" {
		return f.run.ReportDir, nil
	}
	stem := fmt.Sprintf("%.40s-%s", notInFileName.ReplaceAllString(scenario.Name(), "-"), time.Now().Format("20060102-150405"))
	err := os.MkdirAll(defaultReportRoot, 0o777)
	for n, name := 2, stem; err == nil; n, name = n+1, fmt.Sprint(stem, "-", n) {
		dir := filepath.Join(defaultReportRoot, name)
		if err = os.Mkdir(dir, 0o777); err == nil {
			return dir, nil
		} else if os.IsExist(err) {
			err = nil
		}
	}
	return "", fmt.Errorf("the report folder cannot be made, so name one with --report-dir: %w", err)
}

// perform shows the progress of one run, and then its result. echo passes the output of its commands through.
func (a *app) perform(scenario *scenarios.Scenario, flags *runFlags, dir string, echo bool,
	run func(scenarios.RunOptions) (*reports.Report, error),
) (*reports.Report, error) {
	out := a.stderr
	if flags.quiet {
		out = io.Discard
	}
	shown := startProgress(out, !echo)
	for _, warning := range scenario.Warnings() {
		shown.log("warning: " + warning)
	}
	options := flags.run
	options.ReportDir, options.Log, options.Status = dir, shown.log, shown.setStatus
	if echo {
		options.CommandOutput = shown
	}
	report, err := run(options)
	if report != nil {
		shown.log("the report is in " + dir)
	}
	shown.stop()
	if report == nil {
		if dir != flags.run.ReportDir {
			_ = os.Remove(dir) // made for this run, and removed only if empty
		}
		return nil, err
	}
	if summaryErr := render.StepSummary(os.Getenv("GITHUB_STEP_SUMMARY"), report); summaryErr != nil {
		fmt.Fprintln(out, "warning: the GitHub step summary could not be written:", summaryErr)
	}
	if flags.load.StrictWarnings && len(report.Warnings) > 0 && report.Verdict == reports.Pass {
		err = cmp.Or(err, scenarios.ErrWarned)
	}
	defer a.pointToHistory(flags.format, dir, report)
	return report, errors.Join(err, render.Write(a.stdout, flags.format, report))
}
