package userfile

import (
	"bytes"
	"errors"
	"fmt"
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

// written is where a scalar starts in the text that was parsed.
type written struct {
	parse        *builder
	line, column int32
}

// Place gives each [*TextError] that err joins its line and column in the file. Its keys start at n.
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
		exact := n.Get(key)
		if n = n.GetFold(key); exact != nil {
			n = exact
		}
	}
	if n == nil {
		return err
	}
	if at, column, found := n.locate(inner.Line, inner.Column); found {
		return &Error{At: at, Column: column, Err: fmt.Errorf("%s: %w", strings.Join(inner.Keys, "."), inner.Err)}
	}
	return n.At.Wrap(inner)
}

// locate finds a character of a scalar in the file, by matching the two up to there. Only quoting and white space may differ.
func (n *Node) locate(line, column int) (at Position, fileColumn int, found bool) {
	lines := strings.SplitAfter(n.Text, "\n")
	if n.written.parse == nil || line < 1 || line > len(lines) {
		return at, 0, false
	}
	last := []rune(lines[line-1])
	want := strings.Join(lines[:line-1], "") + string(last[:min(max(column, 1), len(last))])
	rest := []rune(strings.Join(strings.Fields(want), ""))
	fileLine := 0
	for text := range bytes.Lines(n.written.parse.data) {
		if fileLine++; fileLine < int(n.written.line) {
			continue
		}
		for i, c := range []rune(string(text)) {
			first := fileLine == int(n.written.line)
			if first && i+1 == int(n.written.column) && (c == '|' || c == '>') {
				break
			}
			switch {
			case len(rest) == 0:
				return at, 0, false
			case first && i+1 < int(n.written.column), first && i+1 == int(n.written.column) && (c == '"' || c == '\''):
			case c == rest[0]:
				if rest = rest[1:]; len(rest) == 0 {
					return n.written.parse.at(fileLine), i + 1, true
				}
			case !unicode.IsSpace(c) && c != '\'' && c != '\\':
				return at, 0, false
			}
		}
	}
	return at, 0, false
}
