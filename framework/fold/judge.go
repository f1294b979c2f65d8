package fold

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/causes"
	"github.com/plimsoll/plimsoll/reports"
)

// kind is what a figure says of the cluster. Those from least on are of its history.
type kind int

const (
	given kind = iota
	current
	least
	most
	mean
	duration
)

// figure is a metric as the fold saw it, with what its sources may have missed.
type figure struct {
	metric      reports.Metric
	kind        kind
	sources     []*Source
	stale, lost bool
	longestGap  time.Duration
}

func (f figure) ofHistory() bool { return f.kind >= least }

// widened is the one place that decides what a gap in the evidence does to a figure.
func (f figure) widened(unproven bool) reports.Metric {
	low, high := f.metric.Bounds()
	top := math.Inf(1)
	if f.metric.Unit == reports.Ratio {
		top = max(high, 1)
	}
	unbounded := f.stale || unproven && f.ofHistory()
	hidden := f.lost && f.ofHistory()
	switch {
	case f.kind == given || !unbounded && !hidden:
	case f.kind == current || f.kind == mean:
		low, high = min(low, 0), top
	case f.kind == least:
		low = min(low, 0)
	case f.kind == most || unbounded:
		high = top
	default:
		high = max(high, f.longestGap.Seconds())
	}
	return f.metric.Between(low, high)
}

// page is all that was written on a sheet.
type page struct {
	method  string
	stale   error
	figures []figure
	rulings []ruling
	// details are by metric.
	details map[string]string
	blamed  causes.Suspects
	// culprits and slowest are the objects whose history is worth a look.
	culprits, slowest []reports.Object
	// rest has the series, shapes, violations and notes.
	rest reports.Result
}

// historyRestsOn returns the sources whose history must be proved: those behind a figure of the history that a rule judges.
func (p *page) historyRestsOn(expect []reports.Expectation, all bool) []*Source {
	judged := map[string]bool{}
	for _, r := range p.rulings {
		judged[r.metric] = true
	}
	for _, e := range expect {
		judged[e.Metric()] = true
	}
	var sources []*Source
	seen := map[*Source]bool{}
	for _, f := range p.figures {
		if p.stale != nil || !f.ofHistory() || !all && !judged[f.metric.Name] {
			continue
		}
		for _, source := range f.sources {
			if !seen[source] && !source.stopped && source.last.err == nil {
				seen[source], sources = true, append(sources, source)
			}
		}
	}
	return sources
}

// judge gives the result. unproven is why the history that was read may not be whole.
func (p *page) judge(expect []reports.Expectation, unproven error) reports.Result {
	r := p.rest
	r.Method = p.method
	for _, f := range p.figures {
		r.Add(f.widened(unproven != nil))
	}
	if doubt := cmp.Or(p.stale, unproven); doubt != nil {
		r.Doubt(doubt.Error())
	}
	for _, ruling := range p.rulings {
		r.AddCheck(p.check(ruling, r.Metrics))
	}
	r.Expect(expect...)
	r.Objects = p.objects(r.Verdict)
	if p.stale != nil {
		p.tellLastSeen(&r, expect)
	}
	checks := r.Checks
	r.Checks, r.Verdict = nil, ""
	for _, check := range checks {
		if detail := p.details[check.Metric]; detail != "" && !check.Default && check.Reason != "" {
			check.Reason += ": " + detail
		}
		r.AddCheck(check)
	}
	return r
}

func ensureVerdict(r *reports.Result) {
	if !slices.Contains([]reports.Verdict{reports.Pass, reports.Fail, reports.Inconclusive, reports.Skipped}, r.Verdict) {
		r.Verdict, r.Reason = reports.Inconclusive, "the measurement gave no verdict, and nothing was expected of it"
	}
}

func (p *page) check(r ruling, metrics []reports.Metric) reports.Check {
	check := reports.Check{Metric: r.metric, Verdict: r.verdict, Reason: r.reason}
	if r.op != "" {
		check.Expect = r.String()
	}
	var ofHistory, lost bool
	var hidden time.Duration
	for _, f := range p.figures {
		if f.metric.Name == r.metric && f.ofHistory() {
			ofHistory, lost, hidden = true, lost || f.lost || f.stale, max(hidden, f.longestGap)
		}
	}
	switch {
	case r.verdict == "":
		check = r.expectation().Check(metrics)
		if check.Verdict == reports.Inconclusive && lost && p.stale == nil {
			check.Reason += ", as " + unseenFor(hidden)
		}
		if check.Verdict != reports.Pass && r.reason != "" {
			check.Reason += ": " + r.reason
		}
	case r.verdict == reports.Pass && lost:
		check.Verdict, check.Reason = reports.Inconclusive, ""
		if p.stale == nil {
			check.Reason = unseenFor(hidden)
		}
	case r.verdict == reports.Fail && p.stale != nil && !ofHistory:
		check.Verdict, check.Reason = reports.Inconclusive, "when last seen, "+r.reason
	}
	if check.Default = true; r.replacedBy != "" {
		check.Metric, check.Expect = r.replacedBy, ""
	}
	return check
}

func unseenFor(d time.Duration) string {
	return "changes went unseen for " + reports.Seconds.Format(d.Seconds())
}

// tellLastSeen rewords the rules that a stale view left open, as "found 0 or more" helps nobody.
func (p *page) tellLastSeen(r *reports.Result, expect []reports.Expectation) {
	seen := make([]reports.Metric, len(p.figures))
	for i, f := range p.figures {
		seen[i] = f.metric
	}
	expect = slices.Clone(expect)
	for _, ruling := range p.rulings {
		if ruling.verdict == "" {
			expect = append(expect, ruling.expectation())
		}
	}
	checks := r.Checks
	r.Checks, r.Verdict = nil, ""
	for _, check := range checks {
		at := slices.IndexFunc(expect, func(e reports.Expectation) bool { return e.String() == check.Expect })
		if check.Verdict == reports.Inconclusive && check.Found != "" && at >= 0 {
			asSeen := expect[at].Check(seen)
			if check.Reason = strings.Replace(check.Reason, ", found "+check.Found, ", last saw "+asSeen.Found, 1); asSeen.Verdict == reports.Pass {
				check.Reason = "" // the stale view is the whole reason
			}
		}
		r.AddCheck(check)
	}
}
