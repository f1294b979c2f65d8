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

// A variable that misses its template leaves a default in force, which may be a looser limit.
// So one that nothing reads is an error. The exceptions are ClusterLoader2's habits: its configs share their overrides files
// and pass on variables that nothing reads. There, only a near miss is an error.

// setting is one place that sets a variable from outside.
type setting struct {
	name string
	at   Position
	from settingSource
}

// settingSource is a kind of place. Each outranks those before it.
type settingSource int

const (
	fromFile settingSource = iota
	fromEnvironment
	fromFlag
)

func (s setting) String() string {
	switch s.from {
	case fromEnvironment:
		return "$" + s.name
	case fromFlag:
		return "--set " + s.name
	}
	return fmt.Sprintf("%q", s.name)
}

func (r *Reader) set(s setting, value any) {
	r.outside[s.name] = value
	r.settings = append(r.settings, s)
	eachScalar(s.name, value, r.Redactor.AddNamed)
}

// CheckSettings records a problem for each variable from outside that has reached no template. Call it last.
func (r *Reader) CheckSettings() {
	read := slices.Sorted(maps.Keys(r.Variables()))
	for _, s := range r.settings {
		at := cmp.Or(s.at, Position{File: r.file})
		report := r.Doubtf
		if s.from == fromFlag {
			report = r.Failf
		}
		meant := nearMiss(s.name, read, func(other string) bool { return r.isSetAnyway(s, other) })
		switch {
		case s.name == NodesVariable:
			report(at, "%s has no effect: use --nodes", s)
		case r.used[s.name] && r.outside[s.name] == nil:
			r.Failf(at, "%s has no value: give it one, or leave it out to take the default", s)
		case r.used[s.name]:
		case slices.Contains(read, s.name):
			report(at, "%s has no effect, as the scenario gives that variable a value of its own", s)
		case meant != "":
			r.Failf(at, "%s has no effect, as the scenario does not read it; did you mean %q?", s, meant)
		case s.from != fromEnvironment: // the environment serves many scenarios
			report(at, "%s has no effect, as the scenario does not read it%s", s, userfile.Hint(s.name, read))
		}
	}
}

// isSetAnyway reports whether a setting cannot have been meant for a variable, or would not have decided it:
// the variable is set in the same place, or in a place that outranks the setting's.
func (r *Reader) isSetAnyway(s setting, name string) bool {
	return slices.ContainsFunc(r.settings, func(other setting) bool {
		isSamePlace := other.from == s.from && other.at.File == s.at.File
		return other.name == name && (isSamePlace || other.from > s.from)
	})
}

// CheckRead records a problem for each variable, given under a key, that no template at or below a resolved path reads.
func (r *Reader) CheckRead(given map[string]any, path string, where userfile.Source, key []string, builtIn ...string) {
	if len(given) == 0 {
		return
	}
	read := r.variablesBelow(path)
	isTaken := func(name string) bool {
		_, isGiven := given[name]
		return isGiven || slices.Contains(builtIn, name)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		at := where.Of(append(slices.Clip(key), name)...)
		unread := fmt.Sprintf("%q has no effect, as %s does not read it", name, cmp.Or(path, "an inline manifest"))
		meant := nearMiss(name, read, isTaken)
		switch {
		case slices.Contains(builtIn, name):
			r.Doubtf(at, "%q has no effect, as the phase sets that variable", name)
		case slices.Contains(read, name):
		case meant != "":
			r.Failf(at, "%s; did you mean %q?", unread, meant)
		case r.Strict:
			r.Failf(at, "%s%s", unread, userfile.Hint(name, read))
		}
	}
}

// variablesBelow lists the variables that the templates at or below a resolved path read.
func (r *Reader) variablesBelow(path string) []string {
	var read []string
	for file, t := range r.templates {
		below, hasPrefix := strings.CutPrefix(file, path)
		if path != "" && hasPrefix && (below == "" || os.IsPathSeparator(below[0])) {
			read = slices.AppendSeq(read, maps.Keys(t.Variables))
		}
	}
	slices.Sort(read)
	return read
}

// nearMiss returns the variable that a name was probably meant to be, or nothing.
// It allows for a typing error, another letter case or separator, and a missing or extra CL2_.
func nearMiss(name string, read []string, isTaken func(string) bool) string {
	separators := strings.NewReplacer("_", "", "-", "", ".", "")
	bare := func(name string) string { return separators.Replace(strings.TrimPrefix(strings.ToUpper(name), "CL2_")) }
	bareName := bare(name)
	for _, other := range read {
		if !isTaken(other) && (userfile.Near(name, other) || bareName == bare(other)) {
			return other
		}
	}
	return ""
}
