// Package metricid spells and reads NAME{key=value}, by which expectations and policies name metrics.
package metricid

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const quoted = `"(?:[^"\\]|\\.)*"`

// Patterns of a name. A quoted one may go on after its quotes, as in "jobs done".increase.
const (
	BareName   = `[\pL_:][\pL\pN_:./-]*`
	QuotedName = quoted + `[\w.*]*`
)

var labelPattern = regexp.MustCompile(`^\s*(` + quoted + `|[\pL\pN_:./-]+)\s*=\s*(` + quoted + `|[^,"]*?)\s*(?:,|$)`)

// Spell quotes whatever could not be read back otherwise.
func Spell(name string, labels map[string]string) string {
	if strings.ContainsFunc(name, needsQuotes) || strings.IndexAny(name, "0123456789./-") == 0 {
		name = strconv.Quote(name)
	}
	if len(labels) == 0 {
		return name
	}
	pairs := make([]string, 0, len(labels))
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		value := labels[key]
		if strings.ContainsAny(value, ",{}=\"\n") || value != strings.TrimSpace(value) {
			value = strconv.Quote(value)
		}
		if key == "" || strings.ContainsFunc(key, needsQuotes) {
			key = strconv.Quote(key)
		}
		pairs = append(pairs, key+"="+value)
	}
	return name + "{" + strings.Join(pairs, ",") + "}"
}

func needsQuotes(c rune) bool {
	return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("_:./-", c)
}

// Unquote returns the text that a name, a key or a value stands for.
func Unquote(text string) (string, error) {
	if !strings.HasPrefix(text, `"`) {
		return text, nil
	}
	end := strings.LastIndexByte(text, '"') + 1
	inner, err := strconv.Unquote(text[:end])
	if err != nil {
		return "", fmt.Errorf("%s is badly quoted", text)
	}
	return inner + text[end:], nil
}

// ParseLabels reads what stands between the braces. It returns nil if that is blank.
func ParseLabels(text string) (map[string]string, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	labels := map[string]string{}
	for strings.TrimSpace(text) != "" {
		pair := labelPattern.FindStringSubmatch(text)
		if pair == nil {
			return nil, fmt.Errorf("filter %q is not key=value", text)
		}
		key, err := Unquote(pair[1])
		if err != nil {
			return nil, fmt.Errorf("filter key %w", err)
		}
		if _, twice := labels[key]; twice {
			return nil, fmt.Errorf("filter names %q twice", key)
		}
		labels[key], err = Unquote(pair[2])
		if err != nil {
			return nil, fmt.Errorf("filter value %w", err)
		}
		text = text[len(pair[0]):]
	}
	return labels, nil
}
