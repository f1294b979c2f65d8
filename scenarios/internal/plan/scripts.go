package plan

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// stopScriptsAtFailure gives -e to the shell in each param with the tag `command`, as the exec step does.
// The scripts of a ClusterLoader2 file run as ClusterLoader2 would run them.
func (l *loader) stopScriptsAtFailure(method framework.Method, params *userfile.Node) *userfile.Node {
	if !l.Strict {
		return params
	}
	params = params.Copy()
	for _, field := range paramFields(method) {
		command := params.GetFold(field.Key)
		if field.Tag.Get("command") == "" || command == nil || command.Kind != userfile.List {
			continue
		}
		var words steps.Command
		for _, word := range command.Children {
			words = append(words, word.Text)
		}
		if at := words.ScriptFlagIndex(); at > 0 {
			command.Children = slices.Insert(command.Children, at, userfile.NewScalar("-e"))
		}
	}
	return params
}
