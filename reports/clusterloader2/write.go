// Package clusterloader2 writes and reads report folders as ClusterLoader2 lays them out,
// so that dashboards keep working and old runs can be compared with new ones.
package clusterloader2

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/atomicfile"
	"github.com/plimsoll/plimsoll/reports/internal/junit"
	"github.com/plimsoll/plimsoll/reports/internal/summary"
)

const (
	suiteName = "ClusterLoaderV2"
	junitFile = "junit.xml"
)

// Test is one run of one config.
type Test struct {
	Report *reports.Report
	// ConfigPath is the config's path, as it was given.
	ConfigPath string
	// ID is the test's identifier in a suite, and is empty outside one.
	ID string
	// Calls holds, for each of the report's steps, the identifiers of the measurements that the step
	// starts or gathers, in order. A report does not record starts, and junit.xml has a case for each.
	Calls [][]string
}

// Write writes junit.xml for all the tests, and a summary file for each gather that has one.
func Write(dir string, tests ...Test) error {
	suite := junit.Suite{Name: suiteName}
	var errs []error
	taken := map[string]bool{}
	for _, test := range tests {
		test.addCases(&suite)
		for _, result := range test.Report.Measurements {
			errs = append(errs, test.writeSummaries(dir, result, taken))
		}
	}
	var xml bytes.Buffer
	if err := suite.Write(&xml); err != nil {
		return err
	}
	return errors.Join(append(errs,
		atomicfile.Write(filepath.Join(dir, junitFile), xml.Bytes()),
		atomicfile.Write(filepath.Join(dir, "cl2-metadata.json"), []byte("{}\n")))...)
}

func (t Test) writeSummaries(dir string, result reports.Result, taken map[string]bool) error {
	if len(result.Metrics) == 0 {
		return nil
	}
	for _, kind := range kindsOf(result.Method) {
		data, err := json.MarshalIndent(kind.write(result), "", "  ")
		if err != nil {
			return fmt.Errorf("the summary of %s: %w", result.Identifier, err)
		}
		parts := slices.DeleteFunc([]string{kind.summary(result), t.Report.Run.Scenario, t.ID}, func(s string) bool { return s == "" })
		// Where ClusterLoader2 would overwrite a file of the same second, this takes the next second.
		var name string
		for at := cmp.Or(result.Gathered, t.Report.Run.Started); name == "" || taken[name]; at = at.Add(time.Second) {
			name = fileName(strings.Join(parts, "_"), at)
		}
		taken[name] = true
		if err := atomicfile.Write(filepath.Join(dir, name), append(data, '\n')); err != nil {
			return err
		}
	}
	return nil
}

func fileName(stem string, at time.Time) string {
	const longestStem = 220 // file systems allow 255 bytes
	stem = safe(stem)
	if len(stem) > longestStem {
		stem = strings.ToValidUTF8(stem[:longestStem], "")
	}
	return stem + "_" + safe(at.UTC().Format(time.RFC3339)) + ".json"
}

// safe replaces what a file's name cannot hold.
func safe(name string) string {
	forbidden := `/\`
	if runtime.GOOS == "windows" {
		forbidden += `:*?"<>|`
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || strings.ContainsRune(forbidden, r) {
			return '-'
		}
		return r
	}, name)
}

func (t Test) addCases(suite *junit.Suite) {
	r := t.Report
	name := cmp.Or(t.ID, r.Run.Scenario)
	add := func(title string, seconds float64, verdict reports.Verdict, reason string) {
		// ClusterLoader2 has only failures, and what reads its files may not look for errors.
		if verdict != reports.Pass && verdict != reports.Skipped && verdict != reports.Fail {
			verdict, reason = reports.Fail, "inconclusive: "+reason
		}
		suite.Add(junit.Case{Name: title, Class: suiteName, Time: junit.Seconds(seconds)}, verdict, reason)
	}
	suite.Time += junit.Seconds(r.Run.Seconds)
	add(fmt.Sprintf("%s overall (%s)", name, t.ConfigPath), r.Run.Seconds, r.Verdict, summary.Reason(r))
	for i, step := range r.Steps {
		title := fmt.Sprintf("%s: [step: %02d] %s", name, i+1, step.Name)
		if i >= len(t.Calls) || len(t.Calls[i]) == 0 {
			add(title, step.Seconds, step.Verdict, step.Reason)
			continue
		}
		results := gatheredIn(r, step, t.Calls[i])
		explained := slices.ContainsFunc(results, func(x *reports.Result) bool { return x != nil && x.Verdict == step.Verdict })
		for j, result := range results {
			verdict, reason := step.Verdict, step.Reason
			if result != nil && (explained || result.Verdict != reports.Pass) {
				verdict, reason = result.Verdict, result.Reason
			} else if explained {
				verdict = reports.Pass
			}
			add(fmt.Sprintf("%s [%02d] - %s", title, j, t.Calls[i][j]), step.Seconds, verdict, reason)
		}
	}
}

// gatheredIn returns the result, if any, that each call of a step gave.
func gatheredIn(r *reports.Report, step reports.Step, identifiers []string) []*reports.Result {
	results := make([]*reports.Result, len(identifiers))
	for i := range r.Measurements {
		result := &r.Measurements[i]
		if at := result.Gathered.Sub(step.Started).Seconds(); at < 0 || at > step.Seconds {
			continue
		}
		for j, identifier := range identifiers {
			if results[j] == nil && identifier == result.Identifier {
				results[j] = result
				break
			}
		}
	}
	return results
}
