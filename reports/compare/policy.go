package compare

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/tracks"
)

// Policy adjusts the gate. The zero value allows 10%, and a small floor that depends on the unit.
type Policy struct {
	// Tolerance is the percentage by which a metric may worsen, such as "15%".
	Tolerance Amount `json:"tolerance"`
	// Rules apply in order, and a later one overrides the fields that it sets.
	Rules []Rule `json:"rules"`
}

// Rule adjusts the metrics that it matches. In patterns, * stands for any text.
type Rule struct {
	// Metric is a pattern for the name, with or without labels: "startup.*", "latency.p99{verb=LIST}".
	Metric string `json:"metric"`
	// Measurement is a pattern for the method or the identifier.
	Measurement string `json:"measurement"`
	// Tolerance is a percentage. Correctness counts have none.
	Tolerance Amount `json:"tolerance"`
	// Floor is the change, such as "50ms", up to which there is no alarm, whatever the percentage.
	Floor Amount `json:"floor"`
	// Accept lets a known regression pass, up to a percentage ("40%") or a value ("2s").
	Accept Amount `json:"accept"`
	// Ignore takes the metrics out of the gate, even if they vanish.
	Ignore bool `json:"ignore"`
	// Reason is shown beside an accepted or ignored metric.
	Reason string `json:"reason"`
}

// Amount is a number with a unit, as in an expectation: "25%", "50ms", "20Mi" or "3".
type Amount string

// UnmarshalText implements encoding.TextUnmarshaler.
func (a *Amount) UnmarshalText(text []byte) error {
	*a = Amount(text)
	_, err := a.parse()
	return err
}

type quantity struct {
	text  Amount
	value float64
	unit  reports.Unit
}

// parse returns nil for an amount that is not set.
func (a Amount) parse() (*quantity, error) {
	if a == "" {
		return nil, nil
	}
	value, unit, err := reports.ParseQuantity(string(a))
	if err == nil && value < 0 {
		err = fmt.Errorf("%q is negative", a)
	}
	return &quantity{a, value, unit}, err
}

func (a Amount) percentage() (*quantity, error) {
	q, err := a.parse()
	if err == nil && q != nil && q.unit != reports.Ratio && q.value != 0 {
		err = fmt.Errorf("the tolerance %q is not a percentage: write it like 10%%, or set a floor", a)
	}
	return q, err
}

// fits reports whether the quantity can be set against a metric of that unit.
func (q *quantity) fits(unit reports.Unit) bool {
	return q.unit == unit || q.unit == "" && (unit != reports.Seconds || q.value == 0)
}

// ReadPolicy reads a policy from a YAML file.
func ReadPolicy(path string) (Policy, error) {
	data, err := userfile.Read(path)
	if err != nil {
		return Policy{}, err
	}
	var file struct {
		Tolerance Amount `json:"tolerance"`
		Rules     []struct {
			Rule
			At userfile.Position `json:"-"`
		} `json:"rules"`
		Source userfile.Source `json:"-"`
	}
	if err := userfile.Decode(path, data, &file); err != nil {
		return Policy{}, err
	}
	policy := Policy{Tolerance: file.Tolerance}
	var errs []error
	if _, err := file.Tolerance.percentage(); err != nil {
		errs = append(errs, file.Source.Of("tolerance").Wrap(err))
	}
	for _, rule := range file.Rules {
		if _, err := rule.compile(); err != nil {
			errs = append(errs, rule.At.Wrap(err))
		}
		policy.Rules = append(policy.Rules, rule.Rule)
	}
	return policy, errors.Join(errs...)
}

type compiledPolicy struct {
	tolerance float64
	rules     []*compiledRule
}

type compiledRule struct {
	Rule
	selector
	tolerance, floor, accept *quantity
	used                     bool
	// otherUnit is a metric that the rule matched, but whose unit its amounts do not have.
	otherUnit *tracks.Track
}

func (p Policy) compile() (*compiledPolicy, error) {
	tolerance, err := cmp.Or(p.Tolerance, "10%").percentage()
	if err != nil {
		return nil, err
	}
	compiled := &compiledPolicy{tolerance: tolerance.value}
	for i, rule := range p.Rules {
		r, err := rule.compile()
		if err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
		compiled.rules = append(compiled.rules, r)
	}
	return compiled, nil
}

func (r Rule) compile() (*compiledRule, error) {
	sets := r.Tolerance != "" || r.Floor != "" || r.Accept != ""
	switch {
	case r.Metric == "" && r.Measurement == "":
		return nil, errors.New(`the rule names no metric and no measurement: write metric: "*" for all`)
	case !sets && !r.Ignore:
		return nil, errors.New("the rule does nothing: set tolerance, floor, accept or ignore")
	case sets && r.Ignore:
		return nil, errors.New("an ignored metric takes no tolerance, floor or accept")
	}
	c := &compiledRule{Rule: r}
	var errs [4]error
	c.selector, errs[0] = newSelector(r.Metric, r.Measurement)
	c.tolerance, errs[1] = r.Tolerance.percentage()
	c.floor, errs[2] = r.Floor.parse()
	c.accept, errs[3] = r.Accept.parse()
	return c, errors.Join(errs[:]...)
}

// limits are what a policy allows one metric.
type limits struct {
	exact, ignore    bool
	tolerance, floor float64
	accept           *quantity
	reason           string
}

// defaultFloor is a change too small to matter, or to be told from the scheduling of processes.
func defaultFloor(unit reports.Unit) float64 {
	switch unit {
	case reports.Seconds, reports.Cores:
		return 0.01
	case reports.Bytes:
		return 1 << 20
	case reports.Ratio:
		return 0.001
	default:
		return 0
	}
}

func (p *compiledPolicy) limitsFor(t *tracks.Track) limits {
	l := limits{exact: t.Exact, tolerance: p.tolerance, floor: defaultFloor(t.Unit)}
	for _, r := range p.rules {
		if !r.matches(t) {
			continue
		}
		floorFits := r.floor == nil || r.floor.fits(t.Unit)
		acceptFits := r.accept == nil || r.accept.unit == reports.Ratio || r.accept.fits(t.Unit)
		if !floorFits || !acceptFits {
			r.otherUnit = t
			continue
		}
		r.used = true
		l.ignore = r.Ignore
		l.reason = cmp.Or(r.Reason, l.reason)
		l.accept = cmp.Or(r.accept, l.accept)
		if r.tolerance != nil {
			l.tolerance = r.tolerance.value
		}
		if r.floor != nil {
			l.floor = r.floor.value
		}
	}
	if t.Exact {
		l.tolerance, l.floor = 0, 0
	}
	return l
}

// isTightenedBy reports whether a rule allows less than a metric with no rule of its own is allowed.
func (p *compiledPolicy) isTightenedBy(rule *compiledRule) bool {
	tolerance, floor := p.tolerance, 0.0
	if rule.floor != nil {
		floor = defaultFloor(rule.floor.unit)
	}
	for _, earlier := range p.rules[:slices.Index(p.rules, rule)] {
		if earlier.tolerance != nil && earlier.isCatchAll() {
			tolerance = earlier.tolerance.value
		}
	}
	lowersTolerance := rule.tolerance != nil && rule.tolerance.value < tolerance
	lowersFloor := rule.floor != nil && (rule.floor.value < floor || rule.floor.value == 0)
	return lowersTolerance || lowersFloor
}

func (r *compiledRule) isCatchAll() bool {
	return cmp.Or(r.Metric, "*") == "*" && cmp.Or(r.Measurement, "*") == "*"
}

func (r *compiledRule) whyUnused(number int) string {
	name := fmt.Sprintf("Rule %d of the policy (%s)", number, strings.TrimSpace(r.Measurement+" "+r.Metric))
	if other := r.otherUnit; other != nil {
		return fmt.Sprintf("%s was not applied: %s is in %s, and the rule's amount needs that unit", name, other.Shown.Metric, other.Unit)
	}
	return name + " matches no metric"
}

// exceeded reports whether a worsening from base is beyond both the tolerance and the floor.
func (l limits) exceeded(base, worsening float64) bool {
	return beyond(worsening, max(l.tolerance*math.Abs(base), l.floor))
}

func (l limits) describe(unit reports.Unit) string {
	text := "beyond the tolerance of " + reports.Ratio.Format(l.tolerance)
	switch {
	case l.accept != nil:
		return fmt.Sprintf("beyond the accepted %s", l.accept.text)
	case l.exact:
		return "a correctness count has no tolerance"
	case l.floor > 0:
		return text + " and " + unit.Format(l.floor)
	default:
		return text
	}
}

func (l limits) acceptance() string {
	return strings.TrimSuffix(fmt.Sprintf("accepted up to %s: %s", l.accept.text, l.reason), ": ")
}
