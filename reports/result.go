package reports

import (
	"slices"
	"strings"
	"time"
)

// Result is what one Gather found. A measurement adds metrics, then states its
// pass rules with Decide, Doubt and Expect, which keep Verdict and Reason up to date.
type Result struct {
	Method     string `json:"method"`
	Identifier string `json:"identifier"`
	Cluster    string `json:"cluster,omitempty"`
	// Ordinal counts the gathers of one method, identifier and cluster, from 1.
	Ordinal  int       `json:"ordinal,omitempty"`
	Gathered time.Time `json:"gathered,omitzero"`
	// Entry is the gather's number in the run's recording, if it is there.
	Entry int `json:"entry,omitempty"`
	// Step is the number, from 1, of the step that gathered the result and whose reason tells of it.
	Step int `json:"step,omitempty"`

	Verdict Verdict  `json:"verdict"`
	Reason  string   `json:"reason"`
	Metrics []Metric `json:"metrics"`
	Checks  []Check  `json:"checks,omitempty"`

	Violations    []Violation    `json:"violations,omitempty"`
	Series        []Series       `json:"series,omitempty"`
	Distributions []Distribution `json:"distributions,omitempty"`
	// Notes name objects and limits, such as the slowest pods. They decide nothing.
	Notes []string `json:"notes,omitempty"`
	// Unsampled repeats those notes that say what gave no sample.
	Unsampled []string `json:"unsampled,omitempty"`
	// Objects are the few whose history is worth a look: those that held the measurement up, and the slowest.
	Objects []Object `json:"objects,omitempty"`
	// Saturation is set if the result broke a limit on time while the machine's cores were full.
	Saturation *Saturation `json:"saturation,omitempty"`
	// SummaryName and SummaryVersion are what a config asks the result's PerfData file to have, if anything.
	SummaryName    string `json:"summaryName,omitempty"`
	SummaryVersion string `json:"summaryVersion,omitempty"`
}

// Check is one rule, and how it came out.
type Check struct {
	// Metric is the metric that the rule is about, if any.
	Metric string `json:"metric,omitempty"`
	// Expect is the rule as an expectation, where it can be spelt as one.
	Expect string `json:"expect,omitempty"`
	// Rule is the value that Expect spells, or nil.
	Rule *Expectation `json:"-"`
	// Default marks a rule of the method's own, as against one that the user wrote.
	Default bool    `json:"default,omitempty"`
	Verdict Verdict `json:"verdict"`
	Found   string  `json:"found,omitempty"`
	Reason  string  `json:"reason,omitempty"`
}

// Violation is a time in which an object broke a rule.
type Violation struct {
	Kind    string    `json:"kind"`
	Object  string    `json:"object"`
	Detail  string    `json:"detail,omitempty"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds"`
	Healed  bool      `json:"healed"`
}

const unsampledPrefix = "not sampled: "

// NoteUnsampled adds a note on what gave no sample, such as "3 of 4 Jobs have no duration". Summaries show such notes.
func (r *Result) NoteUnsampled(what string) {
	r.Notes = append(r.Notes, unsampledPrefix+what)
	r.Unsampled = append(r.Unsampled, unsampledPrefix+what)
}

// Add appends metrics.
func (r *Result) Add(metrics ...Metric) {
	for _, m := range metrics {
		if m.Labels == nil {
			m.Labels = map[string]string{}
		}
		if m.Better == "" {
			m.Better = Neutral
		}
		r.Metrics = append(r.Metrics, m)
	}
}

// Metric returns the metric with that ID: a bare name, or a name with all its labels.
func (r Result) Metric(id string) (Metric, bool) {
	for _, m := range r.Metrics {
		if m.ID() == id {
			return m, true
		}
	}
	return Metric{}, false
}

// partLabel tells apart the parts of a measurement that can be skipped one by one.
const partLabel = "query"

// SkippedPartUnder returns the first skipped part of the result that an expectation is about.
// An expectation that names its query is about no other.
func (r Result) SkippedPartUnder(e Expectation) (Check, bool) {
	at := slices.IndexFunc(r.Checks, func(c Check) bool { return c.Verdict == Skipped })
	_, namesItsPart := e.filter[partLabel]
	if at < 0 || namesItsPart {
		return Check{}, false
	}
	return r.Checks[at], true
}

// UnjudgedPart returns a skipped part of the result that has a limit: its own, or an expectation of the user's.
func (r Result) UnjudgedPart() (Check, bool) {
	for _, check := range r.Checks {
		if check.Verdict == Skipped && check.Metric != "" {
			return check, true
		}
	}
	for _, check := range r.Checks {
		if check.Default || check.Rule == nil {
			continue
		}
		if part, skipped := r.SkippedPartUnder(*check.Rule); skipped {
			return part, true
		}
	}
	return Check{}, false
}

// Decide adds a default rule that the measurement judged itself. A user's
// expectation on the same metric replaces it; one with no metric always stands.
func (r *Result) Decide(metric string, verdict Verdict, reason string) {
	r.AddCheck(Check{Metric: metric, Default: true, Verdict: verdict, Reason: reason})
}

// Doubt records that evidence is lacking, so that the result cannot pass.
func (r *Result) Doubt(reason string) { r.Decide("", Inconclusive, reason) }

// Expect applies a user's expectations. Each replaces the default rules on its own metric,
// unless it only adds a bound on the metric's good side. A skipped result stays skipped.
func (r *Result) Expect(expectations ...Expectation) {
	if r.Verdict == Skipped {
		return
	}
	r.keepManualVerdict()
	for _, e := range expectations {
		replaced := func(c Check) bool {
			return e.Replaces(Judgement{Metric: c.Metric, Rule: c.Rule, Default: c.Default, Verdict: c.Verdict}, r.Metrics)
		}
		r.Checks = slices.DeleteFunc(slices.Clone(r.Checks), replaced)
		r.Checks = append(r.Checks, e.Check(r.Metrics))
		r.sumUpChecks()
	}
}

// AddCheck adds a rule that has been judged.
func (r *Result) AddCheck(check Check) {
	r.keepManualVerdict()
	r.Checks = append(r.Checks, check)
	r.sumUpChecks()
}

// keepManualVerdict turns a verdict that was set by hand into a check, so that later checks cannot erase it.
func (r *Result) keepManualVerdict() {
	if r.Verdict == "" {
		return
	}
	worseThanChecks := Worst(r.Verdict, r.worstCheck()) != r.worstCheck()
	if len(r.Checks) == 0 || worseThanChecks {
		r.Checks = append(r.Checks, Check{Default: true, Verdict: r.Verdict, Reason: r.Reason})
	}
}

func (r *Result) worstCheck() Verdict {
	verdicts := make([]Verdict, len(r.Checks))
	for i, c := range r.Checks {
		verdicts[i] = c.Verdict
	}
	return Worst(verdicts...)
}

// sumUpChecks gives the result the worst verdict of its checks, and their reasons for it, each once.
func (r *Result) sumUpChecks() {
	r.Verdict = r.worstCheck()
	var reasons []string
	for _, c := range r.Checks {
		explainsVerdict := r.Verdict != Pass && c.Verdict == r.Verdict && c.Reason != ""
		if explainsVerdict && !slices.Contains(reasons, c.Reason) {
			reasons = append(reasons, c.Reason)
		}
	}
	r.Reason = strings.Join(reasons, "; ")
}
