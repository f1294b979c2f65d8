package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/scenarios"
)

//go:embed starter.yaml
var starterScenario string

const starterName = "scenario.yaml"

func newInitCommand(a *app) *cobra.Command {
	var forOperator bool
	var operator scenarios.OperatorOptions
	command := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a commented scenario to start from",
		Long:  "Write a commented scenario to start from, by default to scenario.yaml. It never replaces a file.",
		Example: `  plimsoll init
  plimsoll init tests/scale.yaml
  plimsoll init --operator
  plimsoll init --operator --from dist/install.yaml --sample examples/small.yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			operator.Path, operator.Stdin = starterPath(args), a.stdin
			switch {
			case ownfile.CheckFree(operator.Path) != nil:
				return fmt.Errorf("%s is there already: name another file", operator.Path)
			case forOperator:
				return a.writeForOperator(operator)
			case len(operator.From)+len(operator.Samples) > 0 || operator.Manager != "":
				return errors.New("--from, --sample and --manager need --operator")
			}
			return a.writeStarter(operator.Path)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVar(&forOperator, "operator", false, "test the operator in this folder, as its manifests ship it")
	flags.StringArrayVar(&operator.From, "from", nil,
		"the operator's manifests: a file, a folder, a kustomization, or - for standard input (repeatable; default: config/default)")
	flags.StringArrayVar(&operator.Samples, "sample", nil,
		"a file or a folder with objects to make copies of (repeatable; default: the project's samples)")
	flags.StringVar(&operator.Manager, "manager", "", "the name of the Deployment that runs the controllers (default: the likeliest)")
	return command
}

func starterPath(args []string) string {
	if len(args) == 0 {
		return starterName
	}
	if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
		return filepath.Join(args[0], starterName)
	}
	return args[0]
}

func (a *app) writeStarter(path string) error {
	if err := ownfile.Write(path, []byte(starterScenario), ownfile.Shared); err != nil {
		return err
	}
	a.printf("Wrote %s. Run it with: plimsoll run %[1]s\n", path)
	return nil
}

func (a *app) writeForOperator(options scenarios.OperatorOptions) error {
	written, err := scenarios.WriteForOperator(options)
	if err != nil {
		return err
	}
	for _, path := range written.SideFiles {
		a.printf("Wrote %s, which the scenario reads.\n", path)
	}
	if len(written.Questions) == 0 {
		a.printf("Wrote %s. Run it with: plimsoll run %[1]s\n", options.Path)
		return nil
	}
	a.printf("Wrote %s. It runs once you give these with --set, or write them into it:\n", options.Path)
	for _, question := range written.Questions {
		a.printf("  %s is %s\n", question.Variable, question.What)
	}
	return nil
}
