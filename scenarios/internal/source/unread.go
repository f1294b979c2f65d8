package source

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// setting is one place that sets a variable from outside.
type setting struct {
	name string
	at   Position
	from int
}

const (
	fromFile = iota
	fromEnvironment
	fromFlag
)

func (r *Reader) set(s setting, value any) {
	r.outside[s.name] = value
	r.settings = append(r.settings, s)
	eachScalar(s.name, value, r.Redactor.AddNamed)
}

// WarnOfUnusedSettings names the variables from outside that have reached no template. Call it last.
// The environment serves many scenarios, so there it names only what looks like a slip.
func (r *Reader) WarnOfUnusedSettings() {
	read := slices.Sorted(maps.Keys(r.Variables()))
	for _, s := range r.settings {
		what := []string{fmt.Sprintf("%q", s.name), "$" + s.name, "--set " + s.name}[s.from]
		switch {
		case s.name == NodesVariable:
			r.Warnf(s.at, "%s has no effect: use --nodes", what)
		case r.used[s.name], s.from == fromEnvironment && !slipFor(s.name, read, r.outside):
		case slices.Contains(read, s.name):
			r.Warnf(s.at, "%s has no effect, as the scenario gives that variable a value of its own", what)
		default:
			r.Warnf(s.at, "%s has no effect, as the scenario does not read it%s", what, userfile.Hint(s.name, read))
		}
	}
}

// WarnOfUnread names the variables, given under a key, that no template at or below a resolved path reads.
// ClusterLoader2's configs pass many such, so in them it names only what looks like a slip.
func (r *Reader) WarnOfUnread(given map[string]any, path string, where userfile.Source, key []string, builtIn ...string) {
	if len(given) == 0 {
		return
	}
	var read []string
	for file, t := range r.templates {
		if below, ok := strings.CutPrefix(file, path); path != "" && ok && (below == "" || os.IsPathSeparator(below[0])) {
			read = slices.AppendSeq(read, maps.Keys(t.Variables))
		}
	}
	slices.Sort(read)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		at := where.Of(append(slices.Clip(key), name)...)
		switch {
		case slices.Contains(builtIn, name):
			r.Warnf(at, "%q has no effect, as the phase sets that variable", name)
		case !slices.Contains(read, name) && (r.Strict || slipFor(name, read, given)):
			r.Warnf(at, "%q has no effect, as %s does not read it%s", name, cmp.Or(path, "an inline manifest"), userfile.Hint(name, read))
		}
	}
}

// slipFor reports whether a name is close to one that is read and not set.
func slipFor(name string, read []string, set map[string]any) bool {
	return slices.ContainsFunc(read, func(other string) bool {
		_, isSet := set[other]
		return !isSet && userfile.Near(name, other)
	})
}
