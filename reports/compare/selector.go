package compare

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/plimsoll/plimsoll/reports/internal/tracks"
)

// selector picks metrics by pattern.
type selector struct {
	name, measurement *regexp.Regexp
	labels            map[string]*regexp.Regexp
}

var (
	metricPattern = regexp.MustCompile(`^([^{}]*?)\s*(?:\{(.*)\})?$`)
	labelPattern  = regexp.MustCompile(`^\s*([\w./-]+)\s*=\s*(?:"([^"]*)"|([^,"]*?))\s*(?:,|$)`)
)

func newSelector(metric, measurement string) (selector, error) {
	malformed := fmt.Errorf("the pattern %q is not NAME or NAME{key=value}", metric)
	parts := metricPattern.FindStringSubmatch(strings.TrimSpace(metric))
	if parts == nil {
		return selector{}, malformed
	}
	s := selector{name: glob(cmp.Or(parts[1], "*")), measurement: glob(cmp.Or(measurement, "*")), labels: map[string]*regexp.Regexp{}}
	for rest := parts[2]; strings.TrimSpace(rest) != ""; {
		label := labelPattern.FindStringSubmatch(rest)
		if label == nil {
			return selector{}, malformed
		}
		s.labels[label[1]] = glob(label[2] + label[3])
		rest = rest[len(label[0]):]
	}
	return s, nil
}

func glob(pattern string) *regexp.Regexp {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "\uFFFD"))
	return regexp.MustCompile(`^(?s:` + strings.ReplaceAll(quoted, `\*`, `.*`) + `)$`)
}

func (s selector) matches(t *tracks.Track) bool {
	for key, pattern := range s.labels {
		if value, ok := t.Labels[key]; !ok || !pattern.MatchString(value) {
			return false
		}
	}
	return s.name.MatchString(t.Name) && (s.measurement.MatchString(t.Shown.Method) || s.measurement.MatchString(t.Shown.Identifier))
}
