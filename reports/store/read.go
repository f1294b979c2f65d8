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

// Read reads one report: a file, or the report.json in a folder. A file that is empty,
// truncated, not a report, or from a newer schema gets an error that names it.
func Read(path string) (*reports.Report, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, FileName)
	}
	data, err := jsonfile.Read(path)
	if err != nil {
		return nil, err
	}
	return decode(path, data)
}

func decode(path string, data []byte) (*reports.Report, error) {
	// A report that does not say whether it finished is taken at its verdict.
	report := &reports.Report{Run: reports.Run{Finished: true}}
	err := jsonfile.Unmarshal(path, data, report)
	if err != nil || report.SchemaVersion != reports.SchemaVersion || report.Verdict == "" || report.Measurements == nil {
		if foreign := identify(path, data); foreign != nil {
			return nil, foreign
		}
	}
	if err != nil {
		return nil, err
	}
	if err := check(report); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return report, nil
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
	if keys["dataItems"] != nil {
		return fmt.Errorf("%s: not a Plimsoll report, but one file of ClusterLoader2's: name the folder that holds it", path)
	}
	var version int
	_ = json.Unmarshal(keys["schemaVersion"], &version) // anything else is version 0
	if version > reports.SchemaVersion && (keys["verdict"] != nil || keys["run"] != nil) {
		return fmt.Errorf("%s: the report has schema version %d, and this release reads up to %d: use a newer Plimsoll", path, version, reports.SchemaVersion)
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

// check refuses what a comparison would otherwise misread.
func check(r *reports.Report) error {
	if err := checkVerdict("the run", r.Verdict); err != nil {
		return err
	}
	for i, step := range r.Steps {
		if err := checkVerdict(fmt.Sprintf("step %d", i+1), step.Verdict); err != nil {
			return err
		}
	}
	for _, result := range r.Measurements {
		name := fmt.Sprintf("measurement %q", result.Identifier)
		if err := checkVerdict(name, result.Verdict); err != nil {
			return err
		}
		for _, m := range result.Metrics {
			if !slices.Contains([]reports.Direction{reports.Lower, reports.Higher, reports.Neutral, ""}, m.Better) {
				return fmt.Errorf("metric %q of %s is better %q, which is not lower, higher or neutral", m.Name, name, m.Better)
			}
			if low, high := m.Bounds(); low > high {
				return fmt.Errorf("metric %q of %s has a range that ends before it starts", m.Name, name)
			}
		}
	}
	return nil
}

func checkVerdict(of string, v reports.Verdict) error {
	if slices.Contains([]reports.Verdict{reports.Pass, reports.Fail, reports.Inconclusive, reports.Skipped}, v) {
		return nil
	}
	return fmt.Errorf("%s has the verdict %q, which is not pass, fail, inconclusive or skipped", of, v)
}
