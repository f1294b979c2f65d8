package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios"
)

// addCompletions teaches the shell the bundled scenarios, the methods and the providers.
func (a *app) addCompletions(root *cobra.Command) {
	methods := func() []string {
		var names []string
		for _, method := range a.methods() {
			names = append(names, method.Name)
		}
		return names
	}
	topics := func() []string { return append(scenarios.Bundled(), methods()...) }
	providers := func() []string { return []string{clusters.Local, clusters.Kind} }
	for _, command := range root.Commands() {
		switch command.Name() {
		case "run", "search", "observe", "validate", "render":
			command.ValidArgsFunction = completeFrom(scenarios.Bundled, cobra.ShellCompDirectiveDefault)
		case "explain":
			command.ValidArgsFunction = completeFrom(topics, cobra.ShellCompDirectiveNoFileComp)
		}
		// The only error is that the command has no such flag.
		_ = command.RegisterFlagCompletionFunc("cluster", completeFrom(providers, cobra.ShellCompDirectiveNoFileComp))
		_ = command.RegisterFlagCompletionFunc("measure", completeFrom(methods, cobra.ShellCompDirectiveNoFileComp))
	}
}

// addBuiltInCommands adds cobra's help and completion commands early, to give them examples.
func addBuiltInCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		switch command.Name() {
		case "help":
			command.Example = "  plimsoll help run"
		case "completion":
			command.Example = "  source <(plimsoll completion bash)"
			for _, shell := range command.Commands() {
				shell.Example = "  " + shell.CommandPath() + " > FILE"
			}
		}
	}
}

// completeFrom offers only the words that fit, so that a shell can go on to file names when none does.
func completeFrom(words func() []string, directive cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return slices.DeleteFunc(words(), func(word string) bool { return !strings.HasPrefix(word, typed) }), directive
	}
}
