package cl2

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// These need only be right for a query that Prometheus can parse.
var (
	promQLText     = regexp.MustCompile("\"(?:[^\"\\\\]|\\\\.)*\"|'(?:[^'\\\\]|\\\\.)*'|`[^`]*`|#.*")
	promQLGrouping = regexp.MustCompile(`(?i)\[[^\]]*\]|\b(?:by|without)\s*\([^)]*\)`)
	promQLMatching = regexp.MustCompile(`(?i)\b(?:on|ignoring|group_left|group_right)\s*\([^)]*\)`)
	promQLTerm     = regexp.MustCompile(`([\w:.]*)\s*(\()?\s*(\{[^}]*\})?`)
	promQLMatcher  = regexp.MustCompile(`(\w+)\s*(=~|!~|!=|=)\s*"(\d+)"`)
	promQLOr       = regexp.MustCompile(`(?i)\bor\b`)
	promQLConstant = regexp.MustCompile(`\bvector\s*\(`)
	targetLabel    = regexp.MustCompile(`^(job|endpoint|instance|service|namespace|pod|container)$`)
)

// series is a selector of a query, with only those matchers that choose among targets.
// If any other matches nothing, a count may just be zero.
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

// common reports whether any controller may have it.
func (s series) common() bool {
	return slices.Contains([]string{"process", "go", "workqueue", "rest", "leader", "controller"}, s.family())
}

// outline is what a query reads, and how it copes with a lack.
type outline struct {
	series []series
	// alternatives says that it has an or, and constant that it can make up an answer.
	alternatives, constant bool
}

func outlineOf(query string) outline {
	var texts []string
	query = promQLText.ReplaceAllStringFunc(query, func(text string) string {
		if text[0] == '#' {
			return " "
		}
		texts = append(texts, text)
		return fmt.Sprintf(`"%d"`, len(texts)-1)
	})
	query = promQLMatching.ReplaceAllString(promQLGrouping.ReplaceAllString(query, " "), " + ")
	o := outline{alternatives: promQLOr.MatchString(query), constant: promQLConstant.MatchString(query)}
	keywords := []string{"and", "or", "unless", "bool", "offset", "atan2", "group_left", "group_right", "inf", "nan"}
	for _, term := range promQLTerm.FindAllStringSubmatch(query, -1) {
		var s series
		if word := term[1]; word != "" && term[2] == "" && !strings.ContainsAny(word[:1], "0123456789.") && !slices.Contains(keywords, strings.ToLower(word)) {
			s.name = word
		}
		var kept []string
		for _, m := range promQLMatcher.FindAllStringSubmatch(term[3], -1) {
			if at, _ := strconv.Atoi(m[3]); at < len(texts) && (s.name == "" || targetLabel.MatchString(m[1])) {
				kept = append(kept, m[1]+m[2]+texts[at])
			}
		}
		if len(kept) > 0 {
			s.targets = "{" + strings.Join(kept, ",") + "}"
		}
		if s != (series{}) && !slices.Contains(o.series, s) {
			o.series = append(o.series, s)
		}
	}
	return o
}

// canSpare reports whether a query that has an answer is meant to do without a series, as across versions.
// A constant may stand in only for a series of a program that was scraped, such as its count of errors.
func (o outline) canSpare(missing series, found []series) bool {
	return o.alternatives && slices.ContainsFunc(found, func(s series) bool {
		return !o.constant || s.targets == missing.targets && s.family() == missing.family()
	})
}
