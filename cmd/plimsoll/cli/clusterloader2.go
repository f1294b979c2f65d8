package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/clusterloader2"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/reports/store"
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
		Use: "plimsoll --testconfig=FILE",
		Short: "Run ClusterLoader2 tests with ClusterLoader2's flags. " +
			"Its others are ignored, with a warning.",
		Example: "  plimsoll --testconfig=testing/load/config.yaml --provider=kind " +
			"--kubeconfig=$HOME/.kube/config --report-dir=results",
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := flags.readEnvironment(command.Flags()); err != nil {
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
	root, err := flags.reportDir(tests[0].scenario)
	if err != nil {
		return err
	}
	folder := clusterloader2.NewFolder(root)
	if err := writeGeneratedConfigs(folder, tests); err != nil {
		return fmt.Errorf("the report folder cannot be written: %w", err)
	}
	if flags.dryRun {
		for _, test := range tests {
			a.warn(test.scenario.Warnings()...)
		}
		a.printf("The tests are valid. Their expanded configs are in %s\n", root)
		return nil
	}
	// Plimsoll's own report goes straight into the folder only if it is the first and only one there.
	inRoot := len(tests) == 1 && isFreeForAReport(root)
	var verdicts []reports.Verdict
	var problems []error
	for _, test := range tests {
		report, err := a.runLoaderTest(ctx, flags, test, root, inRoot)
		if report != nil && inRoot {
			replaceOwnJUnit(folder, report)
		}
		done := a.describeLoaderTest(test, report, err)
		verdicts = append(verdicts, done.Report.Verdict)
		// Written after each test, so that a suite that is killed keeps what it has.
		problems = append(problems, err, folder.Add(done), ctx.Err())
		if ctx.Err() != nil {
			break
		}
	}
	if path := folder.JUnitPath(); path != "" && filepath.Base(path) != "junit.xml" {
		a.warn("junit.xml was there already, so the results of this run are in " + path)
	}
	return cmp.Or(errors.Join(problems...), exitFor(reports.Worst(verdicts...)))
}

func isFreeForAReport(dir string) bool {
	return !slices.ContainsFunc([]string{store.FileName, "junit.xml", "report.html", recording.FileName}, func(name string) bool {
		return ownfile.CheckFree(filepath.Join(dir, name)) != nil
	})
}

// replaceOwnJUnit lets ClusterLoader2's junit.xml take the place of the one that the run has just written.
func replaceOwnJUnit(folder *clusterloader2.Folder, report *reports.Report) {
	var written bytes.Buffer
	if render.Write(&written, "junit", report) == nil {
		folder.ReplaceJUnit(written.Bytes())
	}
}

func (a *app) runLoaderTest(ctx context.Context, flags *loaderFlags, test loaderTest, root string, inRoot bool) (*reports.Report, error) {
	dir := root
	if !inRoot {
		next, err := store.NextDir(root, "run")
		if err != nil {
			return nil, err
		}
		dir = next
	}
	view := a.newRunView(&flags.runFlags)
	report, err := scenarios.Run(ctx, test.scenario, view.start(dir, test.scenario.Warnings()))
	return report, view.end(report, err)
}

// describeLoaderTest takes what runLoaderTest returned. A test that has no report is inconclusive.
func (a *app) describeLoaderTest(test loaderTest, report *reports.Report, err error) clusterloader2.Test {
	done := clusterloader2.Test{ConfigPath: test.ConfigPath, ID: test.Identifier, Identifiers: test.scenario.Identifiers()}
	done.Report = &reports.Report{Verdict: reports.Inconclusive, Reason: fmt.Sprint(err), Run: reports.Run{Scenario: test.scenario.Name()}}
	done = redact.Copy(a.redactor, done)
	if report != nil {
		done.Report = report
	}
	return done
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
		tests, err = readSuite(flags.suite)
		if err != nil {
			return nil, err
		}
	}
	for i, test := range tests {
		own := options
		own.Overrides = slices.Concat(options.Overrides, test.OverridePaths)
		tests[i].scenario, err = scenarios.Load(test.ConfigPath, own)
		if err != nil && flags.suite != "" {
			return nil, test.At.Errorf("%w", err)
		}
		if err != nil {
			return nil, err
		}
	}
	return tests, nil
}

// readSuite refuses a key that it does not know, since that may be meant to name the overrides that hold a limit.
func readSuite(path string) ([]loaderTest, error) {
	data, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	root, err := userfile.Parser{}.ParseOne(path, data)
	if err != nil {
		return nil, err
	}
	var tests []loaderTest
	if err := new(userfile.Decoder).Decode(root, &tests); err != nil {
		return nil, err
	}
	if len(tests) == 0 {
		return nil, root.At.Errorf("the suite has no tests")
	}
	for _, test := range tests {
		if test.ConfigPath == "" {
			return nil, test.At.Errorf("the test has no configPath")
		}
		if strings.Contains(test.Identifier, "_") {
			return nil, test.At.Errorf("identifier %q has an underscore, which separates the parts of a summary's name", test.Identifier)
		}
	}
	return tests, nil
}

func writeGeneratedConfigs(folder *clusterloader2.Folder, tests []loaderTest) error {
	for _, test := range tests {
		config, err := test.scenario.Render("yaml")
		if err != nil {
			return err
		}
		if err := folder.WriteConfig(test.scenario.Name(), test.Identifier, config); err != nil {
			return err
		}
	}
	return nil
}
