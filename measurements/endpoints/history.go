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
	// maxEpisodes bounds memory: beyond it, the older half is only counted.
	maxEpisodes = 1 << 16
	// maxNamed bounds the violations that a result names.
	maxNamed = 1000
)

// episode is a stretch of a difference that may have outlasted the grace.
type episode struct {
	id             uint64
	kind           kind
	object, detail string
	started        time.Time
	// ended is when the end was seen. The difference certainly lasted until sureUntil, which a late event can still move back.
	ended, sureUntil time.Time
	// shownUntil is the end that reports give. If the difference went on as another kind,
	// that is the end of the whole difference, and zero until there is one.
	shownUntil time.Time
	healed     bool
	// byCopy says that a change of the copy ended it.
	byCopy bool
	// previous is the last episode of the same subject.
	previous *episode
}

// history keeps episodes until a gather, because only then is it known which of them a stalled watch made up.
type history struct {
	grace time.Duration
	// coverage tells when the comparison's watches were healthy.
	coverage func() fold.Coverage
	episodes []*episode
	// last has each subject's latest episode.
	last map[uint64]*episode
	// dropped counts the episodes that were dropped to bound memory, by what was known of the watches then.
	dropped violationCounts
}

func newEpisode(d *difference, c change, healed bool) *episode {
	s := &episode{
		id: d.id, kind: d.kind, started: d.since.At, ended: c.At, sureUntil: c.NotBefore(), shownUntil: c.At,
		healed: healed, byCopy: c.origin == fromCopy,
	}
	s.object, s.detail = d.subject.describe()
	return s
}

func (h *history) keep(d *difference, c change, healed bool) *episode {
	if len(h.episodes) == maxEpisodes {
		h.dropped.add(h.count(h.episodes[:maxEpisodes/2], c.At, c.At))
		h.episodes = slices.Clone(h.episodes[maxEpisodes/2:])
		h.last = nil
		for _, s := range h.episodes {
			h.index(s)
		}
	}
	s := newEpisode(d, c, healed)
	h.episodes = append(h.episodes, s)
	h.index(s)
	return s
}

func (h *history) index(s *episode) {
	if h.last == nil {
		h.last = map[uint64]*episode{}
	}
	s.previous = h.last[s.id]
	h.last[s.id] = s
}

// markLateChange notes that a subject may have changed at that time, though the event came only now.
func (h *history) markLateChange(id uint64, at time.Time) {
	for s := h.last[id]; s != nil && s.ended.After(at); s = s.previous {
		s.sureUntil = times.Min(s.sureUntil, at)
	}
}

// proves reports whether an episode was watched without a gap for longer than the grace.
// Every watch has been handled up to proven.
func (h *history) proves(s *episode, seen fold.Coverage, proven time.Time) bool {
	until := s.sureUntil
	if !s.byCopy {
		// The copy's watch may have been stalled all along.
		until = times.Min(until, proven)
	}
	return seen.Unbroken(s.started, until) > h.grace
}

// violationCounts counts violations.
type violationCounts struct {
	// sure counts the episodes that are proved to have outlasted the grace, and unsure the others.
	sure, unsure [kinds]int
	named        []reports.Violation
	// suspect names the object of one unsure episode.
	suspect string
	// healed counts the violations that ended. The longest took healSeen seconds as seen, and at least healLeast.
	healed              int
	healSeen, healLeast float64
}

func (t *violationCounts) add(other violationCounts) {
	for k := range kinds {
		t.sure[k] += other.sure[k]
		t.unsure[k] += other.unsure[k]
	}
	t.suspect = cmp.Or(t.suspect, other.suspect)
	t.healed += other.healed
	t.healSeen = max(t.healSeen, other.healSeen)
	t.healLeast = max(t.healLeast, other.healLeast)
	t.named = append(t.named, other.named...)
	slices.SortStableFunc(t.named, func(a, b reports.Violation) int { return a.Started.Compare(b.Started) })
	t.named = slices.Clone(t.named[:min(len(t.named), maxNamed)])
}

func (t *violationCounts) addEpisode(s *episode, sure bool) {
	if !sure {
		t.unsure[s.kind]++
		t.suspect = cmp.Or(t.suspect, s.object)
		return
	}
	t.sure[s.kind]++
	violation := s.violation()
	t.named = append(t.named, violation)
	if violation.Healed {
		t.healed++
		t.healSeen = max(t.healSeen, violation.Seconds)
		t.healLeast = max(t.healLeast, violation.Seconds-s.ended.Sub(s.sureUntil).Seconds())
	}
}

// count turns episodes into violations. Those of one object and kind that overlap, such as in slices and in Endpoints, are one.
func (h *history) count(episodes []*episode, proven, now time.Time) (t violationCounts) {
	coverage := h.coverage()
	rest := slices.SortedStableFunc(slices.Values(episodes), compareEpisodes)
	for len(rest) > 0 {
		merged := *rest[0]
		merged.shownUntil = cmp.Or(merged.shownUntil, now)
		sure := h.proves(rest[0], coverage, proven)
		rest = rest[1:]
		for len(rest) > 0 && merged.overlaps(rest[0]) {
			merged.absorb(rest[0], now)
			sure = sure || h.proves(rest[0], coverage, proven)
			rest = rest[1:]
		}
		t.addEpisode(&merged, sure)
	}
	return t
}

func compareEpisodes(a, b *episode) int {
	return cmp.Or(
		cmp.Compare(a.object, b.object),
		cmp.Compare(a.kind, b.kind),
		a.started.Compare(b.started),
		cmp.Compare(a.detail, b.detail),
	)
}

// overlaps reports whether a later episode is the same violation, seen in another API.
func (s *episode) overlaps(later *episode) bool {
	return later.object == s.object && later.kind == s.kind && later.id != s.id && !later.started.After(s.ended)
}

func (s *episode) absorb(other *episode, now time.Time) {
	s.detail = min(s.detail, other.detail) + "; " + max(s.detail, other.detail)
	s.ended = times.Max(s.ended, other.ended)
	s.shownUntil = times.Max(s.shownUntil, cmp.Or(other.shownUntil, now))
	s.sureUntil = times.Max(s.sureUntil, other.sureUntil)
	s.healed = s.healed && other.healed
}

func (s *episode) violation() reports.Violation {
	return reports.Violation{
		Kind: s.kind.String(), Object: s.object, Detail: s.detail,
		Started: s.started, Seconds: s.shownUntil.Sub(s.started).Seconds(), Healed: s.healed,
	}
}
