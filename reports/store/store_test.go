package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/clusterloader2"
	"github.com/plimsoll/plimsoll/reports/internal/jsonfile"
	"github.com/plimsoll/plimsoll/reports/internal/reporttest"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encoded(t testing.TB, r *reports.Report) string {
	t.Helper()
	var b strings.Builder
	ok(t, Encode(&b, r))
	return b.String()
}

func readText(t *testing.T, text string) (*reports.Report, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "отчёт 1.json")
	ok(t, os.WriteFile(path, []byte(text), 0o666))
	return Read(path)
}

func TestAReportReadsBackHoweverItWasSaved(t *testing.T) {
	want := encoded(t, reporttest.Troubled(reporttest.Hostile+"日本"))
	recode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(want)
		ok(t, err)
		return text
	}
	for name, text := range map[string]string{
		"as written":           want,
		"CRLF":                 strings.ReplaceAll(want, "\n", "\r\n"),
		"byte-order mark":      "\ufeff" + want,
		"UTF-16":               recode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16, big-endian":   recode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"a field from later":   strings.Replace(want, "{", `{"later": [1],`, 1),
		"a marker and comment": "---\n# the base line\n" + want,
		"a quoted number":      strings.Replace(want, `"value": 2,`, `"value": "2",`, 1),
	} {
		if got, err := readText(t, text); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, encoded(t, got)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestABadFileIsNamedWithItsCause(t *testing.T) {
	good := encoded(t, reporttest.Troubled("text"))
	with := func(old, planted string) string { return strings.Replace(good, old, planted, 1) }
	for i, c := range [][2]string{
		{"", "is empty"},
		{" \n", "is empty"},
		{good[:len(good)/2] + "\x00\x00\x00", "truncated"},
		{good + good, "not valid JSON"},
		{"<?xml version=\"1.0\"?>", ":1: not valid JSON"},
		{"apiVersion: plimsoll/v1\nname: x\n", "not valid JSON"},
		{"[1]", "not a Plimsoll report"},
		{"{\x00}\x00", "needs a byte-order mark"},
		{"null", "not a Plimsoll report"},
		{`{"kind": "Pod"}`, "not a Plimsoll report"},
		{`{"schemaVersion": 2, "layers": []}`, "not a Plimsoll report"},
		{`{"schemaVersion": 1, "verdict": "pass"}`, `it has no "run"`},
		{`{"schemaVersion": 1, "verdict": "pass", "measurements": []}`, `it has no "run"`},
		{`{"version": "1.0", "dataItems": []}`, "name the folder"},
		{`{"schemaVersion": 2, "verdict": {"is": "pass"}}`, "schema version 2"},
		{with(`"schemaVersion": 1`, `"schemaVersion": 0`), "schemaVersion"},
		{with(`"verdict": "fail"`, `"verdict": "ok"`), `the verdict "ok"`},
		{with(`"better": "lower"`, `"better": "less"`), `better "less"`},
		{with(`"value": 2,`, `"value": "two",`), " measurements.metrics.value should hold a number"},
		{with("2026-03-01T12", "01/03/2026 12"), `:9: the time "01/03/2026 12`},
		{with(`"value": 2,`, `"value": null,`), `metric "missing" of measurement "text" has no value`},
		{with(`"value": 2,`, ``), "has no value"},
		{with(`"low": 0.5`, `"low": 7`), "ends before it starts"},
	} {
		if _, err := readText(t, c[0]); err == nil || !strings.Contains(err.Error(), c[1]) || !strings.Contains(err.Error(), "отчёт 1.json") {
			t.Errorf("case %d: got %v, want %q", i, err, c[1])
		}
	}
}

func TestAReportCutAnywhereIsCalledTruncated(t *testing.T) {
	good := bytes.TrimSpace([]byte(encoded(t, reporttest.Passed(reporttest.Latency("é", 0.5)))))
	for n := 1; n < len(good); n++ {
		if _, err := decode("r.json", good[:n]); err == nil || !strings.Contains(err.Error(), "truncated") {
			t.Fatalf("cut at %d: %v", n, err)
		}
	}
}

func TestATimeMayBeSpeltAsOtherToolsDo(t *testing.T) {
	for text, known := range map[string]bool{"2026-03-01 12:00:00Z": true, "2026-03-01T17:30:00.0+0530": true, "2026-03-01 07:00:00-05:00": true, "2026-03-01 12:00:00": false} {
		r, err := decode("r.json", []byte(`{"schemaVersion": 1, "verdict": "pass", "run": {"started": "`+text+`"}, "measurements": []}`))
		if (err == nil) != known || known && !r.Run.Started.Equal(time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)) {
			t.Errorf("%s: got %+v and %v", text, r, err)
		}
	}
}

func TestAHugeFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), FileName)
	ok(t, os.WriteFile(path, nil, 0o666))
	ok(t, os.Truncate(path, 64<<20+1))
	if _, err := Read(path); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

func TestAReaderNeverFindsHalfAReport(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new folder")
	path, report := filepath.Join(dir, FileName), reporttest.Troubled("text")
	ok(t, Write(path, report))
	var writers sync.WaitGroup
	writers.Go(func() {
		for range 40 {
			if err := Write(path, report); err != nil {
				t.Error(err)
			}
		}
	})
	for range 100 {
		if _, err := Read(dir); err != nil {
			t.Error(err)
		}
	}
	writers.Wait()
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestAReportReplacesNoOtherRuns(t *testing.T) {
	path, other := filepath.Join(t.TempDir(), FileName), reporttest.Passed()
	other.Run.ID = "other"
	ok(t, Write(path, reporttest.Passed()))
	if err := Write(path, other); !errors.Is(err, fs.ErrExist) {
		t.Errorf("got %v", err)
	}
}

func TestAFailedWriteNamesThePathAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, FileName)
	ok(t, os.MkdirAll(filepath.Join(path, "in the way"), 0o777))
	if err := Write(path, reporttest.Passed()); err == nil || !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), ".tmp") {
		t.Errorf("got %v", err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestAFigureThatIsNotFiniteCostsOnlyItself(t *testing.T) {
	r := reporttest.Passed(reporttest.Latency("bad", math.NaN()), reporttest.Latency("good", 1).Between(1, math.Inf(1)))
	r.Steps[0].Rates = []reports.Rate{{Achieved: math.Inf(1)}}
	r.Measurements[0].Series = []reports.Series{{Points: [][2]float64{{0, math.NaN()}, {1, 2}}}}
	got, err := readText(t, encoded(t, r))
	ok(t, err)
	if m := got.Measurements[0]; len(m.Metrics) != 1 || m.Metrics[0].Text() != "1s or more" || len(m.Series[0].Points) != 1 || len(got.Warnings) != 1 {
		t.Errorf("got %+v", got)
	}
	if len(r.Measurements[0].Metrics) != 2 || len(r.Measurements[0].Series[0].Points) != 2 || r.Warnings != nil {
		t.Errorf("the caller's report changed: %+v", r)
	}
}

func TestReadRuns(t *testing.T) {
	for _, c := range []struct {
		name  string
		files []string
		// want is the number of runs, or a part of the error.
		want any
	}{
		{"one run, with what lies beside it", []string{"report.json", "!ledger.json", "!logs/x.json"}, 1},
		{"repeats", []string{"run-1/report.json", "run-10/report.json", "run-2/report.json", "!notes.txt", "!.hidden.json"}, 3},
		{"repeats after a plain run", []string{"report.json", "run-1/report.json"}, 2},
		{"loose reports and nested folders", []string{"a.json", "b.json", "2026/03/01/report.json"}, 3},
		{"ClusterLoader2's, and Plimsoll's", []string{"run-1/cl2", "run-2/cl2", "run-3/report.json"}, 3},
		{"one run, written both ways", []string{"cl2", "report.json"}, 1},
		{"a suite, written both ways", []string{"cl2", "first/report.json"}, 1},
		{"a broken run", []string{"run-1/report.json", "!run-2/report.json"}, filepath.Join("run-2", "report.json")},
		{"a lost run", []string{"run-1/report.json", "!run-2/log.txt"}, "run-2 holds no report"},
		{"a foreign file", []string{"a.json", "!b.json"}, "b.json: not a Plimsoll report"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			for i, name := range c.files {
				r := reporttest.Passed(reporttest.Latency("startup.p99", 1))
				r.Run.Started = reporttest.At(-float64(i))
				switch path := filepath.Join(dir, strings.TrimPrefix(name, "!")); {
				case name[0] == '!':
					ok(t, os.MkdirAll(filepath.Dir(path), 0o777))
					ok(t, os.WriteFile(path, []byte("{}"), 0o666))
				case strings.HasSuffix(name, "cl2"):
					ok(t, clusterloader2.Write(filepath.Dir(path), clusterloader2.Test{Report: r}))
				default:
					ok(t, Write(path, r))
				}
			}
			runs, err := ReadRuns(dir)
			if words, isError := c.want.(string); isError && !strings.Contains(fmt.Sprint(err), words) || !isError && len(runs) != c.want || errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("got %d runs and %v, want %v", len(runs), err, c.want)
			}
			for i := 1; i < len(runs); i++ {
				if runs[i].Run.Started.Before(runs[i-1].Run.Started) {
					t.Error("the runs are out of order")
				}
			}
		})
	}
}

func TestNoRunsAreMissingAndALinkedRunCountsOnce(t *testing.T) {
	dir := t.TempDir()
	for _, path := range []string{dir, filepath.Join(dir, "absent")} {
		if _, err := ReadRuns(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v", err)
		}
	}
	ok(t, Write(filepath.Join(dir, "run-1", FileName), reporttest.Passed()))
	ok(t, os.Symlink("run-1", filepath.Join(dir, "latest")))
	if runs, err := ReadRuns(dir); len(runs) != 1 {
		t.Errorf("got %d runs, %v", len(runs), err)
	}
}

// The fixture is from a real run, and is never rewritten: every later release must read it whole.
func TestAVersion1ReportStaysReadable(t *testing.T) {
	const path = "../testdata/v1/report.json"
	r, err := Read(path)
	ok(t, err)
	var before, after any
	data, err := os.ReadFile(path)
	ok(t, errors.Join(err, jsonfile.Unmarshal(path, data, &before), jsonfile.Unmarshal(path, []byte(encoded(t, r)), &after)))
	if diff := cmp.Diff(before, after); diff != "" {
		t.Error(diff)
	}
}

func TestAReportOfTheFirstReleaseGetsTypedValues(t *testing.T) {
	r, err := decode("r.json", []byte(`{"schemaVersion": 1, "verdict": "fail", "run": {},
		"steps": [{"verdict": "skipped", "reason": "left out"}, {"verdict": "skipped", "reason": "not run, as the run had ended"}],
		"measurements": [{"verdict": "fail", "notes": ["other", "not sampled: 2 pods"], "checks": [{"expect": "a < 2", "verdict": "fail"}]}]}`))
	ok(t, err)
	result := r.Measurements[0]
	got := []any{r.Steps[0].NotRun, r.Steps[1].NotRun, result.Unsampled, result.Checks[0].Rule.Metric()}
	if diff := cmp.Diff([]any{false, true, []string{"not sampled: 2 pods"}, "a"}, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(encoded(f, reporttest.Passed(reporttest.Latency("x", 1).Between(0, 2)))))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Add([]byte("---\n{schemaVersion: 1, verdict: pass, run: {id: a}, measurements: []}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := decode("r.json", data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "r.json:") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		var once strings.Builder
		if Encode(&once, r) != nil {
			return // Go reads some times that it does not write
		}
		again, err := decode("r.json", []byte(once.String()))
		if err != nil || encoded(t, again) != once.String() {
			t.Fatalf("what was written does not read back: %v\n%s", err, once.String())
		}
	})
}
