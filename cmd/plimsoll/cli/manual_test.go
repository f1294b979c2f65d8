package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/internal/testing/manual"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/scenarios"
)

var inlineCommand = regexp.MustCompile("`((?:bin/)?plimsoll [^`]+)`")

func TestTheCommandsInTheManualAreValid(t *testing.T) {
	pages, dir := manual.Pages(t, "../../.."), t.TempDir()
	// These stand for what the reader has built or written. Nothing is run.
	t.Chdir(dir)
	if err := errors.Join(os.Mkdir("bin", 0o700), os.WriteFile("bin/operator", nil, 0o700),
		os.WriteFile("database.yaml", []byte("{apiVersion: example.com/v1, kind: Database, metadata: {name: a}}"), 0o600)); err != nil {
		t.Fatal(err)
	}
	checked := 0
	for _, page := range pages {
		check := func(shell string, whole bool) {
			for _, args := range manual.Commands(strings.ReplaceAll(shell, "$PWD", dir)) {
				checked++
				if err := checkCommand(args, whole); err != nil {
					t.Errorf("%s: plimsoll %s: %v", page.Path, strings.Join(args, " "), err)
				}
			}
		}
		for _, block := range page.Blocks {
			if block.Language == "sh" || block.Language == "console" {
				check(block.Text, true)
			}
		}
		for _, match := range inlineCommand.FindAllStringSubmatch(page.Prose, -1) {
			check(strings.ReplaceAll(match[1], "\n", " "), false)
		}
	}
	t.Logf("checked %d commands", checked)
	if checked == 0 {
		t.Fatal("the manual has no commands")
	}
}

func TestMistakesInTheManualsCommandsAreFound(t *testing.T) {
	t.Parallel()
	for shell, want := range map[string]string{
		"plimsoll rnu smoke":                                                "rnu",
		"plimsoll cluster upp":                                              "upp",
		"$ plimsoll run smoke \\\n --ndoes 3 # why":                         "ndoes",
		"git switch main && plimsoll compare base > out":                    "BASE and NEW",
		"  bin/plimsoll run smoek":                                          "smoek",
		"plimsoll run density --set 'Pdos=1'":                               "Pdos",
		"plimsoll report out --format htm":                                  "htm",
		"plimsoll explain LeaseCuont":                                       "LeaseCuont",
		"plimsoll observe --for 1s --measure LeaseCount -e 'exipred == 0'":  "exipred",
		"plimsoll --testconfig=config.yaml --provider=kind --kubeconfg=abc": "kubeconfg",
	} {
		commands := manual.Commands(shell)
		if len(commands) != 1 {
			t.Errorf("%q: found %q", shell, commands)
		} else if err := checkCommand(commands[0], true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", shell, err)
		}
	}
}

// checkCommand parses a command line, and runs nothing. One that is not whole, as in a sentence, may lack its arguments.
func checkCommand(args []string, whole bool) error {
	if isLoaderCall(args) {
		command := &cobra.Command{}
		new(loaderFlags).register(command)
		kept, ignored, err := withoutForeignFlags(command.Flags(), args)
		if err == nil && len(ignored) > 0 {
			err = errors.New(ignored[0])
		}
		return errors.Join(err, command.ParseFlags(kept))
	}
	command, rest, err := newRootCommand(&app{stdout: io.Discard, stderr: io.Discard}).Find(args)
	if err != nil {
		return err
	}
	command.InitDefaultHelpFlag()
	if err := command.ParseFlags(rest); err != nil {
		return err
	}
	rest = command.Flags().Args()
	switch {
	case len(rest) == 0 && !whole:
		return nil
	case command.HasSubCommands() && len(rest) > 0:
		return fmt.Errorf("there is no subcommand %q", rest[0])
	}
	if err := errors.Join(command.ValidateArgs(rest), command.ValidateRequiredFlags(), command.ValidateFlagGroups()); err != nil {
		return err
	}
	return checkNames(command, rest)
}

// checkNames checks what a command line names of Plimsoll's own. Files, and placeholders in capitals, are the reader's.
func checkNames(command *cobra.Command, args []string) error {
	list := func(flag string) []string {
		values, _ := command.Flags().GetStringArray(flag) // not every command has it
		return values
	}
	if format := command.Flags().Lookup("format"); format != nil && format.Changed && !slices.Contains(render.Formats(), format.Value.String()) {
		return fmt.Errorf("there is no format %q", format.Value)
	}
	options := scenarios.LoadOptions{Methods: scenarios.Methods(), Set: list("set"), StrictWarnings: true}
	var err error
	switch name := command.Name(); {
	case len(list("measure")) > 0:
		_, err = scenarios.LoadObservation(scenarios.Observation{Measure: list("measure"), Expect: list("expect")}, options)
	case len(args) == 0 || strings.Contains(args[0], ".") || args[0] == strings.ToUpper(args[0]):
	case name == "explain":
		_, err = scenarios.Explain(args[0], options.Methods)
	case slices.Contains([]string{"run", "search", "validate", "render"}, name):
		for _, vary := range list("vary") {
			low, _, _ := strings.Cut(vary, "..")
			options.Set = append(options.Set, low)
		}
		options.Cluster.Provider, _ = command.Flags().GetString("cluster")
		_, err = scenarios.Load(args[0], options)
	}
	return err
}
