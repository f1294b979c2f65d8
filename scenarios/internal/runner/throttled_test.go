package runner_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/reports"
)

// oneSeat is a priority level that serves one request at a time.
// Its second refusal of a path is for good, as a real one's Retry-After soon outlasts the client's patience.
type oneSeat struct {
	seat, mu sync.Mutex
	refusals map[string]int
}

func (s *oneSeat) admits(path string) bool {
	seated := s.seat.TryLock()
	if seated {
		defer s.seat.Unlock()
		time.Sleep(10 * time.Millisecond)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !seated {
		s.refusals[path]++
	}
	return seated && s.refusals[path] < 2
}

func TestCleanUpGetsThroughANarrowPriorityLevel(t *testing.T) {
	b := newBench(t)
	level := oneSeat{refusals: map[string]int{}}
	b.answering(func(r *http.Request) int {
		listsMetadata := strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadataList")
		if listsMetadata && !level.admits(r.URL.Path) {
			return http.StatusTooManyRequests
		}
		return 0
	})
	b.run(head+`steps:
- apply: {manifest: "{apiVersion: v1, kind: Namespace, metadata: {name: $P-narrow}}"}
`, reports.Pass)
	if len(level.refusals) == 0 {
		t.Error("no read was refused")
	}
	if b.get("v1/namespaces", "", b.prefix+"-narrow") != nil {
		t.Error("the namespace was left behind")
	}
}
