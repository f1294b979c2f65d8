package layout

import (
	"html"
	"regexp"
	"strings"
)

var (
	markup = strings.NewReplacer(
		"&", "&amp;", "<", "&lt;", ">", "&gt;", "|", `\|`, `\`, `\\`, "`", "\\`",
		"*", `\*`, "_", `\_`, "~", `\~`, "[", `\[`, "]", `\]`, "$", `\$`,
		// GitHub links addresses, mentions and issue numbers even when they are escaped; a word joiner stops that.
		"@", "@&#8288;", "#", `\#&#8288;`, "://", ":&#8288;//", "www.", "www&#8288;.",
	)
	blockStart = regexp.MustCompile(`^(\d+)([.)](?: |$))|^()([-+=])`)
)

// Markdown lays the outline out for a pull request or a step summary.
func (o Outline) Markdown() string {
	var b strings.Builder
	b.WriteString("## " + inline(o.Title) + "\n")
	for _, line := range o.Lead {
		b.WriteString("\n" + block(line) + "\n")
	}
	for _, s := range o.Sections {
		if s.Folded {
			b.WriteString("\n<details><summary>" + html.EscapeString(Clean(s.Heading)) + "</summary>\n")
		} else {
			b.WriteString("\n### " + inline(s.Heading) + "\n")
		}
		if len(s.Rows) > 0 {
			b.WriteString("\n" + tableRow(s.Columns) + strings.Repeat("|---", len(s.Columns)) + "|\n")
			for _, row := range s.Rows {
				b.WriteString(tableRow(row))
			}
		}
		if len(s.Items) > 0 {
			b.WriteString("\n")
			for _, item := range s.Items {
				b.WriteString("- " + block(item) + "\n")
			}
		}
		for _, note := range s.Notes {
			b.WriteString("\n- " + block(note.Text) + "\n")
			for _, detail := range note.Details {
				b.WriteString("  - " + block(detail) + "\n")
			}
		}
		if s.Folded {
			b.WriteString("\n</details>\n")
		}
	}
	return b.String()
}

func inline(text string) string { return markup.Replace(Clean(text)) }

// block is inline for text that starts a line, where more characters have a meaning.
func block(text string) string {
	return blockStart.ReplaceAllString(strings.TrimSpace(inline(text)), `$1$3\$2$4`)
}

func tableRow(row []string) string {
	var b strings.Builder
	for _, cell := range row {
		b.WriteString("| " + inline(cell) + " ")
	}
	return b.String() + "|\n"
}
