package processes

import (
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/internal/child"
)

// Usage is what a run and all that it started have used so far.
type Usage = child.Usage

// Usage reads a run of the named process now. It finds what the run has started in a list of the machine's
// processes that was made at listedSince or later, so that readings of many runs can share one list.
func (s *Set) Usage(name string, run Run, listedSince time.Time) Usage {
	p, err := s.Process(name)
	if err != nil {
		return Usage{}
	}
	s.mu.Lock()
	runs := p.runs
	s.mu.Unlock()
	if run.ID >= len(runs) { // it was a run of an earlier process of that name
		return Usage{}
	}
	return runs[run.ID].child.Usage(s.table.since(listedSince))
}

// sharedTable is the latest list of the machine's processes.
type sharedTable struct {
	mu    sync.Mutex
	table child.Table
	// made is when the list was complete.
	made time.Time
}

func (t *sharedTable) since(earliest time.Time) child.Table {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.made.Before(earliest) {
		t.table = child.ReadTable()
		t.made = time.Now()
	}
	return t.table
}
