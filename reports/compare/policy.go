package compare

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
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
	// Ignore, if true, takes the metrics out of the gate, even if they vanish. False takes them back in.
	Ignore *bool `json:"ignore"`
	// Better gates metrics that have no direction of their own: "lower" or "higher".
	// A rule that spells out a metric's name gates it in any case, as "lower".
	Better reports.Direction `json:"better"`
	// Reason is shown beside an accepted or ignored metric.
	Reason string `json:"reason"`

	// at is where a file has the rule.
	at *userfile.Position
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
		rule.at = &rule.At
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
	// obstacle says why the rule did nothing to a metric that it matched.
	obstacle string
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
	sets := r.Tolerance != "" || r.Floor != "" || r.Accept != "" || r.Better != ""
	switch {
	case r.Metric == "" && r.Measurement == "":
		return nil, errors.New(`the rule names no metric and no measurement: write metric: "*" for all`)
	case sets && r.ignores():
		return nil, errors.New("an ignored metric takes no tolerance, floor, accept or better")
	case r.Better != "" && r.Better != reports.Lower && r.Better != reports.Higher:
		return nil, fmt.Errorf("better is %q: write lower or higher", r.Better)
	}
	c := &compiledRule{Rule: r}
	var errs [4]error
	c.selector, errs[0] = newSelector(r.Metric, r.Measurement)
	c.tolerance, errs[1] = r.Tolerance.percentage()
	c.floor, errs[2] = r.Floor.parse()
	c.accept, errs[3] = r.Accept.parse()
	if errs[0] == nil && !sets && r.Ignore == nil && !c.namesMetric {
		return nil, errors.New("the rule does nothing: set tolerance, floor, accept, better or ignore")
	}
	return c, errors.Join(errs[:]...)
}

func (r Rule) ignores() bool { return r.Ignore != nil && *r.Ignore }

// apply sets a metric's limits, and its direction if a rule gates it.
func (p *compiledPolicy) apply(m *metric) {
	m.limits = limits{tolerance: p.tolerance, floor: m.defaultFloor()}
	for _, r := range p.rules {
		if !r.matches(m.Track) {
			// A kind of request that no run has made counts as zero, so a rule about it is in force.
			r.used = r.used || r.couldMatchKindOf(m)
			continue
		}
		if obstacle := r.obstacleAt(m); obstacle != "" {
			r.obstacle = obstacle
			continue
		}
		r.used = true
		r.adjust(m)
	}
	if m.Exact {
		m.tolerance, m.floor = 0, 0
	}
}

// obstacleAt says why the rule can do nothing to a metric that it matches, or returns "".
func (r *compiledRule) obstacleAt(m *metric) string {
	isNeutral := m.Better == reports.Neutral
	onlyTolerates := cmp.Or(r.tolerance, r.floor) != nil && r.accept == nil && r.Ignore == nil && r.Better == ""
	switch {
	case !r.fits(m.Unit):
		return fmt.Sprintf("%s is in %s, and the rule's amount needs that unit", m.Shown.Metric, m.Unit)
	case m.Unit == reports.Ratio && m.Better == reports.Higher && r.accept != nil && r.accept.unit == reports.Ratio:
		// Taken as a change, 98% would let the metric fall to nearly nothing. So would 2%, taken as a value.
		return fmt.Sprintf("%s is a percentage itself, so %s could be a value or a change: write the lowest value as a fraction, such as 0.98",
			m.Shown.Metric, r.accept.text)
	case r.namesMetric && r.Better != "" && !m.hasNoDirection && r.Better != m.Better:
		return fmt.Sprintf("%s is better for %s, and a rule cannot turn that round", m.Better, m.Shown.Metric)
	case isNeutral && !r.namesMetric && r.Better == "" && !r.ignores():
		return fmt.Sprintf("%s is neutral: to gate it, spell out its name, or add better: lower", m.Shown.Metric)
	case m.Exact && onlyTolerates && !isNeutral && !m.ignore:
		return fmt.Sprintf("%s is a correctness count, which has no tolerance and no floor: use accept", m.Shown.Metric)
	default:
		return ""
	}
}

func (r *compiledRule) fits(unit reports.Unit) bool {
	floorFits := r.floor == nil || r.floor.fits(unit)
	acceptFits := r.accept == nil || r.accept.unit == reports.Ratio || r.accept.fits(unit)
	return floorFits && acceptFits
}

func (r *compiledRule) adjust(m *metric) {
	m.ignore = r.ignores()
	m.isNamed = m.isNamed || r.namesMetric
	m.reason = cmp.Or(r.Reason, m.reason)
	m.accept = cmp.Or(r.accept, m.accept)
	if r.tolerance != nil {
		m.tolerance, m.hasOwnTolerance = r.tolerance.value, true
	}
	if r.floor != nil {
		m.floor, m.hasOwnFloor = r.floor.value, true
	}
	if m.hasNoDirection && !m.ignore {
		m.Better = cmp.Or(r.Better, m.Better)
		if m.Better == reports.Neutral {
			m.Better = reports.Lower
		}
	}
}

// unused returns an error for each rule that has applied to no metric so far.
func (p *compiledPolicy) unused() error {
	var errs []error
	for i, r := range p.rules {
		if r.used {
			continue
		}
		err := fmt.Errorf("rule %d of the policy (%s) applies to nothing: %s",
			i+1, strings.TrimSpace(r.Measurement+" "+r.Metric), cmp.Or(r.obstacle, "it matches no metric"))
		if r.at != nil {
			err = r.at.Wrap(err)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
