// Package promql makes a query mean the same to Prometheus 2 and 3.
package promql

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Text matches a string or a comment of a query.
const Text = literal + `|#.*`

const literal = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`"

// Strings and comments are matched too, so that nothing inside one is taken for a matcher.
var numberMatcher = regexp.MustCompile(`\b(le|quantile)\s*(=~|!~|!=|=)\s*(` + literal + `)|` + Text)

// AnySpelling has each matcher on le or quantile select a number however it is stored.
// Prometheus 3 stores le="1" as le="1.0", whereas Prometheus 2 keeps what the program wrote.
func AnySpelling(query string) string {
	return numberMatcher.ReplaceAllStringFunc(query, func(text string) string {
		parts := numberMatcher.FindStringSubmatch(text)
		label, operator, quoted := parts[1], parts[2], parts[3]
		if label == "" {
			return text
		}
		quote, value := quoted[:1], quoted[1:len(quoted)-1]
		if strings.HasSuffix(operator, "~") {
			if value == "" {
				return text
			}
			return label + operator + quote + "(?:" + value + ")(?:[.]0)?" + quote
		}
		all := spellings(value)
		if len(all) < 2 {
			return text
		}
		return label + operator[:1] + "~" + strconv.Quote(strings.Join(all, "|"))
	})
}

// spellings returns a pattern for each way in which a number is written. It returns none for other text.
func spellings(text string) (patterns []string) {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return nil
	}
	plain := strconv.FormatFloat(number, 'f', -1, 64)
	all := []string{text, plain, strconv.FormatFloat(number, 'g', -1, 64)}
	if !strings.ContainsAny(plain, ".IN") { // neither a fraction, Inf nor NaN
		all = append(all, plain+".0")
	}
	slices.Sort(all)
	for _, spelling := range slices.Compact(all) {
		patterns = append(patterns, regexp.QuoteMeta(spelling))
	}
	return patterns
}
