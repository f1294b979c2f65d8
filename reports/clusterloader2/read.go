package clusterloader2

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/jsonfile"
	"github.com/plimsoll/plimsoll/reports/internal/junit"
)

var (
	// Archives and Windows often replace the colons of a time.
	summaryName = regexp.MustCompile(`^(.+)_(\d{4}-\d\d-\d\dT\d\d)(?:%3A|\D)?(\d\d)(?:%3A|\D)?(\d\d)(?:Z|([-+]\d\d)(?:%3A|\D)?(\d\d))\.json$`)
	overallCase = regexp.MustCompile(`^(.*?) overall \(.*\)`)
	stepCase    = regexp.MustCompile(`^(.*?): \[step: (\d+)\] ?(.*?)(?: \[\d+\] - (.*))?$`)
)

// summaryFile is a file named <Summary>_<config name>[_<test id>]_<time>.json.
type summaryFile struct {
	path, stem string
	at         time.Time
}

// readTest is what junit.xml says of one test.
type readTest struct {
	name        string
	report      *reports.Report
	identifiers []string
	lastStep    string
	files       []summaryFile
}

// Read reads a report folder as one report for each test in it, with Plimsoll's metric names.
// It returns none if the folder is not ClusterLoader2's. Such a folder does not record the cluster,
// the number of samples or, for some methods, the identifier; summaries with no counterpart are left out.
func Read(dir string) ([]*reports.Report, error) {
	files, err := listSummaries(dir)
	if err != nil {
		return nil, err
	}
	tests, err := readLatestJUnit(dir)
	if err != nil {
		return nil, err
	}
	if len(tests) == 0 && len(files) > 0 {
		return nil, fmt.Errorf("%s has ClusterLoader2's summaries, but not its %s, which says whether the run passed", dir, junitFile)
	}
	for _, file := range files {
		if test := ownerOf(file, tests); test != nil {
			test.files = append(test.files, file)
		}
	}
	var all []*reports.Report
	for _, test := range tests {
		test.report.Run.ID = filepath.Base(dir)
		if err := test.readSummaries(); err != nil {
			return nil, err
		}
		all = append(all, test.report)
	}
	return all, nil
}

func listSummaries(dir string) ([]summaryFile, error) {
	entries, err := os.ReadDir(dir)
	var files []summaryFile
	for _, entry := range entries {
		parts := summaryName.FindStringSubmatch(entry.Name())
		if parts == nil || entry.IsDir() || !strings.Contains(parts[1], "_") {
			continue
		}
		stamp := fmt.Sprintf("%s:%s:%s%s:%s", parts[2], parts[3], parts[4], cmp.Or(parts[5], "+00"), cmp.Or(parts[6], "00"))
		if at, err := time.Parse(time.RFC3339, stamp); err == nil {
			files = append(files, summaryFile{filepath.Join(dir, entry.Name()), parts[1], at.UTC()})
		}
	}
	slices.SortStableFunc(files, func(a, b summaryFile) int { return a.at.Compare(b.at) })
	return files, err
}

// readLatestJUnit reads the last of junit.xml, junit-2.xml and so on that has ClusterLoader2's tests.
func readLatestJUnit(dir string) ([]*readTest, error) {
	var latest []*readTest
	for n := 1; ; n++ {
		tests, err := readJUnit(ownfile.Numbered(filepath.Join(dir, junitFile), n))
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return latest, nil
		case err != nil:
			return nil, err
		case len(tests) > 0:
			latest = tests
		}
	}
}

// readJUnit returns no tests for a JUnit file that is not ClusterLoader2's.
func readJUnit(path string) ([]*readTest, error) {
	data, err := jsonfile.Read(path)
	if err != nil || !bytes.Contains(data, []byte(suiteName)) {
		return nil, err
	}
	var suite junit.Suite
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.CharsetReader = func(_ string, converted io.Reader) (io.Reader, error) { return converted, nil }
	if err := decoder.Decode(&suite); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	tests := testsOf(suite)
	for _, test := range tests {
		test.failIfAStepFailed()
	}
	return tests, nil
}

// testsOf groups the cases of a suite by test.
func testsOf(suite junit.Suite) []*readTest {
	var tests []*readTest
	named := func(name string) *readTest {
		if i := slices.IndexFunc(tests, func(t *readTest) bool { return t.name == name }); i >= 0 {
			return tests[i]
		}
		test := &readTest{name: name, report: &reports.Report{
			SchemaVersion: reports.SchemaVersion,
			Verdict:       reports.Inconclusive,
			Run:           reports.Run{Scenario: name, ToolVersion: "ClusterLoader2"},
		}}
		tests = append(tests, test)
		return test
	}
	for _, c := range suite.Cases {
		if parts := stepCase.FindStringSubmatch(c.Name); parts != nil {
			named(parts[1]).addStep(parts[2], parts[3], parts[4], c)
		} else if parts := overallCase.FindStringSubmatch(c.Name); parts != nil {
			report := named(parts[1]).report
			report.Verdict, report.Reason = verdictOf(c)
			report.Run.Seconds = float64(c.Time)
			report.Run.Finished = true
		}
	}
	return tests
}

func (t *readTest) failIfAStepFailed() {
	for _, step := range t.report.Steps {
		if step.Verdict == reports.Fail && t.report.Verdict != reports.Fail {
			t.report.Verdict, t.report.Reason = reports.Fail, step.Reason
		}
	}
}

func verdictOf(c junit.Case) (reports.Verdict, string) {
	if bad := cmp.Or(c.Failure, c.Error); bad != nil {
		reason := cmp.Or(strings.TrimSpace(bad.Text), bad.Message)
		if rest, ok := strings.CutPrefix(reason, inconclusivePrefix); ok {
			return reports.Inconclusive, rest
		}
		return reports.Fail, reason
	}
	if c.Skipped != nil {
		return reports.Skipped, c.Skipped.Message
	}
	return reports.Pass, ""
}

// addStep merges the cases of a step's measurements, which ran side by side, into one step.
func (t *readTest) addStep(number, name, identifier string, c junit.Case) {
	if identifier != "" && !slices.Contains(t.identifiers, identifier) {
		t.identifiers = append(t.identifiers, identifier)
	}
	if number != t.lastStep {
		t.lastStep = number
		t.report.Steps = append(t.report.Steps, reports.Step{Name: name, Verdict: reports.Skipped})
	}
	step := &t.report.Steps[len(t.report.Steps)-1]
	step.Seconds = max(step.Seconds, float64(c.Time))
	if verdict, reason := verdictOf(c); reports.Worst(verdict, step.Verdict) != step.Verdict {
		step.Verdict, step.Reason = verdict, reason
	}
}

// ownerOf returns the test with the longest name that ends the file's stem.
func ownerOf(file summaryFile, tests []*readTest) (owner *readTest) {
	for _, t := range tests {
		if strings.HasSuffix(file.stem, "_"+safe(t.name)) && (owner == nil || len(t.name) > len(owner.name)) {
			owner = t
		}
	}
	return owner
}

func (t *readTest) readSummaries() error {
	if len(t.files) == 0 {
		return nil
	}
	r := t.report
	r.Run.Started = t.files[len(t.files)-1].at.Add(-time.Duration(r.Run.Seconds * float64(time.Second)))
	earlier := 0
	for _, file := range t.files {
		// A folder that was used twice keeps the first run's summaries, but not its junit.xml.
		if r.Run.Started.Sub(file.at) > 2*time.Second {
			earlier++
			continue
		}
		if err := t.readSummary(file); err != nil {
			return err
		}
	}
	if earlier > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("summary files left out, as they are from an earlier run: %d", earlier))
	}
	for i := range r.Measurements {
		if result := &r.Measurements[i]; !hasStateful(result.Metrics) {
			result.Metrics = slices.DeleteFunc(result.Metrics, func(m reports.Metric) bool {
				return strings.HasPrefix(m.Name, "stateless.")
			})
		}
	}
	return nil
}

func (t *readTest) readSummary(file summaryFile) error {
	data, err := jsonfile.Read(file.path)
	if err != nil {
		return err
	}
	// The stem is PREFIX[_IDENTIFIER][_CONFIG]_TEST. It has the config's name only in a suite.
	prefix, rest, _ := strings.Cut(strings.TrimSuffix(file.stem, "_"+safe(t.name)), "_")
	k, known := kindWithPrefix(prefix)
	if !known && !bytes.Contains(data, []byte(`"dataItems"`)) {
		return nil
	}
	metrics, err := k.read(file.path, data)
	if err != nil {
		return err
	}
	identifier := ""
	if k.named {
		identifier, rest = t.cutIdentifier(rest)
	}
	name := ""
	simple, isSimple := strings.CutPrefix(rest, "simple")
	switch {
	case k.method == responsivenessMethod && isSimple:
		name, rest = prefix+"_simple", strings.TrimPrefix(simple, "_")
	case k.method == queryMethod:
		// The metric's name may hold underscores, so the config's name cannot be told from it.
		name, rest = strings.TrimSuffix(prefix+"_"+rest, "_"), ""
	}
	if known && rest != "" {
		t.report.Run.Scenario = rest
	}
	t.resultFor(reports.Result{Method: k.method, Identifier: identifier, SummaryName: name, Gathered: file.at}, metrics).Add(metrics...)
	return nil
}

func kindWithPrefix(prefix string) (k kind, known bool) {
	for _, k := range kinds() {
		if k.prefix == prefix || strings.HasPrefix(prefix, k.prefix+" ") {
			return k, true
		}
	}
	return plainKind(prefix), false
}

// cutIdentifier splits the identifier from the start of text. It goes by the identifiers in junit.xml,
// because both identifiers and the names of configs may hold underscores.
func (t *readTest) cutIdentifier(text string) (identifier, rest string) {
	for _, candidate := range t.identifiers {
		if after, ok := strings.CutPrefix(text+"_", safe(candidate)+"_"); ok && len(candidate) > len(identifier) {
			identifier, rest = candidate, strings.TrimSuffix(after, "_")
		}
	}
	return cmp.Or(identifier, text), rest
}

// resultFor returns the gather that metrics belong to: one gather can write several files.
func (t *readTest) resultFor(result reports.Result, metrics []reports.Metric) *reports.Result {
	r := t.report
	result.Ordinal, result.Verdict = 1, reports.Pass
	for i, earlier := range slices.Backward(r.Measurements) {
		if earlier.Method != result.Method || earlier.Identifier != result.Identifier || earlier.SummaryName != result.SummaryName {
			continue
		}
		repeats := len(metrics) > 0 && slices.ContainsFunc(earlier.Metrics, func(m reports.Metric) bool { return m.ID() == metrics[0].ID() })
		if !repeats && result.Gathered.Sub(earlier.Gathered) <= time.Second {
			return &r.Measurements[i]
		}
		result.Ordinal = earlier.Ordinal + 1
		break
	}
	if r.Verdict != reports.Pass {
		result.Verdict, result.Reason = reports.Inconclusive, "the run did not pass, and a summary holds no verdict of its own"
	}
	r.Measurements = append(r.Measurements, result)
	return &r.Measurements[len(r.Measurements)-1]
}

func notASummary(path string) error {
	return fmt.Errorf("%s: it is named like a summary of ClusterLoader2's, but does not hold one", path)
}
