package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/userfile"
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
		if tidied := tidy(path, data); tidied != nil {
			var again stored
			if json.Unmarshal(tidied, &again) == nil {
				s, data, err = again, tidied, nil
			}
		}
	}
	if err != nil || s.SchemaVersion != reports.SchemaVersion || s.Verdict == "" || s.Run == nil || s.Measurements == nil {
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

// tidy makes plain JSON of a report that was edited by hand or by a YAML tool, with a
// leading ---, comments or quoted numbers. It returns nil for anything else.
func tidy(path string, data []byte) []byte {
	const largest = 2 << 20 // YAML takes far more memory than JSON
	if len(data) > largest || !bytes.Contains(data, []byte("schemaVersion")) {
		return nil
	}
	node, err := userfile.Parser{}.ParseOne(path, data)
	// Only braces show that the file has not been cut short.
	if err != nil || node == nil || !bytes.HasPrefix(skipComments(data), []byte("{")) {
		return nil
	}
	unquote(node, reflect.TypeFor[reports.Report]())
	return node.JSON()
}

func skipComments(data []byte) []byte {
	for {
		data = bytes.TrimSpace(bytes.TrimPrefix(bytes.TrimSpace(data), []byte("---")))
		if !bytes.HasPrefix(data, []byte("#")) {
			return data
		}
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
}

// looseTime matches a time as other tools write it: with a space for the T, or no colon in its offset.
var looseTime = regexp.MustCompile(`^([\d-]{10})[T ]([\d:.]+)(?:Z|([+-]\d\d):?(\d\d))$`)

// unquote turns text into a number or a time wherever the model has one.
func unquote(node *userfile.Node, t reflect.Type) {
	if node.IsNull() {
		return
	}
	switch t.Kind() {
	case reflect.Pointer:
		unquote(node, t.Elem())
	case reflect.Slice, reflect.Array:
		for _, item := range node.Children {
			unquote(item, t.Elem())
		}
	case reflect.Struct:
		if m := looseTime.FindStringSubmatch(node.Text); m != nil && t == reflect.TypeFor[time.Time]() {
			node.Text = m[1] + "T" + m[2] + cmp.Or(strings.Trim(m[3]+":"+m[4], ":"), "Z")
		}
		for _, field := range userfile.Fields(t) {
			unquote(node.Get(field.Key), field.Type)
		}
	case reflect.Int, reflect.Int64, reflect.Float64:
		if number, ok := userfile.Number(node.Text); ok {
			key := node.Key
			*node = *userfile.NewScalar(number)
			node.Key = key
		}
	}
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

// report refuses what a comparison would otherwise misread.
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
		r.Measurements = append(r.Measurements, result)
	}
	return r, nil
}

func checkVerdict(of string, v reports.Verdict) error {
	if slices.Contains([]reports.Verdict{reports.Pass, reports.Fail, reports.Inconclusive, reports.Skipped}, v) {
		return nil
	}
	return fmt.Errorf("%s has the verdict %q, which is not pass, fail, inconclusive or skipped", of, v)
}
