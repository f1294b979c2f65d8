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
)

//go:embed starter.yaml
var starterScenario string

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
			path := append(args, "scenario.yaml")[0]
			if info, err := os.Stat(path); err == nil && info.IsDir() {
				path = filepath.Join(path, "scenario.yaml")
			}
			text := starterScenario
			if operator {
				var err error
				if text, err = kubebuilder.Scenario(".", path); err != nil {
					return err
				}
			}
			if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
				return err
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s is there already: name another file", path)
			} else if err != nil {
				return err
			}
			_, err = file.WriteString(text)
			if err = errors.Join(err, file.Close()); err == nil {
				fmt.Fprintf(a.stdout, "Wrote %s. Run it with: plimsoll run --strict-warnings %[1]s\n", path)
			}
			return err
		},
	}
	command.Flags().BoolVar(&operator, "operator", false, "test the operator of the kubebuilder project in this folder")
	return command
}
