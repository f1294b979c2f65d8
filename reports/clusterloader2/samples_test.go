//go:build cl2

package clusterloader2_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/clusterloader2"
)

// names lists a folder's files, and the metric labels in those that have samples.
func names(t *testing.T, dir string) (all []string) {
	paths, err := filepath.Glob(filepath.Join(dir, "*Latency*"))
	ok(t, err)
	for _, path := range paths {
		all = append(all, strings.ReplaceAll(filepath.Base(path), ":", "-")) // as Plimsoll writes the time
		data, err := os.ReadFile(path)
		if ok(t, err); filepath.Base(path)[:8] != "Stateful" {
			all = append(all, slices.Sorted(slices.Values(regexp.MustCompile(`"Metric": "\w+"`).FindAllString(string(data), -1)))...)
		}
	}
	return all
}

func TestClusterLoader2sOwnFoldersReadAndWriteBack(t *testing.T) {
	dirs, _ := filepath.Glob(filepath.Join(os.Getenv("PLIMSOLL_CL2_DIR"), "reports", "run-*"))
	if len(dirs) == 0 {
		t.Fatal("$PLIMSOLL_CL2_DIR has no reports/run-N")
	}
	for _, dir := range dirs {
		r := readOne(t, dir)
		m, _ := r.Measurements[0].Metric("startup.p99")
		if r.Verdict != reports.Pass || r.Run.Scenario != "rollout" || len(r.Steps) != 8 || len(r.Measurements) != 1 || m.Value < 0.01 || m.Value > 1 {
			t.Errorf("%s reads as %+v", dir, r)
		}
		again := t.TempDir()
		ok(t, clusterloader2.Write(again, clusterloader2.Test{Report: r}))
		if diff := cmp.Diff(names(t, dir), names(t, again)); diff != "" {
			t.Error(diff)
		}
	}
}
