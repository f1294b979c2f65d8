package reports

import "cmp"

// Caveat says that a metric rests on too little to meet some limits, whatever its value.
// Such a limit is inconclusive where it would otherwise pass.
type Caveat struct {
	Meets Provable
	// Reason completes "expected RULE, but ...".
	Reason string
}

// Provable names the limits that a metric with a [Caveat] can still meet.
type Provable string

const (
	// MeetsNothing is for a metric of something that is not real, or of a history that has no length.
	MeetsNothing Provable = "nothing"
	// MeetsNone is for a selection that never matched. It meets only a limit that asks for none, such as "count == 0".
	MeetsNone Provable = "none"
	// MeetsSome is for a count over no time. It meets only a limit that zero would break, such as "complete >= 5".
	MeetsSome Provable = "some"
)

// And returns the caveat of a metric that has both. Either may be nil.
func (c *Caveat) And(other *Caveat) *Caveat {
	switch {
	case c == nil:
		return other
	case other == nil || other.Meets == c.Meets:
		return c
	default:
		return &Caveat{Meets: MeetsNothing, Reason: c.Reason}
	}
}

// whyUnearned says why a metric cannot prove the expectation, even though its value meets it. It returns "" if it can.
func (e Expectation) whyUnearned(m Metric) string {
	if m.Caveat != nil && !e.survivesCaveat(m) {
		return cmp.Or(m.Caveat.Reason, "it rests on too little")
	}
	const almostZero = 1e-9
	isFinerThanResolution := m.Resolution > 0 && e.Allows(almostZero) && !e.Allows(m.Resolution-almostZero)
	if isFinerThanResolution {
		return "the probes are " + m.Unit.Format(m.Resolution) + " apart: make their period shorter than the limit"
	}
	return ""
}

func (e Expectation) survivesCaveat(m Metric) bool {
	switch m.Caveat.Meets {
	case MeetsNone:
		return e.asksForNone(m.Unit)
	case MeetsSome:
		return !e.Allows(0)
	default:
		return false
	}
}

// asksForNone reports whether zero is the only value of that unit which meets the expectation.
func (e Expectation) asksForNone(unit Unit) bool {
	if unit == Count {
		return e.Allows(0) && !e.Allows(1) && e.op != "!="
	}
	return e.value == 0 && (e.op == "==" || e.op == "<=")
}
