package plan

import (
	"maps"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/source"
)

// About is what there is to know of a bundled scenario before running it.
type About struct {
	// Description is the file's own, or else the comment that it starts with.
	Description string
	// Variables are those that can be set, each with its default as written.
	Variables map[string]string
}

// Describe reads a bundled scenario as far as it can: one that needs a variable or a real cluster is still described.
func Describe(name string, options Options) About {
	options.Seed, options.Cluster.Provider = 1, clusters.Kind
	l := newLoader(options)
	l.bundledOnly = true
	_ = l.run(func(l *loader) error { return l.readScenario(name) }) // what was read before an error is enough
	about := About{Description: l.file.Description, Variables: map[string]string{}}
	file := l.Resolve(source.BundledFile)
	if t, err := l.Template(file); err == nil {
		maps.Copy(about.Variables, t.Variables)
	}
	delete(about.Variables, source.NodesVariable)
	if text, err := l.Read(file); err == nil && about.Description == "" {
		about.Description = firstComment(string(text))
	}
	about.Description = strings.Join(strings.Fields(about.Description), " ")
	return about
}

// firstComment returns the text of a file's first block of comment lines.
func firstComment(text string) string {
	var block string
	for line := range strings.Lines(text) {
		if comment, ok := strings.CutPrefix(line, "# "); ok {
			block += comment
		} else if block != "" {
			break
		}
	}
	return block
}
