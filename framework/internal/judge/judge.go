// Package judge turns what a measurement found into its result. It is the only place where a measurement's verdict is made.
//
// The judge is a function of its inputs, which are all recorded, so a replay comes to the same verdict as the run.
// It works on [reports.Judgement] values, and renders their reasons as text when it builds the result.
package judge

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

// Findings is all that a fold wrote at one gather.
type Findings struct {
	Method string
	// Stale is why the fold's view is not known to be current, or nil.
	Stale error
	// NoWindow says that nothing happened between the fold's start and this read, not even a wait.
	NoWindow bool
	Figures  []Figure
	Rules    []Rule
	// Details are added to the reason of a user's expectation. They are by metric.
	Details map[string]string
	// Culprits broke a rule or held the fold up. Slowest took longest.
	Culprits, Slowest []reports.Object
	// Attachments has the series, distributions, violations and notes, which decide nothing.
	Attachments reports.Result
}

// Rule is a default rule of the fold's own.
type Rule struct {
	Metric string
	// Limit is set if the rule can be spelt as an expectation.
	Limit *reports.Expectation
	// AlsoOfAnInstant marks a rule that needs no window, such as "there are no violations". That is so of a method's
	// own exact rules, which also check the state at the start, and not of the floors and ceilings that users set.
	AlsoOfAnInstant bool
	// ReplacedBy, if set, is the metric on which a user's expectation replaces the rule, in place of Metric.
	ReplacedBy string
	// Verdict is set if the fold has judged the rule itself. Otherwise the figures are held against Limit.
	Verdict reports.Verdict
	// Text is the reason for Verdict, or else a detail to add to the judge's reason.
	Text string
	// EmptyWait marks the doubt of a wait that is known to have had nothing to wait for.
	EmptyWait bool
}

// Ruling is what the judge gives.
type Ruling struct {
	Result reports.Result
	// EmptyWait is set if Result passes only because [Terms.EmptyWaitPasses]. It says what was not there.
	EmptyWait string
}

// culpritsNamed bounds the culprits that a result names.
const culpritsNamed = 3

// Judge gives the result of a fold. It does not change the findings, and may be called again with other terms.
func (f *Findings) Judge(terms Terms) Ruling {
	result := f.Attachments
	result.Method = f.Method
	result.Add(f.metrics(terms.Unproven, f.NoWindow)...)

	judgements := f.judgeDefaults(result.Metrics, terms.Unproven)
	judgements = f.applyExpectations(judgements, terms, result.Metrics)
	if f.Stale != nil {
		f.useLastSeen(judgements)
	}
	var emptyWait string
	if terms.EmptyWaitPasses && !terms.WroteAwaitedKind && len(terms.Expectations()) == 0 {
		emptyWait = passEmptyWait(judgements)
	}
	if emptyWait != "" {
		result.Notes = append(slices.Clone(result.Notes), emptyWait)
	}

	for _, judgement := range judgements {
		result.AddCheck(judgement.Check())
	}
	result.Objects = f.objects(result.Verdict)
	return Ruling{Result: terms.conclude(result), EmptyWait: emptyWait}
}

// metrics returns the figures with all that is uncertain about them.
func (f *Findings) metrics(unproven error, noWindow bool) []reports.Metric {
	metrics := make([]reports.Metric, len(f.Figures))
	for i, figure := range f.Figures {
		metrics[i] = figure.widened(unproven != nil)
		if noWindow {
			metrics[i].Caveat = metrics[i].Caveat.And(figure.withoutWindow())
		}
	}
	return metrics
}

func (f *Findings) judgeDefaults(metrics []reports.Metric, unproven error) []reports.Judgement {
	var judgements []reports.Judgement
	if doubt := cmp.Or(f.Stale, unproven); doubt != nil {
		reason := reports.Reason{Text: doubt.Error()}
		judgements = append(judgements, reports.Judgement{Default: true, Verdict: reports.Inconclusive, Reason: reason})
	}
	for _, rule := range f.Rules {
		var judgement reports.Judgement
		switch {
		case rule.Verdict != "":
			judgement = f.reviewDecision(rule, metrics)
		case f.NoWindow && rule.AlsoOfAnInstant:
			judgement = f.judgeLimit(rule, f.metrics(unproven, false))
		default:
			judgement = f.judgeLimit(rule, metrics)
		}
		judgement.Default = true
		if rule.ReplacedBy != "" {
			judgement.Metric, judgement.Rule = rule.ReplacedBy, nil
		}
		judgements = append(judgements, judgement)
	}
	return judgements
}

// judgeLimit holds the widened figures against a rule's limit.
func (f *Findings) judgeLimit(rule Rule, metrics []reports.Metric) reports.Judgement {
	judgement := rule.Limit.Judge(metrics)
	if judgement.Verdict == reports.Pass {
		return judgement
	}
	judgement.Reason.Detail = rule.Text
	history := f.historyOf(rule.Metric)
	if judgement.Verdict == reports.Inconclusive && history.incomplete && f.Stale == nil {
		judgement.Reason.Gap = &history.longestGap
	}
	return judgement
}

// reviewDecision accepts a verdict of the fold's own only if nothing that went unseen could overturn it,
// and a pass only if its metric is of something real, over a window.
func (f *Findings) reviewDecision(rule Rule, metrics []reports.Metric) reports.Judgement {
	judgement := reports.Judgement{Metric: rule.Metric, Rule: rule.Limit, Verdict: rule.Verdict}
	judgement.Reason.Text = rule.Text
	history := f.historyOf(rule.Metric)
	unearned := caveatAgainstPass(rule.Metric, metrics)
	switch {
	case rule.EmptyWait:
		judgement.Reason.Kind = reports.EmptyWait
	case rule.Verdict == reports.Pass && history.incomplete:
		judgement.Verdict, judgement.Reason = reports.Inconclusive, reports.Reason{}
		if f.Stale == nil { // otherwise the stale view is the whole reason
			judgement.Reason.Gap = &history.longestGap
		}
	case rule.Verdict == reports.Pass && unearned != nil:
		judgement.Verdict, judgement.Reason.Text = reports.Inconclusive, rule.Metric+" cannot be judged, as "+unearned.Reason
	case rule.Verdict == reports.Fail && f.Stale != nil && !history.exists:
		// The present may have changed since, whereas a failure in the history stays one.
		judgement.Verdict, judgement.Reason.Kind = reports.Inconclusive, reports.FailedWhenLastSeen
	}
	return judgement
}

// caveatAgainstPass returns what keeps a fold's own pass on the metric from standing, or nil.
// A selection that never matched does not, because the fold knows whether it was asked for none.
func caveatAgainstPass(name string, metrics []reports.Metric) *reports.Caveat {
	for _, m := range metrics {
		if m.Name == name && m.Caveat != nil && m.Caveat.Meets != reports.MeetsNone {
			return m.Caveat
		}
	}
	return nil
}

// history sums up the figures of the history that have one name.
type history struct {
	exists, incomplete bool
	longestGap         time.Duration
}

func (f *Findings) historyOf(metric string) history {
	var h history
	for _, figure := range f.Figures {
		if figure.Metric.Name == metric && figure.Kind.OfHistory() {
			h.exists = true
			h.incomplete = h.incomplete || figure.HasGap || figure.Stale
			h.longestGap = max(h.longestGap, figure.LongestGap)
		}
	}
	return h
}

// applyExpectations puts each of the user's expectations in place of the default rules that it replaces.
// A measurement that skipped itself stays skipped.
func (f *Findings) applyExpectations(judgements []reports.Judgement, terms Terms, metrics []reports.Metric) []reports.Judgement {
	if worst(judgements) == reports.Skipped {
		return judgements
	}
	for _, e := range terms.Expectations() {
		if !slices.Contains(terms.KeptRules, e.Metric()) {
			judgements = slices.DeleteFunc(judgements, func(j reports.Judgement) bool { return e.Replaces(j, metrics) })
		}
		judgement := e.Judge(metrics)
		judgement.Reason.Detail = f.Details[e.Metric()]
		judgements = append(judgements, judgement)
	}
	return judgements
}

// useLastSeen gives the rules that a stale view left open the values as they were last seen,
// because "found 0 or more" helps nobody.
func (f *Findings) useLastSeen(judgements []reports.Judgement) {
	lastSeen := make([]reports.Metric, len(f.Figures))
	for i, figure := range f.Figures {
		lastSeen[i] = figure.Metric
	}
	for i := range judgements {
		open := &judgements[i]
		if open.Verdict != reports.Inconclusive || open.Rule == nil || open.Reason.Kind != reports.Unmet {
			continue
		}
		asSeen := open.Rule.Judge(lastSeen)
		if asSeen.Verdict == reports.Pass {
			open.Reason = reports.Reason{} // the stale view is the whole reason
		} else {
			open.Reason.Kind, open.Reason.Found = reports.UnmetWhenLastSeen, asSeen.Found
		}
	}
}

// passEmptyWait passes the waits that had nothing to wait for, if nothing else speaks against the result.
// It returns what was not there, or "" if it passed nothing.
func passEmptyWait(judgements []reports.Judgement) (missing string) {
	isEmptyWait := func(j reports.Judgement) bool { return j.Reason.Kind == reports.EmptyWait }
	speaksAgainst := func(j reports.Judgement) bool {
		return j.Verdict != reports.Pass && j.Verdict != reports.Skipped && !isEmptyWait(j)
	}
	if slices.ContainsFunc(judgements, speaksAgainst) {
		return ""
	}
	for i, j := range judgements {
		if isEmptyWait(j) {
			missing = j.Reason.Text
			judgements[i].Verdict, judgements[i].Reason = reports.Pass, reports.Reason{}
		}
	}
	return missing
}

func worst(judgements []reports.Judgement) reports.Verdict {
	verdicts := make([]reports.Verdict, len(judgements))
	for i, j := range judgements {
		verdicts[i] = j.Verdict
	}
	return reports.Worst(verdicts...)
}

// objects returns the first few culprits, unless the result is a pass, and then the slowest objects.
func (f *Findings) objects(verdict reports.Verdict) []reports.Object {
	if verdict == reports.Pass {
		return slices.Clone(f.Slowest)
	}
	culprits := slices.SortedFunc(slices.Values(f.Culprits), func(a, b reports.Object) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	culprits = slices.Compact(culprits)
	return slices.Concat(culprits[:min(len(culprits), culpritsNamed)], f.Slowest)
}
