package compare

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/reports/internal/metricid"
	"github.com/plimsoll/plimsoll/reports/internal/tracks"
)

// selector picks metrics by pattern.
type selector struct {
	name, measurement *regexp.Regexp
	labels            map[string]*regexp.Regexp
	// namesMetric is set if the name is spelt out, with no *.
	namesMetric bool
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
	s.namesMetric = name != "" && !strings.Contains(name, "*")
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
	return s.name.MatchString(t.Name) && s.matchesMeasurement(t)
}

func (s selector) matchesMeasurement(t *tracks.Track) bool {
	return s.measurement.MatchString(t.Shown.Method) || s.measurement.MatchString(t.Shown.Identifier)
}

// couldMatchKindOf reports whether the selector names a kind of request or error that m's counter would have counted.
func (s selector) couldMatchKindOf(m *metric) bool {
	if len(s.labels) == 0 || !s.name.MatchString(counterOf(m.Track).Metric) || !s.matchesMeasurement(m.Track) {
		return false
	}
	for key, pattern := range s.labels {
		value, hasLabel := m.Labels[key]
		values, isSplit := m.Split[key]
		isOfKind := hasLabel && m.isKind
		switch {
		case key == "code" && (isSplit || isOfKind):
			values = statusCodes()
		case isOfKind:
			values = []string{value}
		}
		if !slices.ContainsFunc(values, pattern.MatchString) {
			return false
		}
	}
	return true
}

// statusCodes lists the values of the label code. The first two stand for no reply.
func statusCodes() []string {
	codes := []string{"0", "none"}
	for code := 100; code < 600; code++ {
		codes = append(codes, strconv.Itoa(code))
	}
	return codes
}
