package compare

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/plimsoll/plimsoll/reports/internal/metricid"
	"github.com/plimsoll/plimsoll/reports/internal/tracks"
)

// selector picks metrics by pattern.
type selector struct {
	name, measurement *regexp.Regexp
	labels            map[string]*regexp.Regexp
}

var metricPattern = regexp.MustCompile(`^(` + metricid.QuotedName + `|[^{}"]*?)\s*(?:\{(.*)\})?$`)

func newSelector(metric, measurement string) (selector, error) {
	malformed := fmt.Errorf("the pattern %q is not NAME or NAME{key=value}", metric)
	parts := metricPattern.FindStringSubmatch(strings.TrimSpace(metric))
	if parts == nil {
		return selector{}, malformed
	}
	name, nameErr := metricid.Unquote(parts[1])
	labels, labelsErr := metricid.ParseLabels(parts[2])
	if err := cmp.Or(nameErr, labelsErr); err != nil {
		return selector{}, fmt.Errorf("%w: %w", malformed, err)
	}
	s := selector{name: glob(cmp.Or(name, "*")), measurement: glob(cmp.Or(measurement, "*")), labels: map[string]*regexp.Regexp{}}
	for key, value := range labels {
		s.labels[key] = glob(value)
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
