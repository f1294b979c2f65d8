package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
)

const defaultKeptName = "plimsoll"

func newClusterCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "cluster",
		Short: "Make, list and remove clusters that outlive the command",
		Example: `  plimsoll cluster up --name dev --nodes 100 --kubeconfig dev.kubeconfig
  plimsoll run smoke --kubeconfig dev.kubeconfig
  plimsoll cluster down --name dev`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say what to do: cluster up, cluster down or cluster list")
		},
	}
	command.AddCommand(newClusterUpCommand(a), newClusterDownCommand(a), newClusterListCommand(a))
	return command
}

func newClusterUpCommand(a *app) *cobra.Command {
	var spec clusters.Spec
	var file string
	options := clusters.Options{Progress: func(line string) { fmt.Fprintln(a.stderr, line) }}
	command := &cobra.Command{
		Use:     "up",
		Short:   "Start a cluster, and print the path of its kubeconfig",
		Example: "  plimsoll cluster up --name dev --nodes 100 --kubeconfig dev.kubeconfig",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if spec.Provider != clusters.Local && spec.Provider != clusters.Kind {
				return fmt.Errorf("--cluster is %q: use local or kind", spec.Provider)
			}
			if options.KeepAs == "" {
				return errors.New("--name is empty")
			}
			return a.clusterUp(command.Context(), spec, options, cmp.Or(file, options.KeepAs+".kubeconfig"))
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.KeepAs, "name", defaultKeptName, "what to call the cluster")
	flags.StringVar(&spec.Provider, "cluster", clusters.Local, "local or kind")
	flags.IntVar(&spec.Nodes, "nodes", 0, "simulated nodes on local (default 3), real workers on kind")
	flags.StringVar(&file, "kubeconfig", "", "the file to write (default: NAME.kubeconfig)")
	flags.StringVar(&spec.KubernetesVersion, "kubernetes-version", "", "such as 1.34 (default: the quickest to get)")
	flags.StringVar(&options.BinDir, "bin-dir", "", "a folder with the control plane's programs, so that none is fetched")
	flags.IntVar(&spec.Zones, "zones", 0, "how many zones the nodes are spread over (default 3)")
	flags.IntVar(&spec.PodsPerNode, "pods-per-node", 0, "the most pods that a node takes (default 110)")
	flags.DurationVar(&spec.PodStartupDelay, "pod-startup-delay", 0, "how long a simulated pod takes from scheduled to Ready")
	flags.DurationVar(&spec.PodTerminationDelay, "pod-termination-delay", 0, "how long a deleted simulated pod takes to exit")
	flags.DurationVar(&spec.JobDuration, "job-duration", 0, "how long a simulated Job pod runs (default 1s)")
	flags.DurationVar(&spec.NodeGracePeriod, "node-grace-period", 0, "how long a silent node stays Ready (default: Kubernetes' own)")
	flags.StringVar(&spec.NodeImage, "node-image", "", "kind: the node image")
	flags.IntVar(&spec.SimulatedNodes, "simulated-nodes", 0, "kind: how many simulated nodes to add beside the real ones")
	registerSettings(command, &spec)
	return command
}

func (a *app) clusterUp(ctx context.Context, spec clusters.Spec, options clusters.Options, path string) error {
	file, err := reserveKubeconfig(ctx, path, options.KeepAs)
	if err != nil {
		return err
	}
	cluster, err := provision.Start(ctx, spec, options)
	if err != nil {
		file.release()
		return err
	}
	kubeconfig, err := cluster.Kubeconfig()
	err = errors.Join(err, cluster.Close(ctx))
	if err == nil {
		err = file.save(kubeconfig)
	}
	if err != nil {
		file.release()
		return exitWith(exitInconclusive, errors.Join(err, provision.Down(context.WithoutCancel(ctx), options.KeepAs, options)))
	}
	fmt.Fprintf(a.stderr, "cluster %s is up; remove it with `plimsoll cluster down --name %[1]s`\n", options.KeepAs)
	_, err = fmt.Fprintln(a.stdout, path)
	return err
}

func newClusterDownCommand(a *app) *cobra.Command {
	var name, provider string
	command := &cobra.Command{
		Use:     "down",
		Short:   "Destroy a cluster",
		Example: "  plimsoll cluster down --name dev",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if provider != "" {
				kept, err := provision.List(command.Context(), clusters.Options{})
				if err != nil {
					return err
				}
				if !slices.ContainsFunc(kept, func(k provision.Kept) bool { return k.Name == name && k.Provider == provider }) {
					return fmt.Errorf("no kept %s cluster is named %q", provider, name)
				}
			}
			err := provision.Down(command.Context(), name, clusters.Options{})
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return err
			case err != nil:
				return exitWith(exitInconclusive, err)
			}
			fmt.Fprintf(a.stderr, "cluster %s is gone\n", name)
			return nil
		},
	}
	command.Flags().StringVar(&name, "name", defaultKeptName, "the cluster's name")
	command.Flags().StringVar(&provider, "cluster", "", "destroy it only if it is of this provider: local or kind")
	return command
}

func newClusterListCommand(a *app) *cobra.Command {
	var format string
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the clusters that were kept",
		Example: "  plimsoll cluster list",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if format != "text" && format != "json" {
				return fmt.Errorf("--format is %q: use text or json", format)
			}
			kept, err := provision.List(command.Context(), clusters.Options{})
			switch {
			case err != nil:
				return err
			case format == "json":
				return json.NewEncoder(a.stdout).Encode(kept)
			case len(kept) == 0:
				fmt.Fprintln(a.stderr, "no clusters are kept")
				return nil
			}
			table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "NAME\tPROVIDER\tSTATE\tVERSION\tNODES\tSERVER")
			for _, k := range kept {
				if k.Problem != "" {
					fmt.Fprintf(table, "%s\t%s\tbroken\t-\t-\t-\n", k.Name, k.Provider)
					fmt.Fprintln(a.stderr, k.Problem)
					continue
				}
				fmt.Fprintf(table, "%s\t%s\trunning\t%s\t%d\t%s\n", k.Name, k.Provider, k.KubernetesVersion, k.Nodes, k.Server)
			}
			return table.Flush()
		},
	}
	command.Flags().StringVar(&format, "format", "text", "text or json")
	return command
}
