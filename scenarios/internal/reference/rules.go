package reference

import (
	"embed"
	"io/fs"
	"path"
	"strings"
)

// ruleFiles holds the written part of each page, as rules/FOLDER/NAME.md. A file opens with an example,
// and gives its rules under "## " headings. Its links are relative to the generated page, docs/reference/FOLDER/NAME.md.
//
//go:embed rules/*/*.md
var ruleFiles embed.FS

// readRules splits a page's file at its first heading. Both parts are empty if there is no file, as for a user's own method.
func readRules(folder, name string) (opening, rules string) {
	text, err := ruleFiles.ReadFile(path.Join("rules", folder, name+".md"))
	if err != nil {
		return "", ""
	}
	opening, rules, hasRules := strings.Cut(string(text), "\n## ")
	if hasRules {
		rules = "## " + rules
	}
	return strings.TrimSpace(opening), strings.TrimSpace(rules)
}

// ruleNames lists the pages of a folder that have a file.
func ruleNames(folder string) []string {
	var names []string
	files, _ := fs.ReadDir(ruleFiles, path.Join("rules", folder)) // the folder is embedded
	for _, file := range files {
		names = append(names, strings.TrimSuffix(file.Name(), ".md"))
	}
	return names
}
