package conditions

import (
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/fold"
)

const (
	groupLabel = "group"
	// maxGroups bounds the memory, and the size of the report.
	maxGroups = 200
	// otherGroups stands for all the groups after those, and emptyGroup for the empty text.
	otherGroups, emptyGroup = "(others)", "(empty)"
)

// groups gives objects their groups.
type groups struct {
	// by is nil if there are no groups.
	by         *expr.Expr
	named      sets.Set[string]
	overflowed bool
}

// of returns the group of an object's latest version, or nothing if it has none.
func (g *groups) of(t *tracked, errors *expr.Errors) string {
	if g.by == nil {
		return ""
	}
	failed := errors.Add(t.groupErr, "groupBy", t.namespace, t.name)
	if failed {
		return ""
	}
	name := emptyGroup
	if t.group != "" {
		name = g.by.Show(t.group)
	}
	if !g.named.Has(name) && g.named.Len() == maxGroups {
		g.overflowed = true
		return otherGroups
	}
	g.named.Insert(name)
	return name
}

func (g *groups) clone() groups { return groups{g.by, g.named.Clone(), g.overflowed} }

// times are the times to one state, of all objects and by group. The zero value is ready.
type times struct {
	all     sample
	byGroup map[string]*sample
}

// sample is the times of some objects.
type sample struct {
	fold.Durations
	// running has the starts of the unfinished ones, and only at a gather.
	running []fold.Moment
	// longest is the longest that any has been seen to take, and the most that it may have taken.
	longest fold.Span
}

// each calls f for the sample of all objects, and for that of the group.
func (t *times) each(group string, f func(*sample)) {
	f(&t.all)
	if group == "" {
		return
	}
	if t.byGroup == nil {
		t.byGroup = map[string]*sample{}
	}
	if t.byGroup[group] == nil {
		t.byGroup[group] = &sample{}
	}
	f(t.byGroup[group])
}

func (t *times) add(group string, took fold.Span) {
	t.each(group, func(s *sample) {
		s.Add(took)
		s.noteLength(took)
	})
}

func (t *times) addAbandoned(group string, waited fold.Span) {
	t.each(group, func(s *sample) {
		s.AddAbandoned(waited)
		s.noteLength(waited)
	})
}

func (t *times) addRunning(group string, since fold.Moment) {
	t.each(group, func(s *sample) { s.running = append(s.running, since) })
}

func (s *sample) noteLength(took fold.Span) {
	s.longest.Seen, s.longest.Most = max(s.longest.Seen, took.Seen), max(s.longest.Most, took.Most)
}

func (s *sample) clone() *sample { return &sample{Durations: *s.Clone(), longest: s.longest} }

func (t *times) clone() *times {
	c := &times{all: *t.all.clone(), byGroup: map[string]*sample{}}
	for group, s := range t.byGroup {
		c.byGroup[group] = s.clone()
	}
	return c
}

func (t *times) write(sheet *fold.Sheet, distribution, mean framework.MetricInfo) {
	t.all.write(sheet, distribution, mean)
	for _, group := range slices.Sorted(maps.Keys(t.byGroup)) {
		write := t.byGroup[group].write
		if group == otherGroups {
			write = t.byGroup[group].writeBounds
		}
		write(sheet.With(groupLabel, group), distribution, mean)
	}
}

func (s *sample) write(sheet *fold.Sheet, distribution, mean framework.MetricInfo) {
	sheet.Durations(distribution, &s.Durations, s.running...)
	sheet.MeanDuration(mean, &s.Durations, s.running...)
}

// writeBounds is write for a sample of many groups. A limit has to hold for each, and one of them may have only the longest time.
func (s *sample) writeBounds(sheet *fold.Sheet, distribution, mean framework.MetricInfo) {
	most := s.longest.Most.Seconds()
	if len(s.running) > 0 {
		most = math.Inf(1)
	}
	for _, name := range append(distribution.Names(), mean.Name) {
		figure := distribution.Of(s.longest.Seen.Seconds(), s.Len())
		figure.Name = name
		sheet.Duration(figure.Between(0, most))
	}
}
