package framework

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// Label declares a label of a metric.
type Label struct {
	Name string
	// Values, if set, are all that the label can have.
	Values []string
	// Check, if set, refuses a value that the label cannot have. See [reports.CheckStatusCode].
	Check func(value string) error
}

// MetricNamer is a config that names metrics, for a method that declares a [MetricInfo] whose Name ends in "*".
type MetricNamer interface {
	// HasMetric reports whether a name that matches the declaration can be a metric under this config.
	HasMetric(name string) bool
}

// HasMetric reports whether a measurement with these params can have a metric. params may be the zero value.
func (m Method) HasMetric(params Params, name string) bool {
	info, declared := m.Metric(name)
	if namer, ok := params.Config().(MetricNamer); ok && declared && info.IsPattern() {
		return namer.HasMetric(name)
	}
	return declared
}

// MetricNames lists the names that the method declares.
func (m Method) MetricNames() []string {
	var names []string
	for _, info := range m.Metrics {
		names = append(names, info.Names()...)
	}
	return names
}

// CheckExpectation refuses an expectation that no result of a measurement with these params could be held against:
// one on another metric, in another unit, or on a label or a label value that cannot occur. params may be the zero value.
func (m Method) CheckExpectation(params Params, e reports.Expectation) error {
	name := e.Metric()
	if !m.HasMetric(params, name) {
		return fmt.Errorf("%s has no metric %q%s", m.Name, name, userfile.Hint(name, m.MetricNames()))
	}
	info, _ := m.Metric(name)
	if info.Unit != "" {
		if err := e.Fits(info.Unit); err != nil {
			return err
		}
	}
	filter := e.Filter()
	for _, label := range slices.Sorted(maps.Keys(filter)) {
		if err := info.checkLabel(label, filter[label]); err != nil {
			return fmt.Errorf("%q can match nothing: %w", e, err)
		}
	}
	return nil
}

func (i MetricInfo) checkLabel(name, value string) error {
	if len(i.Labels) == 0 {
		return nil
	}
	var names []string
	for _, label := range i.Labels {
		if label.Name == name {
			return label.check(value)
		}
		names = append(names, label.Name)
	}
	return fmt.Errorf("%s has no label %s, only %s", i.Name, name, strings.Join(names, ", "))
}

func (l Label) check(value string) error {
	if len(l.Values) > 0 && !slices.Contains(l.Values, value) {
		return fmt.Errorf("%s is one of %s", l.Name, strings.Join(l.Values, ", "))
	}
	if l.Check == nil {
		return nil
	}
	if err := l.Check(value); err != nil {
		return fmt.Errorf("%s is never %s: %w", l.Name, value, err)
	}
	return nil
}
