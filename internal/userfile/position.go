// Package userfile reads the files that users write, and says where in them a mistake is.
package userfile

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/plimsoll/plimsoll/internal/errs"
)

// Position is a place in a user's file. Line is 0 when the whole file is meant.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an [*Error] at this position.
func (p Position) Errorf(format string, args ...any) error {
	return &Error{At: p, Err: fmt.Errorf(format, args...)}
}

// Wrap places err here, unless it is nil or has a position already.
func (p Position) Wrap(err error) error {
	if _, placed := errs.As[*Error](err); err == nil || placed {
		return err
	}
	return &Error{At: p, Err: err}
}

// Source remembers where a struct's keys were written.
type Source struct{ node *Node }

// Of returns the position of a key, or of a path of keys. If a key is absent, it returns the position of the map that lacks it.
func (s Source) Of(keys ...string) Position {
	n := s.node
	if n == nil {
		return Position{}
	}
	for _, key := range keys {
		if n.GetFold(key) == nil {
			break
		}
		n = n.GetFold(key)
	}
	return n.At
}

// Error is a mistake in a user's input.
type Error struct {
	At Position
	// Column is 0 when the whole line is meant.
	Column int
	Err    error
}

func (e *Error) Error() string {
	if e.At.File == "" {
		return e.Err.Error()
	}
	if e.Column > 0 {
		return fmt.Sprintf("%s:%d: %v", e.At, e.Column, e.Err)
	}
	return e.At.String() + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// Near reports whether a word is likely a typo for another: in another letter case, its plural or singular,
// with two letters swapped, or with a wrong letter or two, as far as the word is long enough for that to show.
func Near(word, other string) bool {
	if max(len(word), len(other)) > 2*longestWord {
		return false
	}
	word, other = strings.ToLower(word), strings.ToLower(other)
	return levenshtein.ComputeDistance(word, other) <= min(typoEdits, len(other)/3) ||
		isPlural(word, other) || isPlural(other, word) || isSwap(word, other)
}

func isPlural(plural, singular string) bool {
	return plural == singular+"s" || plural == singular+"es" || plural == strings.TrimSuffix(singular, "y")+"ies"
}

// isSwap reports whether two words differ only in the order of two neighbouring letters.
func isSwap(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) - 1 {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}

// Hint ends a message about an unknown word: it names the nearest valid one, or lists them if none is near.
func Hint(word string, valid []string) string {
	const longestList = 20
	if len(valid) == 0 {
		return ""
	}
	nearest, edits := nearestTo(word, valid)
	isNear := edits <= max(typoEdits, min(len(word), longestWord)/2) || Near(word, nearest)
	if isNear || len(valid) > longestList {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return "; use one of " + strings.Join(valid, ", ")
}

const (
	longestWord = 100
	// typoEdits is the largest edit distance that counts as a typo.
	typoEdits = 2
)

func nearestTo(word string, valid []string) (nearest string, edits int) {
	word, edits = strings.ToLower(word[:min(len(word), longestWord)]), longestWord*2
	for _, candidate := range valid {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); d < edits {
			nearest, edits = candidate, d
		}
	}
	return nearest, edits
}
