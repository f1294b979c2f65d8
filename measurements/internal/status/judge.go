package status

import (
	"cmp"
	"fmt"
	"strings"
)

// Condition is a "Type=Status". As in kubectl, the case of neither matters.
type Condition struct{ Type, Status string }

// NewCondition spells True, False and Unknown as the conventions do.
func NewCondition(name, status string) Condition {
	c := Condition{strings.TrimSpace(name), strings.TrimSpace(status)}
	for _, known := range []string{"True", "False", "Unknown"} {
		if strings.EqualFold(c.Status, known) {
			c.Status = known
		}
	}
	return c
}

// Conventional reports whether the status is True, False or Unknown.
func (c Condition) Conventional() bool {
	return c.Status == "True" || c.Status == "False" || c.Status == "Unknown"
}

func (c Condition) String() string { return c.Type + "=" + c.Status }

// Outcome is how an object stands.
type Outcome int

// The outcomes. An Unclear object may be any of the others.
const (
	Unfinished Outcome = iota
	Ready
	Failed
	Unclear
)

// Judge says whether the object's current generation has one of the bad conditions, or else one of the good, and which.
func (s *Status) Judge(good, bad []Condition) (Outcome, *Condition) {
	outcome, decisive, _ := s.judge(good, bad)
	return outcome, decisive
}

// Explain gives the reason for what Judge says.
func (s *Status) Explain(good, bad []Condition) string {
	_, decisive, unclear := s.judge(good, bad)
	if unclear != "" {
		return unclear
	}
	if decisive != nil {
		return s.describe(*decisive)
	}
	shown := good
	if len(good) == 0 && len(bad) > 0 {
		shown = bad[:1]
	}
	var lines []string
	for _, c := range shown {
		lines = append(lines, s.describe(c))
	}
	return strings.Join(lines, ", ")
}

func (s *Status) judge(good, bad []Condition) (outcome Outcome, decisive *Condition, unclear string) {
	for i, c := range bad {
		holds, why := s.has(c)
		unclear = cmp.Or(unclear, why)
		if holds {
			return Failed, &bad[i], ""
		}
	}
	mayHaveFailed := unclear != ""
	for i, c := range good {
		holds, why := s.has(c)
		if holds && s.observed.generation != 0 && s.stale(s.observed) {
			holds = false
			why = fmt.Sprintf("%s is of generation %d, but status.observedGeneration is %d", c, s.Generation, s.observed.generation)
		}
		unclear = cmp.Or(unclear, why)
		if holds && !mayHaveFailed {
			return Ready, &good[i], ""
		}
	}
	if unclear != "" {
		return Unclear, nil, unclear
	}
	return Unfinished, nil, ""
}

// has reports whether a condition surely holds, or else why it may.
func (s *Status) has(c Condition) (holds bool, unclear string) {
	e, rival := s.find(c.Type)
	switch {
	case e == nil:
		return false, s.unclear
	case s.stale(s.observedBy(e)):
		return false, ""
	case rival != nil:
		return false, fmt.Sprintf("it has both %s and %s", e.Condition, rival.Condition)
	case strings.EqualFold(e.Status, c.Status):
		unclear = s.observedBy(e).unclear
		return unclear == "", unclear
	case c.Conventional() && !e.Conventional():
		return false, fmt.Sprintf("the status of %s is %s, not True, False or Unknown", e.Type, e.Status)
	}
	return false, ""
}

// find returns the condition of a type that is of the newest generation. rival is another that contradicts it, if any does.
func (s *Status) find(name string) (newest, rival *entry) {
	for i := range s.conditions {
		switch e := &s.conditions[i]; {
		case !strings.EqualFold(e.Type, name):
		case newest == nil || s.observedBy(e).supersedes(s.observedBy(newest)):
			newest, rival = e, nil
		case e.Status != newest.Status && !s.observedBy(newest).supersedes(s.observedBy(e)):
			rival = e
		}
	}
	return newest, rival
}

func (o observedGeneration) known() bool { return o.given && o.unclear == "" }

func (o observedGeneration) supersedes(other observedGeneration) bool {
	return o.known() && other.known() && o.generation > other.generation
}

func (s *Status) observedBy(e *entry) observedGeneration { return cmp.Or(e.observed, s.observed) }

func (s *Status) stale(o observedGeneration) bool { return o.known() && o.generation < s.Generation }

func (s *Status) describe(c Condition) string {
	switch e, _ := s.find(c.Type); {
	case e == nil:
		return "no " + c.Type + " condition"
	case s.stale(s.observedBy(e)):
		return fmt.Sprintf("%s is of generation %d, not %d", e.Condition, s.observedBy(e).generation, s.Generation)
	case e.why != "":
		return e.String() + " (" + e.why + ")"
	default:
		return e.String()
	}
}

// Dated reports whether the condition, or else the status, says which generation it is of.
func (s *Status) Dated(c Condition) bool {
	e, _ := s.find(c.Type)
	return e != nil && s.observedBy(e).given
}

// Current reports whether the status, or else its newest condition, is of the object's generation.
// A status that names no generation counts as current. If the answer cannot be told, unclear says why.
func (s *Status) Current() (current bool, unclear string) {
	o := s.observed
	for _, e := range s.conditions {
		if !s.observed.given && e.observed.given && (!o.known() || e.observed.supersedes(o)) {
			o = e.observed
		}
	}
	return o.unclear == "" && !s.stale(o), o.unclear
}
