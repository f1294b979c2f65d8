// Package cli is Plimsoll's command line. Import it to build a binary that
// knows measurements of your own beside the built-in ones.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/errs"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/version"
)

// Options are the surroundings of one invocation.
type Options struct {
	// Args are the arguments, without the program's name.
	Args []string
	// Stdin, Stdout and Stderr default to the process's own.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Methods are offered to scenarios beside the built-in ones.
	Methods []framework.Method
}

// app is what every command works with. Results go to stdout, and progress to stderr.
type app struct {
	// args are the arguments as they were given.
	args  []string
	stdin io.Reader
	// stdout is not redacted as a stream, which would damage JSON. Redact a result before it is rendered, or use printf.
	stdout io.Writer
	// stderr is redacted. rawStderr is the stream behind it, for progress, which redraws its line on a terminal.
	stderr, rawStderr io.Writer
	// redactor knows the secrets of the environment and the arguments. What a scenario returns is redacted already.
	redactor     *redact.Redactor
	extraMethods []framework.Method
}

// Main runs one command and returns the exit code: 0 for a pass, 1 for a failure, 2 for bad usage
// or input, 3 for an inconclusive run or a cluster that could not be had, and 128+N after signal N.
// While it runs, SIGINT, SIGTERM and SIGHUP end the command in good order, as the end of ctx does.
func Main(ctx context.Context, options Options) int {
	a := &app{
		args:         options.Args,
		stdin:        cmp.Or[io.Reader](options.Stdin, os.Stdin),
		stdout:       cmp.Or[io.Writer](options.Stdout, os.Stdout),
		rawStderr:    cmp.Or[io.Writer](options.Stderr, os.Stderr),
		redactor:     newRedactor(options.Args),
		extraMethods: options.Methods,
	}
	stderr := a.redactor.Writer(a.rawStderr)
	defer stderr.Flush()
	a.stderr = stderr
	ctx, stop := cancelOnSignal(ctx)
	defer stop()

	var err error
	if isLoaderCall(options.Args) {
		err = a.runAsClusterLoader2(ctx, options.Args)
	} else {
		root := newRootCommand(a)
		root.SetArgs(append([]string{}, options.Args...)) // cobra reads os.Args in place of nil
		err = root.ExecuteContext(ctx)
	}

	signal, signalled := errs.As[signalError](context.Cause(ctx))
	onlyTheSignal := signalled && errors.Is(err, context.Canceled)
	if err != nil && err.Error() != "" && !onlyTheSignal {
		fmt.Fprintln(a.stderr, "plimsoll:", err)
	}
	if signalled {
		return signal.exitCode()
	}
	return exitCodeOf(err)
}

// newRedactor reads the arguments before they are parsed, since an error about a flag quotes it.
func newRedactor(args []string) *redact.Redactor {
	redactor := redact.New()
	redactor.AddEnviron(os.Environ())
	settingFlags := []string{"--set", "--base", "--new"}
	for i, arg := range args {
		flag, setting, _ := strings.Cut(arg, "=")
		switch {
		case slices.Contains(settingFlags, flag):
			redactor.AddEnviron([]string{setting})
		case i > 0 && slices.Contains(settingFlags, args[i-1]):
			redactor.AddEnviron([]string{arg})
		default:
			redactor.AddNamed("argument", arg)
		}
	}
	return redactor
}

// printf prints redacted text to standard output.
func (a *app) printf(format string, args ...any) {
	fmt.Fprint(a.stdout, a.redactor.Text(fmt.Sprintf(format, args...)))
}

func newRootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "plimsoll",
		Short: "Test and measure Kubernetes clusters, with a verdict that CI can trust",
		Example: `  plimsoll run smoke
  plimsoll run my-scenario.yaml --nodes 100
  plimsoll explain
  plimsoll --testconfig=config.yaml --kubeconfig=FILE    (as ClusterLoader2)`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, command.CommandPath())
	})
	root.AddCommand(
		newClusterCommand(a),
		newReportCommand(a),
		newCompareCommand(a),
		newTrendCommand(a),
		newRunCommand(a),
		newSearchCommand(a),
		newExploreCommand(a),
		newABCommand(a),
		newObserveCommand(a),
		newReplayCommand(a),
		newHistoryCommand(a),
		newCleanupCommand(a),
		newValidateCommand(a),
		newRenderCommand(a),
		newExplainCommand(a),
		newInitCommand(a),
		newSchemaCommand(a),
		newVersionCommand(a),
		newWorkerCommand(),
	)
	addBuiltInCommands(root)
	a.addCompletions(root)
	return root
}
