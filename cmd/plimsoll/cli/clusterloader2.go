package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/clusterloader2"
	"github.com/plimsoll/plimsoll/scenarios"
)

// loaderTest is an entry of a suite, or a --testconfig.
type loaderTest struct {
	At            userfile.Position `json:"-"`
	Identifier    string            `json:"identifier"`
	ConfigPath    string            `json:"configPath"`
	OverridePaths []string          `json:"overridePaths"`

	scenario *scenarios.Scenario
}

// runAsClusterLoader2 takes ClusterLoader2's command line, and like it knows only the exit codes 0 and 1.
func (a *app) runAsClusterLoader2(ctx context.Context, args []string) error {
	var flags loaderFlags
	command := &cobra.Command{
		Use:           "plimsoll --testconfig=FILE",
		Short:         "Run ClusterLoader2 tests with ClusterLoader2's flags. Those not listed here are ignored, with a warning.",
		Example:       "  plimsoll --testconfig=testing/load/config.yaml --provider=kind --kubeconfig=$HOME/.kube/config --report-dir=results",
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := flags.settle(command.Flags()); err != nil {
				return err
			}
			return a.runLoaderTests(command.Context(), &flags)
		},
	}
	flags.register(command)
	command.InitDefaultHelpFlag()
	command.SetOut(a.stdout)
	command.SetErr(a.stderr)
	args, warnings, err := withoutForeignFlags(command.Flags(), args)
	if err == nil {
		flags.load.Warnings = warnings
		command.SetArgs(args)
		err = command.ExecuteContext(ctx)
	}
	if err != nil {
		return exitWith(exitFail, err)
	}
	return nil
}

func (a *app) runLoaderTests(ctx context.Context, flags *loaderFlags) error {
	tests, err := a.loadLoaderTests(ctx, flags)
	if err != nil {
		return err
	}
	root, err := flags.reportRoot(tests[0].scenario)
	if err == nil {
		err = writeGeneratedConfigs(root, tests)
	}
	if err != nil {
		return fmt.Errorf("the report folder cannot be written: %w", err)
	}
	if flags.dryRun {
		for _, test := range tests {
			a.warn(test.scenario.Warnings()...)
		}
		fmt.Fprintln(a.stdout, "The tests are valid. Their expanded configs are in", root)
		return nil
	}
	var done []clusterloader2.Test
	var verdicts []reports.Verdict
	var problems []error
	for _, test := range tests {
		report, err := a.runLoaderTest(ctx, flags, test, root, len(tests) == 1)
		if problems = append(problems, err); report == nil {
			report = &reports.Report{Verdict: reports.Inconclusive, Reason: fmt.Sprint(err), Run: reports.Run{Scenario: test.scenario.Name()}}
		}
		verdicts = append(verdicts, report.Verdict)
		done = append(done, clusterloader2.Test{Report: report, ConfigPath: test.ConfigPath, ID: test.Identifier, Calls: test.scenario.Identifiers()})
		// Written after each test, so that a suite that is killed keeps what it has.
		if problems = append(problems, clusterloader2.Write(root, done...)); ctx.Err() != nil {
			problems = append(problems, ctx.Err())
			break
		}
	}
	return cmp.Or(errors.Join(problems...), exitFor(reports.Worst(verdicts...)))
}

// runLoaderTest puts Plimsoll's own report straight into the folder only if it is the first and only one there.
func (a *app) runLoaderTest(ctx context.Context, flags *loaderFlags, test loaderTest, dir string, alone bool) (*reports.Report, error) {
	if _, err := os.Stat(filepath.Join(dir, "report.json")); err == nil || !alone {
		if dir, err = nextRunDir(dir); err != nil {
			return nil, err
		}
	}
	return a.perform(test.scenario, &flags.runFlags, dir, false, func(options scenarios.RunOptions) (*reports.Report, error) {
		return scenarios.Run(ctx, test.scenario, options)
	})
}

// loadLoaderTests checks every test before the first one runs.
func (a *app) loadLoaderTests(ctx context.Context, flags *loaderFlags) ([]loaderTest, error) {
	options, err := flags.loadOptions(ctx, a)
	if err != nil {
		return nil, err
	}
	var tests []loaderTest
	for _, path := range flags.configs {
		tests = append(tests, loaderTest{ConfigPath: path})
	}
	if flags.suite != "" {
		if tests, err = readSuite(flags.suite, func(err error) { options.Warnings = append(options.Warnings, err.Error()) }); err != nil {
			return nil, err
		}
	}
	for i, test := range tests {
		own := options
		own.Overrides = slices.Concat(options.Overrides, test.OverridePaths)
		if tests[i].scenario, err = scenarios.Load(test.ConfigPath, own); err != nil && test.At.File != "" {
			return nil, test.At.Errorf("%w", err)
		} else if err != nil {
			return nil, err
		}
	}
	return tests, nil
}

func readSuite(path string, warn func(error)) ([]loaderTest, error) {
	data, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	root, err := userfile.Parser{Warn: warn}.ParseOne(path, data)
	if err != nil {
		return nil, err
	}
	var tests []loaderTest
	if err := (&userfile.Decoder{Warn: warn}).Decode(root, &tests); err != nil {
		return nil, err
	} else if len(tests) == 0 {
		return nil, root.At.Errorf("the suite has no tests")
	}
	for _, test := range tests {
		if test.ConfigPath == "" {
			return nil, test.At.Errorf("the test has no configPath")
		} else if strings.Contains(test.Identifier, "_") {
			return nil, test.At.Errorf("identifier %q has an underscore, which separates the parts of a summary's name", test.Identifier)
		}
	}
	return tests, nil
}

var pathSeparators = regexp.MustCompile(`[/\\\x00-\x1f]`)

func writeGeneratedConfigs(dir string, tests []loaderTest) error {
	err := os.MkdirAll(dir, 0o777)
	for _, test := range tests {
		var text []byte
		if err == nil {
			text, err = test.scenario.Render("yaml")
		}
		name := strings.TrimSuffix("generatedConfig_"+test.scenario.Name()+"_"+test.Identifier, "_") + ".yaml"
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, pathSeparators.ReplaceAllString(name, "-")), text, 0o666)
		}
	}
	return err
}
