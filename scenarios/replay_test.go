package scenarios

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	. "github.com/onsi/gomega"

	"github.com/plimsoll/plimsoll/reports"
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
			notStored := cmpopts.IgnoreFields(reports.Metric{}, "Adds", "Caveat", "Resolution")
			diff := cmp.Diff(live.Measurements[i].Metrics, result.Metrics, notStored)
			if diff != "" || strings.Contains(strings.Join(result.Notes, " "), "not replayed") {
				t.Errorf("%s: %s has the notes %q (-live +replay):\n%s", dir, result.Method, result.Notes, diff)
			}
		}
	}
}

// replayEdited gives the replayed verdict of a recorded Invariant whose result has been changed.
func replayEdited(t *testing.T, edit func(*reports.Result), expect ...string) reports.Verdict {
	t.Helper()
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.CopyFS(dir, os.DirFS("testdata/recordings/v1"))).To(Succeed())
	path := filepath.Join(dir, store.FileName)
	report, err := store.Read(path)
	g.Expect(err).NotTo(HaveOccurred())
	at := slices.IndexFunc(report.Measurements, func(r reports.Result) bool { return r.Method == "Invariant" })
	edit(&report.Measurements[at])
	g.Expect(store.Write(path, report)).To(Succeed())
	again, err := Replay(t.Context(), dir, ReplayOptions{Checks: Observation{Expect: expect}})
	g.Expect(err).NotTo(HaveOccurred())
	return again.Measurements[at].Verdict
}

func TestAnAddedExpectationPassesOnlyOnWhatWasJudged(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*reports.Result)
		want reports.Verdict
	}{
		"as it ran":         {func(*reports.Result) {}, reports.Pass},
		"failed in the run": {func(r *reports.Result) { r.Verdict, r.Reason = reports.Fail, "a rule was broken" }, reports.Inconclusive},
		"skipped":           {func(r *reports.Result) { r.Verdict, r.Reason, r.Entry, r.Checks = reports.Skipped, "no sample", 0, nil }, reports.Inconclusive},
	} {
		if got := replayEdited(t, c.edit, "checked >= 1"); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestAnAddedMeasurementThatIsSkippedKeepsAReplayFromPassing(t *testing.T) {
	g := NewWithT(t)
	checks := Observation{Measure: []string{"ClusterOOMsTracker:clusterOOMsTrackerEnabled=false"}}
	report, err := Replay(t.Context(), "../cmd/plimsoll/testdata/released/recordings/smoke", ReplayOptions{Checks: checks})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(report.Verdict).To(Equal(reports.Inconclusive))
	g.Expect(report.UnmetClaims()).To(ContainElement(HaveField("Reason", HavePrefix("it was skipped"))))
}

func TestAnObservationRefusesTheLimitsOfStepsThatItLeavesOut(t *testing.T) {
	refused := MatchError(ContainSubstring("s.yaml:4: ObjectCount has a limit, but the steps are left out"))
	for step, want := range map[string]OmegaMatcher{
		`params: {apiVersion: v1, kind: Node}`:                       Succeed(),
		`params: {apiVersion: v1, kind: Node}, expect: [count == 0]`: refused,
		`params: {apiVersion: v1, kind: Node, count: 3}`:             refused,
	} {
		g, path := NewWithT(t), filepath.Join(t.TempDir(), "s.yaml")
		text := "apiVersion: plimsoll/v1\nmeasurements: [{method: LeaseCount}]\nsteps:\n- measurements: [{method: ObjectCount, " + step + "}]\n"
		g.Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
		_, err := LoadObservation(Observation{Scenario: path}, LoadOptions{})
		g.Expect(err).To(want, step)
	}
}

func TestAReplayRefusesVariablesThatNoFileReads(t *testing.T) {
	for _, load := range []LoadOptions{{Set: []string{"Limit=1"}}, {Overrides: []string{"tighter.yaml"}}} {
		_, err := Replay(t.Context(), "../cmd/plimsoll/testdata/released/recordings/smoke", ReplayOptions{Load: load})
		NewWithT(t).Expect(err).To(MatchError(HavePrefix("nothing reads --set or --overrides")))
	}
}
