package cl2

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/internal/promql"
)

// These need only be right for a query that Prometheus can parse.
var (
	promQLText     = regexp.MustCompile(promql.Text)
	promQLGrouping = regexp.MustCompile(`(?i)\[[^\]]*\]|\b(?:by|without)\s*\([^)]*\)`)
	promQLMatching = regexp.MustCompile(`(?i)\b(?:on|ignoring|group_left|group_right)\s*\([^)]*\)`)
	promQLTerm     = regexp.MustCompile(`([\w:.]*)\s*(\()?\s*(\{[^}]*\})?`)
	promQLMatcher  = regexp.MustCompile(`(\w+)\s*(=~|!~|!=|=)\s*"(\d+)"`)
	promQLOr       = regexp.MustCompile(`(?i)\bor\b`)
	promQLConstant = regexp.MustCompile(`\bvector\s*\(`)
	targetLabel    = regexp.MustCompile(`^(job|endpoint|instance|service|namespace|pod|container)$`)
)

// series is a selector of a query, with only those matchers that choose among scrape targets.
// Other matchers are left out, because a counter such as errors{code="500"} is absent while it is zero.
type series struct{ name, targets string }

func (s series) String() string { return s.name + s.targets }

// family is the word that a program puts before the names of its series.
func (s series) family() string {
	word, _, _ := strings.Cut(s.name, "_")
	return word
}

// fromKubeStateMetrics reports whether only kube-state-metrics provides the series.
func (s series) fromKubeStateMetrics() bool {
	return s.family() == "kube" && !strings.HasPrefix(s.name, "kube_apiserver_")
}

// common reports whether the series comes from a library, so that any controller may have it.
func (s series) common() bool {
	return slices.Contains([]string{"process", "go", "workqueue", "rest", "leader", "controller"}, s.family())
}

// outline is what a query reads, and how it copes with a series that is missing.
type outline struct {
	series []series
	// alternatives says that the query has an `or`.
	alternatives bool
	// constant says that the query calls vector(), which gives an answer from no series at all.
	constant bool
}

func outlineOf(query string) outline {
	query, literals := withoutLiterals(query)
	query = promQLGrouping.ReplaceAllString(query, " ")
	query = promQLMatching.ReplaceAllString(query, " + ")
	o := outline{alternatives: promQLOr.MatchString(query), constant: promQLConstant.MatchString(query)}
	for _, term := range promQLTerm.FindAllStringSubmatch(query, -1) {
		word, isCall, matchers := term[1], term[2] != "", term[3]
		var s series
		if !isCall && isMetricName(word) {
			s.name = word
		}
		s.targets = targetMatchers(matchers, literals, s.name == "")
		if s != (series{}) && !slices.Contains(o.series, s) {
			o.series = append(o.series, s)
		}
	}
	return o
}

// withoutLiterals drops a query's comments, and replaces each string by its index in literals.
func withoutLiterals(query string) (_ string, literals []string) {
	bare := promQLText.ReplaceAllStringFunc(query, func(text string) string {
		if text[0] == '#' {
			return " "
		}
		literals = append(literals, text)
		return fmt.Sprintf(`"%d"`, len(literals)-1)
	})
	return bare, literals
}

func isMetricName(word string) bool {
	if word == "" || strings.ContainsAny(word[:1], "0123456789.") {
		return false
	}
	keywords := []string{"and", "or", "unless", "bool", "offset", "atan2", "group_left", "group_right", "inf", "nan"}
	return !slices.Contains(keywords, strings.ToLower(word))
}

// targetMatchers returns, in braces, the matchers that choose among targets. With keepAll it returns every matcher.
func targetMatchers(matchers string, literals []string, keepAll bool) string {
	var kept []string
	for _, matcher := range promQLMatcher.FindAllStringSubmatch(matchers, -1) {
		label, operator := matcher[1], matcher[2]
		index, _ := strconv.Atoi(matcher[3])
		if index < len(literals) && (keepAll || targetLabel.MatchString(label)) {
			kept = append(kept, label+operator+literals[index])
		}
	}
	if len(kept) == 0 {
		return ""
	}
	return "{" + strings.Join(kept, ",") + "}"
}

// canSpare reports whether a query that has an answer is meant to do without a series, as one that serves several versions is.
// A constant may stand in only for a series of a program that was scraped, such as that program's count of errors.
func (o outline) canSpare(missing series, found []series) bool {
	return o.alternatives && slices.ContainsFunc(found, func(s series) bool {
		sameProgram := s.targets == missing.targets && s.family() == missing.family()
		return !o.constant || sameProgram
	})
}
