package endpoints

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	// maxSpells bounds memory: beyond it, the older half is only counted.
	maxSpells = 1 << 16
	// maxNamed bounds the violations that a result names.
	maxNamed = 1000
)

// spell is a stretch of a difference that may have outlasted the grace.
type spell struct {
	id             uint64
	kind           kind
	object, detail string
	started        time.Time
	// It was seen up to ended, and certainly lasted up to sureUntil. A late event can still move that back.
	ended, sureUntil time.Time
	// shownUntil is past ended where the difference went on as another kind, and zero while it still does.
	shownUntil     time.Time
	healed, byCopy bool
	// previous is the last spell of the same subject.
	previous *spell
}

// history keeps spells until Gather, because only then is it known which of them a blind stream made up.
type history struct {
	grace time.Duration
	// coverage is what the comparison's streams can vouch for.
	coverage func() fold.Coverage
	spells   []*spell
	last     map[uint64]*spell
	// folded are the old spells, as judged with what was known then.
	folded tally
}

func newSpell(d *difference, c change, healed bool) *spell {
	s := &spell{
		id: d.id, kind: d.kind, started: d.since.At, ended: c.At, sureUntil: c.NotBefore(), shownUntil: c.At,
		healed: healed, byCopy: c.origin == fromCopy,
	}
	s.object, s.detail = d.subject.describe()
	return s
}

func (h *history) keep(d *difference, c change, healed bool) *spell {
	if len(h.spells) == maxSpells {
		h.folded.add(h.count(h.spells[:maxSpells/2], c.At, c.At))
		h.spells, h.last = slices.Clone(h.spells[maxSpells/2:]), nil
		for _, s := range h.spells {
			h.index(s)
		}
	}
	s := newSpell(d, c, healed)
	h.spells = append(h.spells, s)
	h.index(s)
	return s
}

func (h *history) index(s *spell) {
	if h.last == nil {
		h.last = map[uint64]*spell{}
	}
	s.previous, h.last[s.id] = h.last[s.id], s
}

// doubtFrom notes that a subject may have changed at that time, though the event came only now.
func (h *history) doubtFrom(id uint64, at time.Time) {
	for s := h.last[id]; s != nil && s.ended.After(at); s = s.previous {
		s.sureUntil = times.Min(s.sureUntil, at)
	}
}

// proves reports whether a spell was in full view for longer than the grace. Every stream has been handled up to proven.
func (h *history) proves(s *spell, seen fold.Coverage, proven time.Time) bool {
	until := s.sureUntil
	if !s.byCopy {
		// The copy's stream may have been stalled all along.
		until = times.Min(until, proven)
	}
	return seen.Unbroken(s.started, until) > h.grace
}

// tally counts violations.
type tally struct {
	sure, unsure [kinds]int
	named        []reports.Violation
	// suspect names one of the unsure.
	suspect string
	// Of those that healed: how many, and the longest as seen and at the least.
	healed              int
	healSeen, healLeast float64
}

func (t *tally) add(other tally) {
	for k := range kinds {
		t.sure[k] += other.sure[k]
		t.unsure[k] += other.unsure[k]
	}
	t.suspect = cmp.Or(t.suspect, other.suspect)
	t.healed, t.healSeen, t.healLeast = t.healed+other.healed, max(t.healSeen, other.healSeen), max(t.healLeast, other.healLeast)
	t.named = append(t.named, other.named...)
	slices.SortStableFunc(t.named, func(a, b reports.Violation) int { return a.Started.Compare(b.Started) })
	t.named = slices.Clone(t.named[:min(len(t.named), maxNamed)])
}

// count judges spells. Those of one object and kind that overlap, such as in slices and in Endpoints, are one violation.
func (h *history) count(spells []*spell, proven, now time.Time) (t tally) {
	seen := h.coverage()
	spells = slices.SortedStableFunc(slices.Values(spells), func(a, b *spell) int {
		return cmp.Or(cmp.Compare(a.object, b.object), cmp.Compare(a.kind, b.kind), a.started.Compare(b.started), cmp.Compare(a.detail, b.detail))
	})
	for i := 0; i < len(spells); {
		whole, sure := *spells[i], h.proves(spells[i], seen, proven)
		whole.shownUntil = cmp.Or(whole.shownUntil, now)
		for i++; i < len(spells); i++ {
			s := spells[i]
			if s.object != whole.object || s.kind != whole.kind || s.started.After(whole.ended) || s.id == whole.id {
				break
			}
			whole.detail = min(whole.detail, s.detail) + "; " + max(whole.detail, s.detail)
			whole.ended, whole.shownUntil = times.Max(whole.ended, s.ended), times.Max(whole.shownUntil, cmp.Or(s.shownUntil, now))
			whole.sureUntil, whole.healed = times.Max(whole.sureUntil, s.sureUntil), whole.healed && s.healed
			sure = sure || h.proves(s, seen, proven)
		}
		if !sure {
			t.unsure[whole.kind]++
			t.suspect = cmp.Or(t.suspect, whole.object)
			continue
		}
		t.sure[whole.kind]++
		v := whole.violation()
		if t.named = append(t.named, v); v.Healed {
			t.healed++
			t.healSeen = max(t.healSeen, v.Seconds)
			t.healLeast = max(t.healLeast, v.Seconds-whole.ended.Sub(whole.sureUntil).Seconds())
		}
	}
	return t
}

func (s *spell) violation() reports.Violation {
	return reports.Violation{
		Kind: s.kind.String(), Object: s.object, Detail: s.detail,
		Started: s.started, Seconds: s.shownUntil.Sub(s.started).Seconds(), Healed: s.healed,
	}
}
