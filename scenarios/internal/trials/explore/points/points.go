// Package points learns from clean runs where faults can strike, and decides in which order to try them.
package points

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/state"
)

// Key is what the writes of one verb to one object have in common. Objects with random names share a key.
type Key struct {
	Verb, Group string
	// Resource may have a subresource, as in jobs/status.
	Resource string
	// Namespace and Name are patterns, as from [state.Names.Pattern].
	Namespace, Name string
}

// Write is a write of the process that changed something.
type Write struct {
	Key
	// Stage counts the `settle` steps that had ended before the write.
	Stage int
	// Change is what became of the object. A patch may create it, and an update of its finalizers may delete it.
	Change clusters.ChangeType
	// Effect is equal for writes that do the same to different copies of an object.
	Effect string
	// Conditional says that the write carries a resource version, and Watched that the process watches what it writes.
	Conditional, Watched bool
	Content              state.Content
}

func (w Write) inStage() keyInStage { return keyInStage{w.Key, w.Stage} }

// likeness is equal for writes that do the same, to objects whose names are equal after generalize.
type likeness struct {
	keyInStage
	change                       clusters.ChangeType
	effect                       string
	conditional, watched, shared bool
}

func (w Write) likeness(generalize func(name string) string) likeness {
	like := likeness{keyInStage: w.inStage(), change: w.Change, effect: w.Effect, conditional: w.Conditional, watched: w.Watched}
	like.Namespace, like.Name = generalize(w.Namespace), generalize(w.Name)
	return like
}

// Point is a write that can be found again in another run.
type Point struct {
	Write
	// ID is such as create/services/web/1.
	ID string
	// Occurrence counts the writes with this key from 1. Nth counts only those in the point's stage.
	// Trials aim by Nth, so that a write more or less in one stage does not shift the points of the next.
	Occurrence, Nth int
	// Mark is nil, unless the point is the last write with its key in its stage. Nth then counts only the writes with the mark.
	Mark state.Mark
	// Shared says that every clean run has the point.
	Shared bool
	// StandIn is nil, unless the point is left out for one that is like it. Alike counts those that are left out for this one.
	StandIn *Point
	Alike   int

	// repeat counts the points that do the same as this one, to an object of any name, and are tried before it.
	repeat int
	// endsStage marks the last write with its key in its stage. No later write covers up its loss.
	endsStage bool
	// place is the ID with the stage and Nth in place of Occurrence, as in update/shops/status/web/2.1 or update/shops/status/web/2.last.
	// shifts says that the next search may give the point another ID.
	place  string
	shifts bool
}

// String describes the write, as in "create services shop-1/web".
func (p *Point) String() string {
	text := fmt.Sprintf("%s %s %s", p.Verb, p.Resource, path.Join(p.Namespace, p.Name))
	var notes []string
	if p.Occurrence > 1 {
		notes = append(notes, fmt.Sprint("write ", p.Occurrence))
	}
	switch {
	case p.Change == clusters.Created && p.Verb != "create":
		notes = append(notes, "which creates it")
	case p.Change == clusters.Deleted && p.Verb != "delete":
		notes = append(notes, "which lets it go")
	}
	if len(notes) > 0 {
		text += " (" + strings.Join(notes, ", ") + ")"
	}
	return text
}

type keyInStage struct {
	Key
	stage int
}

// Learn takes the writes of each clean run. It returns all points, in the order of the runs.
func Learn(runs [][]Write) []*Point {
	last := lastWrites(runs)
	var all, marked []*Point
	byKey := map[keyInStage][]*Point{}
	inRuns := map[*Point]int{}
	for _, writes := range runs {
		total, seen := map[keyInStage]int{}, map[keyInStage]int{}
		for _, write := range writes {
			total[write.inStage()]++
		}
		for _, write := range writes {
			k := write.inStage()
			seen[k]++
			endsStage := seen[k] == total[k]
			var point *Point
			switch {
			case endsStage && last[k] != nil:
				point = last[k]
				if inRuns[point] == 0 {
					marked = append(marked, point)
				}
			case seen[k] > len(byKey[k]):
				point = &Point{Write: write, Nth: seen[k]}
				byKey[k], all = append(byKey[k], point), append(all, point)
			default:
				point = byKey[k][seen[k]-1]
			}
			point.Watched = point.Watched || write.Watched
			point.endsStage = point.endsStage || endsStage
			inRuns[point]++
		}
	}
	all = append(all, marked...)
	slices.SortStableFunc(all, func(a, b *Point) int { return cmp.Compare(a.Stage, b.Stage) })
	occurrences, countVaries := map[Key]int{}, map[Key]bool{}
	for _, point := range all {
		occurrences[point.Key]++
		point.Occurrence = occurrences[point.Key]
		point.Shared = inRuns[point] == len(runs)
		point.shifts = countVaries[point.Key] || point.Mark != nil
		countVaries[point.Key] = countVaries[point.Key] || !point.Shared
	}
	giveIDs(all)
	leaveOutAlike(all)
	countRepeats(all)
	return all
}

// giveIDs names a point's namespace or group only where another point would have the same ID.
func giveIDs(all []*Point) {
	type object struct{ resource, name string }
	first := map[object]Key{}
	inManyNamespaces, inManyGroups := map[object]bool{}, map[object]bool{}
	for _, p := range all {
		o := object{p.Resource, p.Name}
		first[o] = cmp.Or(first[o], p.Key)
		inManyNamespaces[o] = inManyNamespaces[o] || first[o].Namespace != p.Namespace
		inManyGroups[o] = inManyGroups[o] || first[o].Group != p.Group
	}
	for _, p := range all {
		o := object{p.Resource, p.Name}
		parts := []string{p.Verb, "", p.Resource, "", p.Name, strconv.Itoa(p.Occurrence)}
		if inManyGroups[o] {
			parts[1] = p.Group
		}
		if inManyNamespaces[o] {
			parts[3] = p.Namespace
		}
		p.ID = path.Join(parts...)
		inStage := strconv.Itoa(p.Nth)
		if p.Mark != nil {
			inStage = "last"
		}
		p.place = fmt.Sprintf("%s/%d.%s", path.Dir(p.ID), p.Stage+1, inStage)
	}
}

// leaveOutAlike keeps three of the points that do the same to numbered copies, or to one object again and again.
// Those are the first, one from the middle of the loop, and the last.
func leaveOutAlike(all []*Point) {
	classes := map[likeness][]*Point{}
	for _, p := range all {
		like := p.likeness(state.Family)
		like.shared = p.Shared
		classes[like] = append(classes[like], p)
	}
	for _, class := range classes {
		for _, p := range class[min(2, len(class)-1) : len(class)-1] {
			p.StandIn = class[1]
			p.StandIn.Alike++
		}
	}
}

// countRepeats puts the last of several writes that do the same right after the first.
func countRepeats(all []*Point) {
	classes := map[likeness][]*Point{}
	for _, p := range all {
		like := p.likeness(func(string) string { return "" })
		if p.StandIn == nil {
			classes[like] = append(classes[like], p)
		}
	}
	for _, class := range classes {
		for i, p := range class[1:] {
			p.repeat = i + 2
		}
		class[len(class)-1].repeat = min(len(class)-1, 1)
	}
}
