package cl2

import (
	"regexp"
	"slices"
	"strings"
)

// These only ever see a query that Prometheus has parsed.
var (
	promQLText      = regexp.MustCompile("\"(?:[^\"\\\\]|\\\\.)*\"|'(?:[^'\\\\]|\\\\.)*'|`[^`]*`|#.*")
	promQLLabels    = regexp.MustCompile(`(?i)\{[^}]*\}|\[[^\]]*\]|\b(?:by|without)\s*\([^)]*\)`)
	promQLMatching  = regexp.MustCompile(`(?i)\b(?:on|ignoring|group_left|group_right)\s*\([^)]*\)`)
	promQLWordOrUse = regexp.MustCompile(`[\w:.]+(?:\s*\()?`)
	promQLOr        = regexp.MustCompile(`(?i)\bor\b`)
)

func bare(query string) string {
	query = promQLLabels.ReplaceAllString(promQLText.ReplaceAllString(query, " "), " ")
	return promQLMatching.ReplaceAllString(query, " + ")
}

// seriesNames returns the metric names in a query: its words that are no function, keyword or number.
func seriesNames(query string) (names []string) {
	keywords := []string{"and", "or", "unless", "bool", "offset", "atan2", "group_left", "group_right", "inf", "nan"}
	for _, word := range promQLWordOrUse.FindAllString(bare(query), -1) {
		if !strings.HasSuffix(word, "(") && !strings.ContainsAny(word[:1], "0123456789.") && !slices.Contains(keywords, strings.ToLower(word)) && !slices.Contains(names, word) {
			names = append(names, word)
		}
	}
	return names
}

// hasAlternatives reports whether a query may be meant to do without one of its series, as across versions.
func hasAlternatives(query string) bool { return promQLOr.MatchString(bare(query)) }
