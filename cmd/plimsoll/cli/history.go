package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/scenarios"
)

func newHistoryCommand(a *app) *cobra.Command {
	var object reports.Object
	var output string
	command := &cobra.Command{
		Use:   "history DIR KIND/NAME",
		Short: "Show one object's life from a run's recording",
		Long: "Show each change of an object as a short difference, among steps, faults, its Events and its children's milestones.\n" +
			"The writes and refusals of a process under test are shown too.",
		Example: `  plimsoll history report Deployment/web -n shop`,
		Args:    cobra.ExactArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			object.Kind, object.Name, _ = strings.Cut(args[1], "/")
			if object.Kind == "" || object.Name == "" {
				return fmt.Errorf("%q is not KIND/NAME", args[1])
			}
			if output != "text" && output != "json" {
				return fmt.Errorf("--output is %q: use text or json", output)
			}
			histories, run, err := scenarios.History(command.Context(), args[0], object)
			if errors.Is(err, recording.ErrCut) {
				fmt.Fprintln(a.stderr, "warning:", err)
			} else if err != nil {
				return err
			}
			histories = redact.Copy(a.redactor, histories)
			if output == "json" {
				encoder := json.NewEncoder(a.stdout)
				encoder.SetIndent("", "  ")
				return encoder.Encode(histories)
			}
			return render.Histories(a.stdout, redact.Copy(a.redactor, run), histories)
		},
	}
	flags := command.Flags()
	flags.StringVarP(&object.Namespace, "namespace", "n", "", "the object's namespace (default: every one that has such an object)")
	flags.StringVar(&object.Cluster, "cluster", "", "the name of its cluster in the run (default: every one)")
	flags.StringVarP(&output, "output", "o", "text", "text or json")
	return command
}

// pointToHistory ends the summary of a run that did not pass with the command that shows the history of the first object that it names.
func (a *app) pointToHistory(format, dir string, report *reports.Report) {
	isSummary := format == "brief" || format == "text"
	if !isSummary || report.Verdict == reports.Pass || len(report.Histories) == 0 {
		return
	}
	object := report.Histories[0].Object
	words := []string{"plimsoll", "history", dir, object.Kind + "/" + object.Name}
	if object.Namespace != "" {
		words = append(words, "-n", object.Namespace)
	}
	a.printf("\nTo see what happened:\n  %s\n", shellescape.QuoteCommand(words))
}
