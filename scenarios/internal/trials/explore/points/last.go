package points

import (
	"slices"

	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/state"
)

// A controller reaches a status in few writes or in many, as events happen to arrive. So no count finds the last of them again,
// and that is the one whose loss nothing covers up. Its content does find it.

// lastWrites returns a point for the last write of each key in each stage, where the clean runs show how to know that write.
func lastWrites(runs [][]Write) map[keyInStage]*Point {
	series := map[keyInStage][][]Write{}
	for i, writes := range runs {
		for _, write := range writes {
			k := write.inStage()
			if series[k] == nil {
				series[k] = make([][]Write, len(runs))
			}
			series[k][i] = append(series[k][i], write)
		}
	}
	found := map[keyInStage]*Point{}
	for k, inRuns := range series {
		if point := lastWrite(inRuns); point != nil {
			found[k] = point
		}
	}
	return found
}

// lastWrite takes each run's writes with one key in one stage. It returns nil unless one mark and one count find the last in every run.
func lastWrite(runs [][]Write) *Point {
	var last, earlier []state.Content
	for _, writes := range runs {
		if len(writes) == 0 || writes[0].Verb != "update" && writes[0].Verb != "patch" {
			return nil
		}
		for _, write := range writes[:len(writes)-1] {
			earlier = append(earlier, write.Content)
		}
		last = append(last, writes[len(writes)-1].Content)
	}
	mark := state.MarkOf(last, earlier)
	if len(mark) == 0 {
		return nil
	}
	counts := make([]int, len(runs))
	for i, writes := range runs {
		for _, write := range writes {
			if mark.IsOn(write.Content) {
				counts[i]++
			}
		}
	}
	if slices.Min(counts) != slices.Max(counts) {
		return nil
	}
	return &Point{Write: runs[0][len(runs[0])-1], Mark: mark, Nth: counts[0]}
}
