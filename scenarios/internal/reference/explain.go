package reference

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Topics lists the names that [Catalog.Explain] takes.
func (c Catalog) Topics() []string {
	topics := append(pageNames(c.pages()), c.skippedNames()...)
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Explain returns the pages with a name, in any letter case, as text for a terminal. With no name it lists all pages.
func (c Catalog) Explain(name string) (string, error) {
	if name == "" {
		return c.overview(), nil
	}
	isAsked := func(other string) bool { return strings.EqualFold(other, name) }
	var texts []string
	for _, p := range c.pagesWhere(isAsked) {
		texts = append(texts, p.text())
	}
	for _, method := range c.skippedMethods() {
		if isAsked(method.Name) {
			texts = append(texts, method.Name+" is reported as skipped: "+method.Skip+"\n")
		}
	}
	if len(texts) == 0 {
		return "", fmt.Errorf("nothing is named %q%s", name, userfile.Hint(name, c.Topics()))
	}
	return strings.Join(texts, "\n"), nil
}

func (c Catalog) overview() string {
	pages := c.pages()
	summaries := func(folder string) (rows [][]string) {
		for _, p := range inFolder(pages, folder) {
			rows = append(rows, []string{p.name, firstSentence(p.summary)})
		}
		return rows
	}
	return paragraphs([]string{
		"For more on any of these, run: plimsoll explain NAME",
		columns("Bundled scenarios", summaries(bundledFolder)),
		columns("Methods", summaries(methodFolder)),
		columns("Methods that are known, but reported as skipped", wrapped(c.skippedNames())),
		columns("Parts of a scenario file", wrapped(pageNames(inFolder(pages, fileFolder)))),
		columns("Steps", wrapped(pageNames(inFolder(pages, stepFolder)))),
		columns("Other topics", wrapped(pageNames(inFolder(pages, topicFolder)))),
	})
}

func (p page) text() string {
	parts := append([]string{p.name + ": " + plainText(p.summary), plainText(p.opening)}, p.facts...)
	for _, t := range p.tables {
		title := fmt.Sprintf("%s (%s)", t.title, strings.ToLower(strings.Join(t.headings[1:], ", ")))
		parts = append(parts, columns(title, t.rows))
	}
	parts = append(parts, plainText(p.rules))
	if inManual := p.opening != ""; inManual {
		parts = append(parts, "In the manual: docs/reference/"+p.path())
	}
	return paragraphs(parts)
}

var (
	markdownLink = regexp.MustCompile(`\[([^\]\n]+)\]\([^)\s]+\)`)
	headingMark  = regexp.MustCompile(`^#+ `)
)

// plainText makes Markdown easier to read in a terminal. It indents code, and drops heading marks and the targets of links.
func plainText(markdown string) string {
	var out strings.Builder
	inCode := false
	for line := range strings.Lines(markdown) {
		switch {
		case strings.HasPrefix(line, "```"):
			inCode = !inCode
		case inCode:
			out.WriteString("    " + line)
		default:
			line = headingMark.ReplaceAllString(line, "")
			out.WriteString(markdownLink.ReplaceAllString(line, "$1"))
		}
	}
	return strings.TrimRight(out.String(), "\n")
}

func pageNames(pages []page) []string {
	var names []string
	for _, p := range pages {
		names = append(names, p.name)
	}
	return names
}

func (c Catalog) skippedNames() []string {
	var names []string
	for _, method := range c.skippedMethods() {
		names = append(names, method.Name)
	}
	return names
}

func columns(title string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var out strings.Builder
	aligned := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprint(aligned, "\n  "+strings.Join(row, "\t"))
	}
	aligned.Flush()
	return title + ":" + out.String()
}

// wrapped makes rows of one cell that fit a terminal.
func wrapped(words []string) [][]string {
	const width = 100
	var rows [][]string
	for _, word := range words {
		last := len(rows) - 1
		fits := last >= 0 && len(rows[last][0])+len(word) < width
		if fits {
			rows[last][0] += "  " + word
		} else {
			rows = append(rows, []string{word})
		}
	}
	return rows
}
