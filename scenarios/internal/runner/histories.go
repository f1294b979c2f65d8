package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	// maxHistories is how many objects' histories a report has.
	maxHistories = 12
	// entriesAtEachEnd is how many entries a history keeps from its start, and from its end.
	entriesAtEachEnd = 15
)

// shortHistories reads the histories of the objects that the report's results name.
func shortHistories(ctx context.Context, report *reports.Report, recorded io.Reader) ([]reports.History, error) {
	objects := namedObjects(report.Measurements)
	if len(objects) == 0 {
		return nil, nil
	}
	histories, err := recording.Histories(ctx, recorded, report, recording.Inquiry{Objects: objects, Discreet: true})
	slices.SortStableFunc(histories, func(a, b reports.History) int {
		return slices.Index(objects, a.Object) - slices.Index(objects, b.Object)
	})
	for i := range histories {
		histories[i].Entries = withoutMiddle(histories[i].Entries)
	}
	if errors.Is(err, recording.ErrCut) {
		return histories, nil
	}
	return histories, err
}

// namedObjects puts the objects of results that did not pass first, and later results before earlier ones.
func namedObjects(results []reports.Result) []reports.Object {
	var ofOthers, ofPasses []reports.Object
	for _, result := range slices.Backward(results) {
		for _, object := range result.Objects {
			object.Cluster = result.Cluster
			if result.Verdict == reports.Pass {
				ofPasses = append(ofPasses, object)
			} else {
				ofOthers = append(ofOthers, object)
			}
		}
	}
	var named []reports.Object
	for _, object := range slices.Concat(ofOthers, ofPasses) {
		if len(named) < maxHistories && !slices.Contains(named, object) {
			named = append(named, object)
		}
	}
	return named
}

func withoutMiddle(entries []reports.HistoryEntry) []reports.HistoryEntry {
	middle := len(entries) - 2*entriesAtEachEnd
	if middle <= 1 {
		return entries
	}
	gap := reports.HistoryEntry{At: entries[entriesAtEachEnd].At, What: "more", Text: fmt.Sprintf("%d entries are left out", middle)}
	return slices.Replace(entries, entriesAtEachEnd, entriesAtEachEnd+middle, gap)
}
