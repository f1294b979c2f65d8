package userfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode"

	"github.com/plimsoll/plimsoll/internal/errs"
)

// TextError is a mistake inside a value that is text in a language of its own.
type TextError struct {
	// Keys lead to the value.
	Keys []string
	// Line and Column are within the value, from 1.
	Line, Column int
	Err          error
}

func (e *TextError) Error() string {
	if e.Line > 1 {
		return fmt.Sprintf("%s, line %d, column %d: %v", strings.Join(e.Keys, "."), e.Line, e.Column, e.Err)
	}
	return fmt.Sprintf("%s, column %d: %v", strings.Join(e.Keys, "."), e.Column, e.Err)
}

func (e *TextError) Unwrap() error { return e.Err }

// textStart is where a scalar starts in the text that was parsed.
type textStart struct {
	parsed       *builder
	line, column int32
}

// Place turns each [*TextError] in err into an [*Error] with a line and a column in the file.
// The keys of a TextError lead from n to its value.
func (n *Node) Place(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var all []error
		for _, each := range joined.Unwrap() {
			all = append(all, n.Place(each))
		}
		return errors.Join(all...)
	}
	inner, ok := errs.As[*TextError](err)
	if !ok {
		return err
	}
	for _, key := range inner.Keys {
		n = cmp.Or(n.Get(key), n.GetFold(key), n.item(key))
	}
	if n == nil {
		return err
	}
	if at, column, found := n.locate(inner.Line, inner.Column); found {
		return &Error{At: at, Column: column, Err: fmt.Errorf("%s: %w", strings.Join(inner.Keys, "."), inner.Err)}
	}
	return n.At.Wrap(inner)
}

// Place is [Node.Place] for the value of a key.
func (s Source) Place(err error, key string) error { return s.node.GetFold(key).Place(err) }

// item returns the item of a list whose index a key spells, or nil.
func (n *Node) item(key string) *Node {
	index, err := strconv.Atoi(key)
	if err != nil || n == nil || n.Kind != List || index < 0 || index >= len(n.Children) {
		return nil
	}
	return n.Children[index]
}

// locate finds a character of a scalar in the file. It matches the scalar, up to that character, against the file's
// text. Only quoting and white space may differ.
func (n *Node) locate(line, column int) (at Position, fileColumn int, found bool) {
	lines := strings.SplitAfter(n.Text, "\n")
	if n.start.parsed == nil || line < 1 || line > len(lines) {
		return Position{}, 0, false
	}
	last := []rune(lines[line-1])
	upToThere := strings.Join(lines[:line-1], "") + string(last[:min(max(column, 1), len(last))])
	unmatched := []rune(strings.Join(strings.Fields(upToThere), ""))
	if len(unmatched) == 0 {
		return Position{}, 0, false
	}
	for c := range n.start.characters() {
		isQuoting := unicode.IsSpace(c.value) || c.value == '\'' || c.value == '\\'
		switch {
		case c.value == unmatched[0] && len(unmatched) == 1:
			return n.start.parsed.at(c.line), c.column, true
		case c.value == unmatched[0]:
			unmatched = unmatched[1:]
		case !isQuoting:
			return Position{}, 0, false
		}
	}
	return Position{}, 0, false
}

// character is a character of the parsed text. Its line and column count from 1.
type character struct {
	value        rune
	line, column int
}

// characters yields the text from the scalar's content on. It leaves out an opening quote, and the header of a block.
func (s textStart) characters() iter.Seq[character] {
	return func(yield func(character) bool) {
		line := 0
		for text := range bytes.Lines(s.parsed.data) {
			line++
			if line < int(s.line) {
				continue
			}
			runes, first := []rune(string(text)), 0
			if line == int(s.line) {
				first = contentStart(runes, int(s.column)-1)
			}
			for i := first; i < len(runes); i++ {
				if !yield(character{runes[i], line, i + 1}) {
					return
				}
			}
		}
	}
}

// contentStart is the index in a line at which the content begins of a scalar that starts at the index start.
func contentStart(line []rune, start int) int {
	if start >= len(line) {
		return len(line)
	}
	switch line[start] {
	case '|', '>':
		return len(line)
	case '"', '\'':
		return start + 1
	}
	return start
}
