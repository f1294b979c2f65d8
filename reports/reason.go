package reports

import "time"

// Reason is why a rule did not pass, as a value. String gives the text that a report stores.
// The zero value is no reason.
type Reason struct {
	Kind ReasonKind
	// Rule is the expectation as it was written, and Found is the value that was held against it.
	Rule, Found string
	// Text is the measurement's own words.
	Text string
	// Gap, if set, is for how long changes went unseen.
	Gap *time.Duration
	// Detail, such as the names of objects, follows a reason. Alone it is no reason.
	Detail string
}

// ReasonKind tells reasons apart.
type ReasonKind int

const (
	// Stated is a reason that is all in its Text or its Gap.
	Stated ReasonKind = iota
	// Unmet says that Found does not meet Rule, or is too uncertain to tell.
	Unmet
	// UnmetWhenLastSeen is Unmet on a stale view. Found is the value as it was last seen.
	UnmetWhenLastSeen
	// NotMeasured says that Rule matches no metric.
	NotMeasured
	// BadFilter says that the labels of Rule make no sense for the metric. Text says why.
	BadFilter
	// Unearned says that the value meets Rule, but rests on too little to prove it. Text says why.
	Unearned
	// FailedWhenLastSeen says that the failure in Text was found on a stale view.
	FailedWhenLastSeen
	// FailedWithoutLoad says that the failure in Text was found after a part of the run's load was lost.
	FailedWithoutLoad
	// EmptyWait says that a wait had nothing to wait for. Text says what was not there.
	EmptyWait
)

// String returns the reason for people to read.
func (r Reason) String() string {
	text := r.statement()
	if r.Gap != nil {
		if text != "" {
			text += ", as "
		}
		text += "changes went unseen for " + Seconds.Format(r.Gap.Seconds())
	}
	if text != "" && r.Detail != "" {
		text += ": " + r.Detail
	}
	return text
}

func (r Reason) statement() string {
	switch r.Kind {
	case Unmet:
		return "expected " + r.Rule + ", found " + r.Found
	case UnmetWhenLastSeen:
		return "expected " + r.Rule + ", last saw " + r.Found
	case NotMeasured:
		return "expected " + r.Rule + ", but it was not measured"
	case BadFilter, Unearned:
		return "expected " + r.Rule + ", but " + r.Text
	case FailedWhenLastSeen:
		return "when last seen, " + r.Text
	case FailedWithoutLoad:
		return "with a worker lost, this may not be the cluster's doing: " + r.Text
	default:
		return r.Text
	}
}

// Judgement is a [Check] whose reason is still a value.
type Judgement struct {
	Metric  string
	Rule    *Expectation
	Default bool
	Verdict Verdict
	Found   string
	Reason  Reason
}

// Check returns the judgement as a report stores it.
func (j Judgement) Check() Check {
	check := Check{Metric: j.Metric, Rule: j.Rule, Default: j.Default, Verdict: j.Verdict, Found: j.Found, Reason: j.Reason.String()}
	if j.Rule != nil {
		check.Expect = j.Rule.String()
	}
	return check
}
