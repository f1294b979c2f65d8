package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/cmd/plimsoll/cli/internal/kubebuilder"
	"github.com/plimsoll/plimsoll/internal/ownfile"
)

//go:embed starter.yaml
var starterScenario string

const starterName = "scenario.yaml"

func newInitCommand(a *app) *cobra.Command {
	var operator bool
	command := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a commented scenario to start from",
		Long:  "Write a commented scenario to start from, by default to scenario.yaml. It never replaces a file.",
		Example: `  plimsoll init
  plimsoll init tests/scale.yaml
  plimsoll init --operator`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 1 {
				return a.writeStarter(args[0], operator)
			}
			return a.writeStarter(starterName, operator)
		},
	}
	command.Flags().BoolVar(&operator, "operator", false, "test the operator of the kubebuilder project in this folder")
	return command
}

func (a *app) writeStarter(path string, forOperator bool) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, starterName)
	}
	text := starterScenario
	if forOperator {
		tailored, err := kubebuilder.Scenario(".", path)
		if err != nil {
			return err
		}
		text = tailored
	}
	err := ownfile.Write(path, []byte(text), ownfile.Shared)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s is there already: name another file", path)
	}
	if err != nil {
		return err
	}
	a.printf("Wrote %s. Run it with: plimsoll run %[1]s\n", path)
	return nil
}
