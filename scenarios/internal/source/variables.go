package source

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
)

const (
	// NodesVariable is the number of nodes, which only the cluster decides.
	NodesVariable       = "Nodes"
	registryVariable    = "ImageRegistry"
	clusterFlagVariable = "ClusterFlag"
)

// ReadVariables gathers the values from outside: override files, then the environment, then --set.
func (r *Reader) ReadVariables(overrides, environ, set []string, registry string) error {
	// Commands inherit the process's environment. A message about a wrong --set may quote it.
	r.Redactor.AddEnviron(slices.Concat(os.Environ(), environ, set))
	for _, file := range overrides {
		if err := r.readOverrides(file); err != nil {
			return err
		}
	}
	for _, pair := range environ {
		if key, value, _ := strings.Cut(pair, "="); strings.HasPrefix(key, "CL2_") {
			r.set(setting{name: key, from: fromEnvironment}, typed(value))
		}
	}
	for _, pair := range set {
		if err := r.readFlag(pair); err != nil {
			return err
		}
	}
	if registry != "" {
		r.outside[registryVariable] = registry
	}
	delete(r.outside, NodesVariable)
	r.untrusted.Add(r.outside)
	return nil
}

func (r *Reader) readOverrides(file string) error {
	data, err := userfile.Read(file)
	if err != nil {
		return err
	}
	root, err := userfile.Parser{}.ParseOne(file, data)
	if err != nil {
		return err
	}
	if root.Kind != userfile.Map && !root.IsNull() {
		return root.At.Errorf("an overrides file is a map of variables: %w", userfile.WrongShape(root, userfile.Map))
	}
	root.TakeOldBooleans()
	for _, entry := range root.Children {
		value := expand.Variable(entry.Value())
		// A number is the same in quotes or not, and prints as it was written.
		if _, isNumber := userfile.Number(entry.Text); isNumber && !strings.ContainsAny(entry.Text, "eE_") {
			value = typed(entry.Text)
		}
		r.set(setting{entry.Key, entry.At, fromFile}, value)
	}
	return nil
}

// afterName matches all from the first character that a variable's name cannot have.
var afterName = regexp.MustCompile(`(?s)(\W).+`)

// readFlag takes the KEY=VALUE of one --set.
func (r *Reader) readFlag(pair string) error {
	key, value, hasValue := strings.Cut(pair, "=")
	if !hasValue || key == "" {
		// What follows the name may be a secret.
		return fmt.Errorf("--set %q is not KEY=VALUE", afterName.ReplaceAllString(pair, "$1..."))
	}
	if key == NodesVariable {
		return fmt.Errorf("--set %s: use --nodes", pair)
	}
	flag := setting{name: key, from: fromFlag}
	if slices.Contains(r.settings, flag) && r.outside[key] != typed(value) {
		return fmt.Errorf("--set %s is given twice, with different values", key)
	}
	r.set(flag, typed(value))
	return nil
}

// typed reads a value from the command line or the environment. A number that would print differently,
// such as the version 1.30 or the commit 1234e56, stays text, which arithmetic and comparisons take too.
func typed(text string) any {
	switch number, _ := userfile.Number(text); v := number.(type) {
	case int64:
		if strconv.FormatInt(v, 10) == text {
			return int(v)
		}
	case float64:
		if strconv.FormatFloat(v, 'f', -1, 64) == text || v == 0 && strings.HasPrefix(text, "0.") && strings.Trim(text, "0.") == "" {
			return v
		}
	}
	if strings.EqualFold(text, "true") || strings.EqualFold(text, "false") {
		return strings.EqualFold(text, "true")
	}
	return text
}

// ObjectVariables are those that a phase gives each object template, whatever else has their names.
func ObjectVariables() []string { return []string{"Name", "BaseName", "Namespace", "Index"} }

// variablesFor returns the variables from outside with more on top, and .Nodes if the template reads it.
// The caller sets those that are builtIn.
func (r *Reader) variablesFor(t *expand.Template, more map[string]any, builtIn ...string) (variables map[string]any, err error) {
	variables = map[string]any{registryVariable: "registry.k8s.io", clusterFlagVariable: r.ClusterFlag}
	maps.Copy(variables, r.outside)
	if _, reads := t.Variables[NodesVariable]; reads {
		variables[NodesVariable], err = r.Nodes()
	}
	for key, value := range more {
		variables[key] = expand.Variable(value)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Variables)) {
		if _, replaced := more[name]; !replaced && !slices.Contains(builtIn, name) {
			r.used[name] = true
		}
		if fallback, err := strconv.Unquote(t.Variables[name]); err == nil {
			r.Redactor.AddNamed(name, fallback)
		}
		r.readSwitch(variables, name, t.Variables[name])
	}
	return variables, err
}

// readSwitch turns a text such as "off" into a boolean, if the variable's default is true or false.
func (r *Reader) readSwitch(variables map[string]any, name, fallback string) {
	text, _ := variables[name].(string)
	isSwitch := fallback == "true" || fallback == "false"
	if !isSwitch || text == "" {
		return
	}
	if on, ok := expand.Switch(text); ok {
		variables[name] = on
	} else {
		r.Failf(Position{File: r.file}, "%s is a switch: write true or false", name)
	}
}

// Variables lists those that the templates so far read, each with its default as written.
func (r *Reader) Variables() map[string]string {
	all := map[string]string{}
	for _, file := range slices.Sorted(maps.Keys(r.templates)) {
		for name, fallback := range r.templates[file].Variables {
			all[name] = cmp.Or(all[name], fallback)
		}
	}
	return all
}
