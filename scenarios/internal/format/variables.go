package format

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/expand"
)

const (
	nodesVariable    = "Nodes"
	registryVariable = "ImageRegistry"
)

// readVariables gathers the values from outside: override files, then the environment, then --set.
func (l *loader) readVariables() error {
	l.outside = map[string]any{}
	for _, file := range l.options.Overrides {
		data, err := userfile.Read(file)
		if err != nil {
			return err
		}
		root, err := userfile.Parser{Warn: l.warn}.ParseOne(file, data)
		if err != nil {
			return err
		} else if root.Kind != userfile.Map && !root.IsNull() {
			return root.At.Errorf("an overrides file is a map of variables, not %s", root.Kind)
		}
		root.TakeOldBooleans()
		for _, entry := range root.Children {
			value := expand.Variable(entry.Value())
			// A number is the same in quotes or not, and prints as it was written.
			if _, isNumber := userfile.Number(entry.Text); isNumber && !strings.ContainsAny(entry.Text, "eE_") {
				value = typed(entry.Text)
			}
			l.outside[entry.Key] = value
		}
	}
	for _, pair := range l.options.Environ {
		if key, value, _ := strings.Cut(pair, "="); strings.HasPrefix(key, "CL2_") {
			l.outside[key] = typed(value)
		}
	}
	for _, pair := range l.options.Set {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return fmt.Errorf("--set %q is not KEY=VALUE", pair)
		} else if key == nodesVariable {
			return fmt.Errorf("--set %s: use --nodes", pair)
		}
		l.outside[key] = typed(value)
	}
	if l.options.ImageRegistry != "" {
		l.outside[registryVariable] = l.options.ImageRegistry
	}
	delete(l.outside, nodesVariable)
	l.untrusted = expand.Untrusted(l.outside)
	l.globals = map[string]any{registryVariable: "registry.k8s.io"}
	maps.Copy(l.globals, l.outside)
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

// variablesFor returns the globals with more on top, and finds .Nodes if the template reads it.
func (l *loader) variablesFor(t *expand.Template, more map[string]any) (map[string]any, error) {
	if _, reads := t.Variables[nodesVariable]; reads {
		if err := l.settleNodes(); err != nil {
			return nil, err
		}
	}
	variables := maps.Clone(l.globals)
	for key, value := range more {
		variables[key] = expand.Variable(value)
	}
	return variables, nil
}

var credentialName = regexp.MustCompile(`(?i)passw|token|secret|credential|key$`)

// recordValues keeps the outside values that the scenario reads, for the report, and warns of a --set that it does not.
func (l *loader) recordValues(s *Scenario) {
	s.Variables, s.Values = map[string]string{}, map[string]string{}
	for _, file := range slices.Sorted(maps.Keys(l.templates)) {
		for name, fallback := range l.templates[file].Variables {
			s.Variables[name] = cmp.Or(s.Variables[name], fallback)
		}
	}
	for name, value := range l.outside {
		if _, read := s.Variables[name]; !read {
			continue
		}
		text := fmt.Sprint(value)
		_, isText := value.(string)
		inSecret := slices.ContainsFunc(l.secrets, func(secret string) bool { return strings.Contains(secret, text) })
		if isText && credentialName.MatchString(name) || inSecret && (isText || len(text) > 3) {
			text = "(hidden)"
		}
		s.Values[name] = text
	}
	for _, pair := range l.options.Set {
		name, _, _ := strings.Cut(pair, "=")
		if _, read := s.Variables[name]; !read {
			hint := userfile.Hint(name, slices.Sorted(maps.Keys(s.Variables)))
			l.warn(fmt.Errorf("--set %s has no effect, as the scenario does not read it%s", name, hint))
		}
	}
}
