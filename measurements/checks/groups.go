package checks

import (
	"container/list"
	"fmt"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
)

type group struct {
	key     string
	members list.List
	changed bool
}

// groups follows the sizes of groups. The zero value is ready.
type groups struct {
	byKey map[string]*group
	// changed are those whose size has not been sampled yet.
	changed []*group

	least, most             int
	largest, largestMembers string
	largestAt               time.Time
}

// place puts a member into the group of its key, or into none if it has no key or does not count.
func (gs *groups) place(o *member) {
	belongs := o.counts && o.key != ""
	if g := o.group; g != nil && (!belongs || g.key != o.key) {
		g.members.Remove(o.inGroup)
		o.group = nil
		gs.touch(g)
		if g.members.Len() == 0 {
			delete(gs.byKey, g.key)
		}
	}
	if belongs && o.group == nil {
		if gs.byKey == nil {
			gs.byKey = map[string]*group{}
		}
		if gs.byKey[o.key] == nil {
			gs.byKey[o.key] = &group{key: o.key}
		}
		o.group = gs.byKey[o.key]
		o.inGroup = o.group.members.PushFront(o)
		gs.touch(o.group)
	}
}

func (gs *groups) touch(g *group) {
	if !g.changed {
		g.changed, gs.changed = true, append(gs.changed, g)
	}
}

// sample takes the groups' sizes. Call it only when the watch has caught up, so that a leader which moved in a gap is not seen twice.
func (gs *groups) sample(when fold.Moment) {
	for _, g := range gs.changed {
		g.changed = false
		size := g.members.Len()
		if size > 0 && (gs.least == 0 || size < gs.least) {
			gs.least = size
		}
		if size > gs.most {
			gs.most, gs.largest, gs.largestAt, gs.largestMembers = size, g.key, when.At, g.newest()
		}
	}
	gs.changed = gs.changed[:0]
}

// newest names the few members that joined last.
func (g *group) newest() string {
	const named = 3
	var names []string
	for e := g.members.Front(); e != nil && len(names) < named; e = e.Next() {
		names = append(names, e.Value.(*member).String())
	}
	// This runs at each new peak, so it does not spell the names of the whole group for wording.Some.
	if more := g.members.Len() - named; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
