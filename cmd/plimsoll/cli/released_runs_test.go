package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/reports/store"
)

// The binary of the release, commit 344a860, wrote these test data on local clusters. They are never edited or made anew.
// The folder "scenarios" holds the release's bundled scenarios. Each has a folder under "recordings", from
//
//	plimsoll run NAME --report-dir recordings/NAME
//
// with these flags added to keep the files small:
//
//	churn      --set Deployments=5 --set Duration=3s
//	density    --set PodsPerNode=3
//	load-line  --set Pods=5
//	operator   --cluster local --set Widgets=10
//	read-load  --set Objects=10 --set ReadsPerSecond=20 --set Duration=3s
//
// The folder "search" is from
//
//	plimsoll search load-line --vary Pods=2..4 --confirm 1 --report-dir search
//
// Only report.json, recording.zst and search.json were kept.
func releasedScenarios(t *testing.T) []string {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(released, "scenarios"))
	if err != nil || len(entries) != 14 {
		t.Fatalf("the release has 14 bundled scenarios, and the test data have %d: %v", len(entries), err)
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestReleasedScenariosLoad(t *testing.T) {
	t.Parallel()
	for _, name := range releasedScenarios(t) {
		wantOutput(t, 0, "is valid", "validate", "--strict-warnings", filepath.Join(released, "scenarios", name, "scenario.yaml"))
	}
}

func TestReleasedRecordingsReplayToTheSameFigures(t *testing.T) {
	t.Parallel()
	for _, name := range releasedScenarios(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := filepath.Join(released, "recordings", name)
			wantOpensWhole(t, filepath.Join(dir, store.FileName))
			wantSameReplay(t, dir)
		})
	}
}

func TestReleasedRecordingsAnswerNewQuestions(t *testing.T) {
	t.Parallel()
	smoke := filepath.Join(released, "recordings", "smoke")
	wantOutput(t, 1, "found 12", "replay", smoke, "--expect", "started <= 11")
	wantOutput(t, 0, "spec.replicas: 6 → 12", "history", smoke, "Deployment/web")
}

func TestReleasedSearchOpensWhole(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(released, "search")
	report := wantOpensWhole(t, filepath.Join(dir, store.FileName))
	wantKept(t, "search.json", readJSON[any](t, filepath.Join(dir, "search.json")), report["search"])
	for _, trial := range readJSON[reports.Search](t, filepath.Join(dir, "search.json")).Trials {
		wantSameReplay(t, filepath.Join(dir, trial.Dir))
	}
	wantOutput(t, 0, "Pods passes at 4", "report", dir)
}

func readJSON[T any](t *testing.T, path string) T {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return parseJSON[T](t, string(text))
}

func parseJSON[T any](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// wantOpensWhole renders a stored report in every format, and returns it as `report --format json` prints it.
func wantOpensWhole(t *testing.T, path string) map[string]any {
	t.Helper()
	for _, format := range render.Formats() {
		wantOutput(t, 0, "", "report", path, "--format", format)
	}
	read := parseJSON[map[string]any](t, wantOutput(t, 0, "", "report", path, "--format", "json"))
	wantKept(t, path, readJSON[any](t, path), read)
	return read
}

// wantSameReplay lets a later version add metrics and reword its notes, but not change a verdict or a figure.
func wantSameReplay(t *testing.T, dir string) {
	t.Helper()
	stored := readJSON[reports.Report](t, filepath.Join(dir, store.FileName))
	replayed := parseJSON[reports.Report](t, wantOutput(t, 0, "", "replay", dir, "--format", "json"))
	if replayed.Verdict != stored.Verdict || len(replayed.Measurements) != len(stored.Measurements) {
		t.Fatalf("the run was %s with %d results, and its replay is %s with %d",
			stored.Verdict, len(stored.Measurements), replayed.Verdict, len(replayed.Measurements))
	}
	for i, want := range stored.Measurements {
		got := replayed.Measurements[i]
		if got.Identifier != want.Identifier || got.Verdict != want.Verdict {
			t.Errorf("%s was %s, and is replayed as %s, %s: %s", want.Identifier, want.Verdict, got.Identifier, got.Verdict, got.Reason)
		}
		if notes := strings.Join(got.Notes, "; "); strings.Contains(notes, "not replayed") {
			t.Errorf("%s was only copied: %s", want.Identifier, notes)
		}
		wantSameFigures(t, want, got)
	}
}

func wantSameFigures(t *testing.T, want, got reports.Result) {
	t.Helper()
	metrics := map[string]reports.Metric{}
	for _, metric := range got.Metrics {
		metrics[metric.ID()] = metric
	}
	for _, metric := range want.Metrics {
		replayed := metrics[metric.ID()]
		for label, values := range replayed.Split { // a label may have gained values
			isNew := func(value string) bool { return !slices.Contains(metric.Split[label], value) }
			replayed.Split[label] = slices.DeleteFunc(values, isNew)
		}
		if diff := cmp.Diff(metric, replayed); diff != "" {
			t.Errorf("%s of %s (-stored +replayed):\n%s", metric.ID(), want.Identifier, diff)
		}
	}
	diff := cmp.Diff(want.Series, got.Series, cmpopts.EquateEmpty()) + cmp.Diff(want.Distributions, got.Distributions, cmpopts.EquateEmpty())
	if diff != "" {
		t.Errorf("the series and distributions of %s (-stored +replayed):\n%s", want.Identifier, diff)
	}
}
