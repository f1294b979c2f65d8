package store

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/jsonfile"
)

// Read reads one report: a file, or the report.json in a folder. For a search.json, it reads the report beside it.
// A file that is empty, truncated, not a report, or from a newer schema gets an error that names it.
func Read(path string) (*reports.Report, error) {
	path = reportPath(path)
	data, err := jsonfile.Read(path)
	if err != nil {
		return nil, err
	}
	return decode(path, data)
}

func reportPath(path string) string {
	if isFolder(path) {
		return filepath.Join(path, FileName)
	}
	name := filepath.Base(path)
	if (name == SearchFileName || name == ExplorationFileName) && holdsTrials(path) {
		return filepath.Join(filepath.Dir(path), FileName)
	}
	return path
}

func holdsTrials(path string) bool { return topLevelKeys(path)["trials"] != nil }

// topLevelKeys returns nil for a file that does not hold a JSON object.
func topLevelKeys(path string) map[string]json.RawMessage {
	var keys map[string]json.RawMessage
	data, err := jsonfile.Read(path)
	if err != nil || json.Unmarshal(data, &keys) != nil {
		return nil
	}
	return keys
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// stored is a report with pointers where an absent key must not pass for a zero.
type stored struct {
	reports.Report
	Run *struct {
		reports.Run
		Finished *bool `json:"finished"`
	} `json:"run"`
	Measurements []struct {
		reports.Result
		Metrics []struct {
			reports.Metric
			Value *float64 `json:"value"`
		} `json:"metrics"`
	} `json:"measurements"`
}

func decode(path string, data []byte) (*reports.Report, error) {
	var s stored
	err := jsonfile.Unmarshal(path, data, &s)
	if err != nil {
		var again stored
		tidied := tidy(path, data)
		if tidied != nil && json.Unmarshal(tidied, &again) == nil {
			s, data, err = again, tidied, nil
		}
	}
	looksWhole := s.SchemaVersion == reports.SchemaVersion && s.Verdict != "" && s.Run != nil && s.Measurements != nil
	if err != nil || !looksWhole {
		if foreign := identify(path, data); foreign != nil {
			return nil, foreign
		}
	}
	if err != nil {
		return nil, err
	}
	report, err := s.report()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return report, nil
}

// derivedError is for a file that a command made from reports, and which may lie among them.
type derivedError struct{ path, what string }

func (e derivedError) Error() string {
	return fmt.Sprintf("%s: not a Plimsoll report, but %s: name the folder that holds the runs", e.path, e.what)
}

// identify says why valid JSON is not a report that this release can read, if that is so.
func identify(path string, data []byte) error {
	if !json.Valid(data) {
		return nil
	}
	var keys map[string]json.RawMessage
	if json.Unmarshal(data, &keys) != nil {
		return fmt.Errorf("%s: not a Plimsoll report: it is not a JSON object", path)
	}
	switch {
	case keys["dataItems"] != nil:
		return derivedError{path, "PerfData, such as one file of ClusterLoader2's"}
	case keys["changes"] != nil && keys["base"] != nil:
		return derivedError{path, "a comparison"}
	case keys["trends"] != nil && keys["runs"] != nil:
		return derivedError{path, "the output of trend"}
	}
	return checkKeys(path, keys)
}

func checkKeys(path string, keys map[string]json.RawMessage) error {
	var version int
	_ = json.Unmarshal(keys["schemaVersion"], &version) // anything else is version 0
	if version > reports.SchemaVersion && (keys["verdict"] != nil || keys["run"] != nil) {
		return fmt.Errorf("%s: the report has schema version %d, and this release reads up to %d: use a newer Plimsoll",
			path, version, reports.SchemaVersion)
	}
	for _, key := range []string{"schemaVersion", "verdict", "run", "measurements"} {
		if keys[key] == nil {
			return fmt.Errorf("%s: not a Plimsoll report: it has no %q", path, key)
		}
	}
	if version < 1 {
		return fmt.Errorf("%s: not a Plimsoll report: its schemaVersion is not a whole number from 1", path)
	}
	return nil
}

// report checks the stored report, and refuses whatever a comparison would misread.
func (s stored) report() (*reports.Report, error) {
	r := &s.Report
	if s.Run == nil || r.SchemaVersion != reports.SchemaVersion {
		return nil, fmt.Errorf("not a Plimsoll report of schema version %d", reports.SchemaVersion)
	}
	// A report that does not say whether it finished is taken at its verdict.
	r.Run = s.Run.Run
	r.Run.Finished = s.Run.Finished == nil || *s.Run.Finished
	if err := checkVerdict("the run", r.Verdict); err != nil {
		return nil, err
	}
	for i, step := range r.Steps {
		if err := checkVerdict(fmt.Sprintf("step %d", i+1), step.Verdict); err != nil {
			return nil, err
		}
	}
	for _, measurement := range s.Measurements {
		result := measurement.Result
		name := fmt.Sprintf("measurement %q", result.Identifier)
		if err := checkVerdict(name, result.Verdict); err != nil {
			return nil, err
		}
		result.Metrics = make([]reports.Metric, 0, len(measurement.Metrics))
		for _, m := range measurement.Metrics {
			switch low, high := m.Bounds(); {
			case m.Value == nil:
				return nil, fmt.Errorf("metric %q of %s has no value", m.Name, name)
			case low > high:
				return nil, fmt.Errorf("metric %q of %s has a range that ends before it starts", m.Name, name)
			case !slices.Contains([]reports.Direction{reports.Lower, reports.Higher, reports.Neutral}, m.Better):
				return nil, fmt.Errorf("metric %q of %s is better %q, which is not lower, higher or neutral", m.Name, name, m.Better)
			}
			m.Metric.Value = *m.Value
			result.Add(m.Metric)
		}
		parseRules(result.Checks)
		r.Measurements = append(r.Measurements, result)
	}
	addMarks(r)
	return r, nil
}

// parseRules decodes each check's rule, which is stored as an expect line. A check with no such line has only a verdict.
func parseRules(checks []reports.Check) {
	for i, check := range checks {
		if rule, err := reports.ParseExpectation(check.Expect); err == nil {
			checks[i].Rule = &rule
		}
	}
}

func checkVerdict(of string, v reports.Verdict) error {
	if slices.Contains([]reports.Verdict{reports.Pass, reports.Fail, reports.Inconclusive, reports.Skipped}, v) {
		return nil
	}
	return fmt.Errorf("%s has the verdict %q, which is not pass, fail, inconclusive or skipped", of, v)
}
