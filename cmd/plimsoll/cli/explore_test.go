package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/store"
)

// explored is what one `plimsoll explore` has left.
type explored struct {
	reports.Exploration
	dir, stdout, stderr string
}

func exploreUntil(ctx context.Context, t *testing.T, progress io.Writer, code int, args ...string) explored {
	t.Helper()
	testcluster.SkipIfShort(t)
	var stdout, stderr bytes.Buffer
	e := explored{dir: filepath.Join(t.TempDir(), "found")}
	args = slices.Concat([]string{"explore", "--report-dir", e.dir}, args)
	got := Main(ctx, Options{Args: args, Stdout: &stdout, Stderr: io.MultiWriter(&stderr, progress)})
	e.stdout, e.stderr = stdout.String(), stderr.String()
	if got != code {
		t.Fatalf("%q: want exit %d, got %d:\n%s%s", args, code, got, e.stderr, e.stdout)
	}
	data, err := os.ReadFile(filepath.Join(e.dir, "explore.json"))
	must(t, err)
	must(t, json.Unmarshal(data, &e.Exploration))
	return e
}

func explore(t *testing.T, code int, args ...string) explored {
	t.Helper()
	return exploreUntil(t.Context(), t, io.Discard, code, args...)
}

func (e explored) metric(t *testing.T, name string) float64 {
	t.Helper()
	report, err := store.Read(filepath.Join(e.dir, "explore.json"))
	must(t, err)
	metric, found := report.Measurements[0].Metric(name)
	if !found {
		t.Fatalf("the report has no metric %s", name)
	}
	return metric.Value
}

const lateOwnerFinding = "crash after create services shop-1/web-front: " +
	"Service shop-1/web-front has no metadata.ownerReferences, and has in every clean run"

func TestExploreNamesTheWriteThatAPlantedBugNeeds(t *testing.T) {
	t.Parallel()
	const command = "plimsoll explore shop --parallel 2 --only crash/create/services/web-front/1"
	e := explore(t, exitFail, "shop", "--parallel", "2", "--faults=crash", "--only", "create/services")
	if len(e.Findings) != 1 || e.Findings[0].Summary != lateOwnerFinding || e.Findings[0].Command != command {
		t.Fatalf("got %+v", e.Findings)
	}
	if firstSettle := "scenario.yaml:25"; !strings.HasSuffix(e.Findings[0].At, firstSettle) {
		t.Errorf("the state differed at %q", e.Findings[0].At)
	}
	for _, out := range []string{e.stdout, e.stderr} {
		if !strings.Contains(out, lateOwnerFinding) || !strings.Contains(out, command) {
			t.Errorf("the finding is not in:\n%s", out)
		}
	}
	if findings, coverage := e.metric(t, "findings"), e.metric(t, "coverage"); findings != 1 || coverage != 1 {
		t.Errorf("findings %v, coverage %v", findings, coverage)
	}
	wantFile(t, filepath.Join(e.dir, "report.html"), "finding 1", `href="./`+e.Findings[0].Dir+`/report.html">The report of`)
	folders, _ := filepath.Glob(filepath.Join(e.dir, "trial-*"))
	kept := filepath.Join(e.dir, e.Findings[0].Dir)
	if !slices.Equal(folders, []string{filepath.Join(e.dir, "trial-1"), kept}) {
		t.Errorf("the folders of trials are %q", folders)
	}
	var history bytes.Buffer
	Main(t.Context(), Options{Args: []string{"history", kept, "Service/web-front"}, Stdout: &history, Stderr: &history})
	if !strings.Contains(history.String(), "crash") || !strings.Contains(history.String(), "create services") {
		t.Errorf("the history does not show the fault:\n%s", &history)
	}
}

func TestExploreFindsNothingInTheHealthyBuild(t *testing.T) {
	t.Parallel()
	e := explore(t, exitPass, "shop", "--set", "Bug=none", "--parallel", "2", "--only", "create/services")
	if len(e.Points) != 1 || len(e.Points[0].Outcomes) != 5 || e.metric(t, "coverage") != 1 {
		t.Fatalf("got %+v", e.Points)
	}
	for fault, outcome := range e.Points[0].Outcomes {
		if outcome != reports.Survived {
			t.Errorf("%s: %s\n%s", fault, outcome, e.stdout)
		}
	}
}

func TestExploreRefusesWhatItCannotSearchBeforeItStartsACluster(t *testing.T) {
	t.Parallel()
	two := filepath.Join(t.TempDir(), "two.yaml")
	must(t, os.WriteFile(two, []byte(`apiVersion: plimsoll/v1
steps:
- process: {name: first, command: [$(PLIMSOLL)]}
- process: {name: second, command: [$(PLIMSOLL)]}
`), 0o600))
	for pattern, args := range map[string][]string{
		"no process step":             {"smoke"},
		"first and second.*--process": {two},
		`no process "frist".*"first"`: {two, "--process", "frist"},
		`no fault "crsh".*"crash"`:    {"shop", "--faults", "crsh"},
		"not a local cluster":         {"shop", "--kubeconfig", filepath.Join(t.TempDir(), "none")},
		"--keep":                      {"shop", "--keep"},
		"--parallel must":             {"shop", "--parallel", "0"},
		"--budget must":               {"shop", "--budget", "0s"},
		"--only is empty":             {"shop", "--only", ""},
	} {
		var out bytes.Buffer
		dir := filepath.Join(t.TempDir(), "found")
		code := Main(t.Context(), Options{Args: slices.Concat([]string{"explore", "--report-dir", dir}, args), Stdout: &out, Stderr: &out})
		_, err := os.Stat(dir)
		if code != exitUsage || !regexp.MustCompile(pattern).Match(out.Bytes()) || err == nil {
			t.Errorf("%q: exit %d, folder %v, and:\n%s", args, code, err, &out)
		}
	}
}
