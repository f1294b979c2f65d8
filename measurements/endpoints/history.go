package endpoints

import (
	"cmp"
	"slices"
	"time"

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
	// shownUntil is past ended where the difference went on as another kind.
	shownUntil     time.Time
	healed, byCopy bool
	// previous is the last spell of the same subject.
	previous *spell
}

// history keeps spells until Gather, because only then is it known which of them a blind stream made up.
type history struct {
	spells []*spell
	last   map[uint64]*spell
	folded tally
	// fold judges old spells, with what is known so far.
	fold func(*tally, []*spell)
}

func newSpell(d *difference, c change, healed bool) *spell {
	s := &spell{
		id: d.id, kind: d.kind, started: d.since.at, ended: c.at, sureUntil: c.earliest, shownUntil: c.at,
		healed: healed, byCopy: c.origin == fromCopy,
	}
	s.object, s.detail = d.subject.describe()
	return s
}

func (h *history) add(d *difference, c change, healed bool) *spell {
	if len(h.spells) == maxSpells {
		h.fold(&h.folded, h.spells[:maxSpells/2])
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
		s.sureUntil = soonest(s.sureUntil, at)
	}
}

// evidence is what the streams of a comparison can vouch for.
type evidence struct {
	grace time.Duration
	// proven is the time up to which every stream has been handled.
	proven time.Time
	// gaps are the lossy blind spells, in order of their start.
	gaps []gap
}

type gap struct{ from, to time.Time }

func gapsOf(spells []reports.BlindSpell) []gap {
	var gaps []gap
	for _, s := range spells {
		if s.Lossy {
			gaps = append(gaps, gap{s.Started, s.Started.Add(time.Duration(s.Seconds * float64(time.Second)))})
		}
	}
	slices.SortFunc(gaps, func(a, b gap) int { return a.from.Compare(b.from) })
	merged := gaps[:0]
	for _, g := range gaps {
		if n := len(merged); n > 0 && !g.from.After(merged[n-1].to) {
			merged[n-1].to = latest(merged[n-1].to, g.to)
		} else {
			merged = append(merged, g)
		}
	}
	return merged
}

func (e evidence) longestGap() (longest time.Duration) {
	for _, g := range e.gaps {
		longest = max(longest, g.to.Sub(g.from))
	}
	return longest
}

// proves reports whether a spell was in full view for longer than the grace.
func (e evidence) proves(s *spell) bool {
	from, until := s.started, s.sureUntil
	if !s.byCopy {
		// The copy's stream may have been stalled all along.
		until = soonest(until, e.proven)
	}
	for _, g := range e.gaps {
		if soonest(g.from, until).Sub(from) > e.grace {
			return true
		}
		from = latest(from, g.to)
	}
	return until.Sub(from) > e.grace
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

// count adds spells. Those of one object and kind that overlap, such as in slices and in Endpoints, are one violation.
func (t *tally) count(spells []*spell, e evidence) {
	spells = slices.Clone(spells)
	slices.SortStableFunc(spells, func(a, b *spell) int {
		return cmp.Or(cmp.Compare(a.object, b.object), cmp.Compare(a.kind, b.kind), a.started.Compare(b.started))
	})
	for i := 0; i < len(spells); {
		whole, sure := *spells[i], e.proves(spells[i])
		for i++; i < len(spells); i++ {
			s := spells[i]
			if s.object != whole.object || s.kind != whole.kind || s.started.After(whole.ended) || s.id == whole.id {
				break
			}
			whole.detail = min(whole.detail, s.detail) + "; " + max(whole.detail, s.detail)
			whole.ended, whole.shownUntil = latest(whole.ended, s.ended), latest(whole.shownUntil, s.shownUntil)
			whole.sureUntil, whole.healed = latest(whole.sureUntil, s.sureUntil), whole.healed && s.healed
			sure = sure || e.proves(s)
		}
		if !sure {
			t.unsure[whole.kind]++
			t.suspect = cmp.Or(t.suspect, whole.object)
			continue
		}
		t.sure[whole.kind]++
		v := whole.violation()
		t.named = append(t.named, v)
		if v.Healed {
			t.healed++
			t.healSeen = max(t.healSeen, v.Seconds)
			t.healLeast = max(t.healLeast, v.Seconds-whole.ended.Sub(whole.sureUntil).Seconds())
		}
	}
	t.keepFirstNames()
}

func (t *tally) keepFirstNames() {
	slices.SortStableFunc(t.named, func(a, b reports.Violation) int { return a.Started.Compare(b.Started) })
	t.named = slices.Clone(t.named[:min(len(t.named), maxNamed)])
}

func (s *spell) violation() reports.Violation {
	return reports.Violation{
		Kind: s.kind.String(), Object: s.object, Detail: s.detail,
		Started: s.started, Seconds: s.shownUntil.Sub(s.started).Seconds(), Healed: s.healed,
	}
}
