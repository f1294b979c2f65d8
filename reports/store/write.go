// Package store keeps reports on disk.
package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/jsonfile"
)

const (
	// FileName is what a run's report is called in its folder.
	FileName = "report.json"
	// SearchFileName is the file beside a search's report that holds the search alone.
	SearchFileName = "search.json"
	// ExplorationFileName is the file beside an exploration's report that holds the exploration alone.
	ExplorationFileName = "explore.json"
)

// Write saves a report at path in one step, and makes its folder if need be.
// It replaces nothing but an empty file, or an earlier state of the same run's report.
func Write(path string, report *reports.Report) error {
	data, err := Marshal(report)
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	file, err := ownfile.Adopt(path, ownfile.Shared, func(info fs.FileInfo) bool {
		if info.Size() == 0 {
			return true
		}
		earlier, err := Read(path)
		return err == nil && earlier.Run.ID == report.Run.ID && earlier.Run.Started.Equal(report.Run.Started)
	})
	if err != nil {
		return err
	}
	return file.Save(data)
}

// Marshal returns the content of a report's file. It refuses a report that is too large for [Read].
func Marshal(report *reports.Report) ([]byte, error) {
	var data bytes.Buffer
	if err := Encode(&data, report); err != nil {
		return nil, err
	}
	if data.Len() > jsonfile.MaxReportBytes {
		return nil, fmt.Errorf("the report is over the limit of %d MiB: gather fewer series, or less often", jsonfile.MaxReportBytes>>20)
	}
	return data.Bytes(), nil
}

// MarshalSearch returns the content of search.json for the report of a search.
func MarshalSearch(report *reports.Report) ([]byte, error) {
	var data bytes.Buffer
	err := encoderTo(&data).Encode(storable(*report).Search)
	return data.Bytes(), err
}

// MarshalExploration returns the content of explore.json for the report of an exploration.
func MarshalExploration(report *reports.Report) ([]byte, error) {
	var data bytes.Buffer
	err := encoderTo(&data).Encode(storable(*report).Exploration)
	return data.Bytes(), err
}

// Encode writes a report as JSON. Figures that JSON cannot hold (NaN and infinities)
// are left out, with a warning for each metric, so that they cannot cost the whole report.
func Encode(w io.Writer, report *reports.Report) error { return encoderTo(w).Encode(storable(*report)) }

func encoderTo(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false) // expectations are full of < and >
	return encoder
}

// storable returns a copy that has finite figures, and lists in place of nulls.
func storable(r reports.Report) reports.Report {
	if r.SchemaVersion == 0 {
		r.SchemaVersion = reports.SchemaVersion
	}
	r.Warnings = slices.Clone(r.Warnings)
	r.Run.Clusters = list(r.Run.Clusters)
	r.Steps = list(r.Steps)
	for i := range r.Steps {
		step := &r.Steps[i]
		step.Rates = slices.DeleteFunc(list(step.Rates), func(rate reports.Rate) bool {
			return !finite(rate.Asked, rate.Achieved, rate.LatencyP99)
		})
	}
	r.Measurements = list(r.Measurements)
	for i := range r.Measurements {
		r.Warnings = append(r.Warnings, keepFinite(&r.Measurements[i])...)
	}
	if r.Search != nil {
		search := *r.Search
		r.Search = &search
		r.Search.Trials = list(r.Search.Trials)
		for i, trial := range r.Search.Trials {
			plotted := reports.Result{Metrics: trial.Metrics}
			keepFinite(&plotted) // the trial's own report has the warnings
			r.Search.Trials[i].Metrics = plotted.Metrics
		}
	}
	if r.Exploration != nil {
		e := *r.Exploration
		e.Faults, e.Points, e.Trials, e.Findings = list(e.Faults), list(e.Points), list(e.Trials), list(e.Findings)
		r.Exploration = &e
	}
	return r
}

// keepFinite removes the figures that are not finite, and returns a warning for each metric among them.
func keepFinite(result *reports.Result) (warnings []string) {
	metrics := result.Metrics
	result.Metrics = make([]reports.Metric, 0, len(metrics))
	for _, m := range metrics {
		low, high := m.Bounds()
		if !finite(m.Value, low, min(high, 0)) {
			warnings = append(warnings, fmt.Sprintf("%s of %s is left out: it is not a finite number", m.ID(), result.Identifier))
			continue
		}
		result.Add(m.Between(low, high))
	}
	result.Series = list(result.Series)
	for i, s := range result.Series {
		result.Series[i].Points = slices.DeleteFunc(list(s.Points), func(p [2]float64) bool { return !finite(p[0], p[1]) })
	}
	result.Distributions = list(result.Distributions)
	for i, d := range result.Distributions {
		result.Distributions[i].Quantiles = slices.DeleteFunc(list(d.Quantiles), func(q reports.Quantile) bool {
			return !finite(q.Value)
		})
	}
	return warnings
}

// list copies a slice, and never returns nil.
func list[T any](items []T) []T { return append([]T{}, items...) }

func finite(values ...float64) bool {
	return !slices.ContainsFunc(values, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
}
