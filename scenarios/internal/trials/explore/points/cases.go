package points

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// Fault is a way to disturb a write.
type Fault string

// The faults.
const (
	Crash        Fault = "crash"
	LostReply    Fault = "lost-reply"
	FailedWrite  Fault = "failed-write"
	StaleCache   Fault = "stale-cache"
	MissedEvents Fault = "missed-events"
)

func allFaults() []Fault { return []Fault{Crash, LostReply, FailedWrite, StaleCache, MissedEvents} }

// ParseFaults returns the named faults in their usual order, or all of them if there are no names.
func ParseFaults(names []string) ([]Fault, error) {
	var known []string
	for _, fault := range allFaults() {
		known = append(known, string(fault))
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no fault %q%s", name, userfile.Hint(name, known))
		}
	}
	return slices.DeleteFunc(allFaults(), func(f Fault) bool { return len(names) > 0 && !slices.Contains(names, string(f)) }), nil
}

// HoldsWatch reports whether the fault lasts until it is ended.
func (f Fault) HoldsWatch() bool { return f == StaleCache || f == MissedEvents }

// Case is a fault at a point.
type Case struct {
	Fault Fault
	Point *Point
}

// ID is such as crash/create/services/web/1.
func (c Case) ID() string { return string(c.Fault) + "/" + c.Point.ID }

// LastingID names the same case in the next search, whose clean runs may make a write more or less.
func (c Case) LastingID() string {
	if c.Point.shifts {
		return string(c.Fault) + "/" + c.Point.place
	}
	return c.ID()
}

// Names returns every ID that names the case, or its point, in full.
func (c Case) Names() []string {
	return []string{c.ID(), c.Point.ID, string(c.Fault) + "/" + c.Point.place, c.Point.place}
}

// String is such as "crash after create services shop-1/web".
func (c Case) String() string {
	when := "after"
	if c.Fault == LostReply || c.Fault == FailedWrite {
		when = "at"
	}
	return fmt.Sprintf("%s %s %s", c.Fault, when, c.Point)
}

// Applies reports whether the fault can happen at the point. A process that watches nothing has no cache to be stale.
func (c Case) Applies() bool { return c.Point.Watched || !c.Fault.HoldsWatch() }

// Select pairs the points with the faults. If only is not empty, it keeps the cases whose IDs begin with one of its entries.
// An entry may leave out the fault. A point that has a stand-in is kept only if an entry names it in full.
func Select(all []*Point, faults []Fault, only []string) ([]Case, error) {
	var selected []Case
	var ids []string
	used := map[string]bool{}
	for _, point := range all {
		for _, fault := range faults {
			c := Case{fault, point}
			ids = append(ids, c.ID())
			naming := slices.DeleteFunc(slices.Clone(only), func(entry string) bool { return !c.isNamedBy(entry) })
			if len(naming) > 0 || len(only) == 0 && point.StandIn == nil {
				selected = append(selected, c)
			}
			for _, entry := range naming {
				used[entry] = true
			}
		}
	}
	for _, entry := range only {
		if !used[entry] {
			return nil, fmt.Errorf("--only %s names no write of the clean runs%s", entry, userfile.Hint(entry, ids))
		}
	}
	return selected, nil
}

func (c Case) isNamedBy(entry string) bool {
	prefix := strings.TrimSuffix(entry, "/") + "/"
	return slices.ContainsFunc(c.Names(), func(id string) bool {
		return id == entry || c.Point.StandIn == nil && strings.HasPrefix(id, prefix)
	})
}

// Order returns the cases that apply, with the most telling first. Every kind of write has its turn before any has a second.
func Order(cases []Case) []Case {
	cases = slices.DeleteFunc(slices.Clone(cases), func(c Case) bool { return !c.Applies() })
	slices.SortStableFunc(cases, func(a, b Case) int { return cmp.Compare(a.tier(), b.tier()) })
	return cases
}

// tier is lower the more often such a case shows a bug. Most bugs leave an object too many or too few, or lose a last write.
func (c Case) tier() int {
	const (
		repeatPenalty   = 4
		unsharedPenalty = 12
	)
	p := c.Point
	creates := p.Verb == "create" || p.Change == clusters.Created
	deletes := strings.HasPrefix(p.Verb, "delete") || p.Change == clusters.Deleted
	var promising []Fault
	switch {
	case creates:
		promising = []Fault{Crash, StaleCache, LostReply, FailedWrite}
	case deletes:
		promising = []Fault{Crash, FailedWrite, MissedEvents, LostReply}
	case !strings.HasSuffix(p.Resource, "/status"):
		promising = []Fault{Crash, FailedWrite, LostReply}
	case p.endsStage:
		promising = []Fault{FailedWrite, Crash, MissedEvents, StaleCache}
	}
	tier := slices.Index(promising, c.Fault)
	if tier < 0 {
		tier = len(allFaults()) + slices.Index(allFaults(), c.Fault)
	}
	if !creates && !deletes {
		tier++
	}
	switch {
	case p.Shared:
	case p.endsStage: // it may be the last write of many runs
		tier += repeatPenalty
	default:
		tier += unsharedPenalty
	}
	return tier + repeatPenalty*p.repeat
}
