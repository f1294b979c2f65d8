// Package store keeps reports on disk.
package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/atomicfile"
)

// FileName is what a run's report is called in its folder.
const FileName = "report.json"

// Write replaces the report at path in one step, making its folder if need be.
// On an error, such as a full disk, the earlier report stays whole.
func Write(path string, report *reports.Report) error {
	var data bytes.Buffer
	if err := Encode(&data, report); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return atomicfile.Write(path, data.Bytes())
}

// WriteSearch writes the report of a search into its folder, and beside it search.json, which holds the search alone.
func WriteSearch(dir string, report *reports.Report) error {
	var data bytes.Buffer
	if err := encoderTo(&data).Encode(storable(*report).Search); err != nil {
		return err
	}
	return cmp.Or(atomicfile.Write(filepath.Join(dir, "search.json"), data.Bytes()), Write(filepath.Join(dir, FileName), report))
}

// Marshal returns the content of a report's file. It refuses a report that [Read] would refuse for its size.
func Marshal(report *reports.Report) ([]byte, error) {
	var data bytes.Buffer
	if err := Encode(&data, report); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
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
		step.Rates = slices.DeleteFunc(list(step.Rates), func(x reports.Rate) bool { return !finite(x.Asked, x.Achieved, x.LatencyP99) })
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
	return r
}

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
		result.Distributions[i].Quantiles = slices.DeleteFunc(list(d.Quantiles), func(q reports.Quantile) bool { return !finite(q.Value) })
	}
	return warnings
}

// list copies a slice, and never returns nil.
func list[T any](items []T) []T { return append([]T{}, items...) }

func finite(values ...float64) bool {
	return !slices.ContainsFunc(values, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) })
}
