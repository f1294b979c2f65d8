package reference

import (
	"embed"
	"io/fs"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
)

// ruleFiles has the rules that a key's help has no room for. A file is named after a method,
// a part of the format, or a topic of its own. It is read in a terminal too, so it has no links.
//
//go:embed rules/*.md
var ruleFiles embed.FS

// rules returns Markdown that starts with an empty line, or nothing.
func rules(name string) string {
	text, err := ruleFiles.ReadFile("rules/" + name + ".md")
	if err != nil {
		return ""
	}
	return "\n" + string(text)
}

func plainRules(name string) string { return strings.ReplaceAll(rules(name), "\n#### ", "\n") }

// otherTopics lists the rules that belong to no method and no part of the format.
func (c Catalog) otherTopics() []string {
	var names []string
	files, _ := fs.ReadDir(ruleFiles, "rules") // it is embedded
	parts := sections()
	for _, file := range files {
		name := strings.TrimSuffix(file.Name(), ".md")
		if !slices.ContainsFunc(c.Methods, func(m framework.Method) bool { return m.Name == name }) &&
			!slices.ContainsFunc(parts, func(s section) bool { return s.name == name }) {
			names = append(names, name)
		}
	}
	return names
}
