// Package ignore reads the lines of a scenario's `explore.ignore`, which name the differences that are no findings.
package ignore

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const forms = "write KIND, KIND/NAME, a field, or either of the first two and a field, such as Service/web metadata.labels"

var (
	objectForm = regexp.MustCompile(`^([A-Z][A-Za-z0-9]*)(?:/([^/\s]+))?$`)
	fieldForm  = regexp.MustCompile(`^[a-z][\w*-]*(\.[\w*/-]+|\[[^\[\]]+\])*$`)
	// brackets makes labels[app] and labels.app read the same.
	brackets = strings.NewReplacer("[", ".", "]", "")
)

// Rule exempts some objects, or one field of them with all that is below it.
type Rule struct {
	// Each of these is empty if the rule is about all.
	kind        string
	name, field *regexp.Regexp
}

// Parse reads a line of the form [KIND[/NAME]] [FIELD]. In a name or a field, * stands for any text.
func Parse(line string) (Rule, error) {
	var rule Rule
	field := strings.TrimSpace(line)
	if field == "" {
		return rule, errors.New("the line is empty: " + forms)
	}
	first, rest, _ := strings.Cut(field, " ")
	if object := objectForm.FindStringSubmatch(first); object != nil {
		rule.kind, field = object[1], strings.TrimSpace(rest)
		if object[2] != "" {
			rule.name = glob(object[2], "$")
		}
	}
	if field == "" {
		return rule, nil
	}
	if !fieldForm.MatchString(field) {
		return rule, fmt.Errorf("%q names no object and no field: %s", line, forms)
	}
	rule.field = glob(brackets.Replace(field), `($|\.)`)
	return rule, nil
}

func glob(pattern, end string) *regexp.Regexp {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "")), `\*`, ".*") + end)
}

// Line returns the line that exempts exactly one field of an object, or the whole object if field is empty.
func Line(kind, name, field string) string { return strings.TrimSpace(kind + "/" + name + " " + field) }

// Rules are the lines of one scenario.
type Rules []Rule

// Covers reports whether a difference is exempt. field is empty if the difference is in whether the object exists.
func (rules Rules) Covers(kind, name, field string) bool {
	field = brackets.Replace(field)
	return slices.ContainsFunc(rules, func(r Rule) bool {
		return (r.kind == "" || r.kind == kind) && matches(r.name, name) && matches(r.field, field)
	})
}

func matches(pattern *regexp.Regexp, text string) bool {
	return pattern == nil || pattern.MatchString(text)
}
