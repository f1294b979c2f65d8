// Package layout writes one outline as terminal text or as Markdown. Everything in an
// outline is plain text: the writers keep it so, whatever characters it holds.
package layout

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Outline is a title and its sections.
type Outline struct {
	Title    string
	Lead     []string
	Sections []Section
}

// Section is a heading over a table, a list or both. An empty one is not written.
type Section struct {
	Heading string
	Columns []string
	Rows    [][]string
	Items   []string
	// Notes follow the Items.
	Notes []Note
	// Folded sections start closed in Markdown.
	Folded bool
}

// Note is an item with lines of its own below it, such as a command to copy.
type Note struct {
	Text    string
	Details []string
}

// Add appends sections, leaving out empty ones.
func (o *Outline) Add(sections ...Section) {
	for _, s := range sections {
		if len(s.Rows)+len(s.Items)+len(s.Notes) > 0 {
			o.Sections = append(o.Sections, s)
		}
	}
}

// Clean spells out control characters, and those that reorder text, so that a name
// cannot start a line, colour a terminal or hide what follows it.
func Clean(text string) string {
	hidden := func(r rune) bool {
		return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || r == 0xfffe || r == 0xffff
	}
	if utf8.ValidString(text) && !strings.ContainsFunc(text, hidden) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if hidden(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Clip shortens text to at most limit characters.
func Clip(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:limit-1]) + "…"
}

// First keeps the first items of a list, and counts the rest.
func First(items []string, limit int) []string {
	if len(items) <= limit+1 {
		return items
	}
	return append(items[:limit:limit], fmt.Sprintf("and %d more", len(items)-limit))
}

// Count spells a number with its noun, such as "1 run" or "5 runs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
