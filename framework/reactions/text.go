package reactions

import (
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/expr"
)

const (
	// Opening begins a computed part of a text in a patch. With a second dollar sign before it, it stands for itself.
	Opening = "$("
	nowMark = "NOW"
)

// computedText is a text with parts that are computed at each write.
type computedText []textPart

// textPart has one of its fields set.
type textPart struct {
	literal    string
	expression *expr.Expr
	isNow      bool
}

// compileText adds the expressions of a text to the set. keys lead to the text in the spec.
func compileText(set *expr.Set, text string, keys []string) (computedText, error) {
	var parts computedText
	for rest := text; rest != ""; {
		before, after, found := strings.Cut(rest, Opening)
		isEscaped := found && strings.HasSuffix(before, "$")
		if isEscaped {
			before += "("
		}
		if before != "" {
			parts = append(parts, textPart{literal: before})
		}
		rest = after
		if !found || isEscaped {
			continue
		}
		end := closingParenthesis(after)
		if end < 1 {
			return nil, errors.New("$( needs an expression and a closing parenthesis; write $$( for the text $(")
		}
		part := textPart{isNow: after[:end] == nowMark}
		if !part.isNow {
			// With spaces in place of the text before it, a mistake in the expression has its column in the whole text.
			indent := strings.Map(blank, text[:len(text)-len(after)])
			part.expression = set.JSON(indent+after[:end], keys...)
		}
		parts = append(parts, part)
		rest = after[end+1:]
	}
	return parts, nil
}

func blank(r rune) rune {
	if r == '\n' {
		return r
	}
	return ' '
}

// closingParenthesis returns the index at which an expression ends, or -1. It passes over CEL's quoted texts.
func closingParenthesis(text string) int {
	var quote byte
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case c == '(':
			depth++
		case c == ')' && depth == 0:
			return i
		case c == ')':
			depth--
		}
	}
	return -1
}

// value computes the text. One that is a single expression has that expression's type.
func (t computedText) value(object *expr.Snapshot, now time.Time) (any, error) {
	var joined strings.Builder
	for _, part := range t {
		value, err := part.value(object, now)
		if err != nil || len(t) == 1 {
			return value, err
		}
		if text, isText := value.(string); isText {
			joined.WriteString(text)
			continue
		}
		encoded, _ := json.Marshal(value) // the value has JSON's own types
		joined.Write(encoded)
	}
	return joined.String(), nil
}

func (p textPart) value(object *expr.Snapshot, now time.Time) (any, error) {
	switch {
	case p.isNow:
		return timestamp(now), nil
	case p.expression != nil:
		return p.expression.JSON(expr.Pair{New: object})
	}
	return p.literal, nil
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
