package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/plimsoll/plimsoll/scenarios"
)

func registerWorkers(flags *pflag.FlagSet, run *scenarios.RunOptions) {
	flags.IntVar(&run.Workers, "workers", 0, "send phases, requests and churn from this many pods")
	flags.StringVar(&run.WorkerImage, "worker-image", "",
		"their image of Plimsoll: a name or, on kind, the archive that make image builds")
	flags.StringVar(&run.WorkerContext, "worker-context", "",
		"run them in the cluster of this kubeconfig context (default: the one under test)")
}

// newWorkerCommand is what the pods of --workers run.
func newWorkerCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "worker RUN-ID",
		Hidden:  true,
		Example: "  plimsoll worker 20260102-150405-abcdef",
		Args:    cobra.ExactArgs(1),
		RunE:    func(command *cobra.Command, args []string) error { return scenarios.Work(command.Context(), args[0]) },
	}
}
