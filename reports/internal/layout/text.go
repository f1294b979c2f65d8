package layout

import (
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// widestColumn keeps one long name from pushing every other row off the screen.
const widestColumn = 56

// Text lays the outline out for a terminal or a log.
func (o Outline) Text() string {
	var b strings.Builder
	b.WriteString(textLine(o.Title) + "\n")
	for _, line := range o.Lead {
		b.WriteString(textLine(line) + "\n")
	}
	for _, s := range o.Sections {
		b.WriteString("\n" + textLine(s.Heading) + "\n")
		if len(s.Rows) > 0 {
			writeColumns(&b, append([][]string{s.Columns}, s.Rows...))
		}
		for _, item := range s.Items {
			b.WriteString("  - " + Clean(item) + "\n")
		}
		for _, note := range s.Notes {
			b.WriteString("  - " + Clean(note.Text) + "\n")
			for _, detail := range note.Details {
				b.WriteString("      " + textLine(detail) + "\n")
			}
		}
	}
	return b.String()
}

// textLine keeps a line from being taken for a command by a CI runner that reads the log.
func textLine(text string) string {
	text = Clean(text)
	if strings.HasPrefix(strings.TrimSpace(text), "::") {
		return `\` + text
	}
	return text
}

func writeColumns(b *strings.Builder, rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			if w := cells(Clean(cell)); w <= widestColumn {
				widths[i] = max(widths[i], w)
			}
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			cell = Clean(cell)
			line.WriteString("  " + cell + strings.Repeat(" ", max(widths[i]-cells(cell), 0)))
		}
		b.WriteString(textLine(strings.TrimRight(line.String(), " ")) + "\n")
	}
}

// cells is how wide a terminal draws the text.
func cells(text string) int {
	n := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		case !unicode.Is(unicode.Mn, r):
			n++
		}
	}
	return n
}
