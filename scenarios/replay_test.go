package scenarios

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll/plimsoll/reports/store"
)

// Each version of the format has a recorded run here, which stays as it was written.
func TestRecordingsOfEveryVersionReplay(t *testing.T) {
	dirs, err := filepath.Glob("testdata/recordings/v*")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("found %d recordings: %v", len(dirs), err)
	}
	for _, dir := range dirs {
		live, err := store.Read(filepath.Join(dir, store.FileName))
		if err != nil {
			t.Fatal(err)
		}
		again, err := Replay(t.Context(), dir, ReplayOptions{})
		if err != nil || again.Verdict != live.Verdict {
			t.Fatalf("%s: got %+v, %v", dir, again, err)
		}
		for i, result := range again.Measurements {
			if diff := cmp.Diff(live.Measurements[i].Metrics, result.Metrics); diff != "" || strings.Contains(strings.Join(result.Notes, " "), "not replayed") {
				t.Errorf("%s: %s has the notes %q (-live +replay):\n%s", dir, result.Method, result.Notes, diff)
			}
		}
	}
}
