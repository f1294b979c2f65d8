package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/plimsoll/plimsoll/scenarios"
)

func newExploreCommand(a *app) *cobra.Command {
	var flags runFlags
	var wanted scenarios.ExplorePlan
	command := &cobra.Command{
		Use:   "explore SCENARIO",
		Short: "Find the crashes, lost replies and stale caches that a controller does not survive",
		Long: `Run a passing scenario that has a process again and again, with one fault at one of the process's writes each time.
It is a finding if the objects then end up otherwise than with no fault. --timeout limits each trial.

Exit codes: 0 the process survived every case; 1 a finding; 2 bad input; 3 some cases are left.`,
		Example: `  plimsoll explore operator.yaml
  plimsoll explore operator.yaml --faults crash,lost-reply --budget 5m
  plimsoll explore operator.yaml --only crash/create/services/web/1`,
		Args: needArguments("SCENARIO"),
		RunE: func(command *cobra.Command, args []string) error {
			if err := checkExploreFlags(command.Flags(), wanted); err != nil {
				return err
			}
			wanted.Command = append([]string{"plimsoll"}, withoutSelection(a.args)...)
			return a.explore(command.Context(), args[0], wanted, &flags)
		},
	}
	own := command.Flags()
	own.StringVar(&wanted.Process, "process", "", "the process to explore, if the scenario has several")
	own.StringSliceVar(&wanted.Faults, "faults", nil,
		"the faults to try, from crash, lost-reply, failed-write, stale-cache and missed-events (default: all)")
	own.StringSliceVar(&wanted.Only, "only", nil, "try only the cases whose IDs begin so, such as crash/create/services (repeatable)")
	own.DurationVar(&wanted.Budget, "budget", 0, "begin no further case after this long; the most telling cases come first")
	own.IntVar(&wanted.Parallel, "parallel", 0, "how many trials run side by side (default: two for each core, as memory allows)")
	flags.register(command)
	own.Lookup("seed").Usage = "the seed of Rand functions, random pacing and the namespace prefix (default 1)"
	for _, refused := range []string{"keep", "metrics-addr", "kubeconfig", "context", "in-cluster"} { // each with its reason
		own.Lookup(refused).Hidden = true
	}
	return command
}

// checkExploreFlags refuses a flag that is given with its zero value, as by a shell variable that is not set.
func checkExploreFlags(flags *pflag.FlagSet, wanted scenarios.ExplorePlan) error {
	switch {
	case flags.Changed("parallel") && wanted.Parallel < 1:
		return errors.New("--parallel must be 1 or more")
	case flags.Changed("budget") && wanted.Budget <= 0:
		return errors.New("--budget must be a time above zero")
	case flags.Changed("faults") && len(wanted.Faults) == 0:
		return errors.New("--faults is empty")
	case flags.Changed("only") && len(wanted.Only) == 0:
		return errors.New("--only is empty")
	}
	return nil
}

// withoutSelection leaves out the flags that choose the cases or the report's folder. Each of those takes a value.
func withoutSelection(args []string) (kept []string) {
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(args[i], "=")
		switch {
		case !slices.Contains([]string{"--only", "--faults", "--budget", "--report-dir"}, name):
			kept = append(kept, args[i])
		case !hasValue:
			i++
		}
	}
	return kept
}

func (a *app) explore(ctx context.Context, name string, wanted scenarios.ExplorePlan, flags *runFlags) error {
	load, err := flags.loadOptions(ctx, a)
	if err != nil {
		return err
	}
	load.CountNodes = nil // a cluster that exists is refused, and must not be reached first
	for i, arg := range wanted.Command {
		wanted.Command[i] = a.redactor.Text(arg)
	}
	shown := startProgress(flags.unlessQuiet(a.rawStderr), a.redactor, true)
	options := scenarios.TrialOptions{Run: flags.run, ReportParent: defaultReportParent}
	options.Run.Log, options.Run.Status = shown.log, shown.setStatus
	report, dir, err := scenarios.Explore(ctx, name, wanted, load, options)
	shown.stop()
	return a.endTrials(flags, report, dir, err)
}
