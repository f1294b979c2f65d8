package summary

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/internal/layout"
)

const startLayout = "2006-01-02 15:04:05"

// History outlines metrics over many runs. A few metrics are shown run by run.
func History(h *compare.History) layout.Outline {
	const mostInFull = 4
	o := layout.Outline{Title: fmt.Sprintf("%s  (%s)", h.Scenario, layout.Count(len(h.Runs), "run"))}
	shifts := layout.Section{Heading: "Shifts"}
	overview := layout.Section{Heading: "History, oldest first", Columns: []string{"Measurement", "Metric", "Latest", "Runs"}}
	for _, t := range h.Trends {
		for _, s := range t.Shifts {
			run := h.Runs[s.Run]
			shifts.Items = append(shifts.Items, fmt.Sprintf("%s %s at run %d (%s)", t.Subject, describeShift(t, s), s.Run+1,
				strings.TrimPrefix(run.ID+", "+run.Started.UTC().Format(startLayout), ", ")))
		}
		overview.Rows = append(overview.Rows, []string{t.Measurement(), t.Metric, valueAt(t, len(t.Values)-1), sparkline(t)})
	}
	if len(shifts.Items) == 0 {
		o.Lead = []string{"No shift was found."}
	}
	o.Add(shifts, overview)
	if len(h.Trends) <= mostInFull {
		for _, t := range h.Trends {
			o.Add(runByRun(h, t))
		}
	}
	o.Add(layout.Section{Heading: "Notes", Items: h.Notes})
	return o
}

func describeShift(t compare.Trend, s compare.Shift) string {
	verb := string(s.Status)
	if s.Status == compare.Informational {
		verb = "shifted"
	}
	return fmt.Sprintf("%s from %s to %s", verb, t.Unit.Format(s.Before), t.Unit.Format(s.After))
}

func valueAt(t compare.Trend, run int) string {
	if t.Values[run] == nil {
		return "-"
	}
	return t.Unit.Format(*t.Values[run])
}

func runByRun(h *compare.History, t compare.Trend) layout.Section {
	s := layout.Section{Heading: t.String(), Columns: []string{"Run", "Started (UTC)", "Verdict", "Value", ""}, Folded: true}
	for i, run := range h.Runs {
		s.Rows = append(s.Rows, []string{strconv.Itoa(i + 1), run.Started.UTC().Format(startLayout), string(run.Verdict), valueAt(t, i), ""})
	}
	for _, shift := range t.Shifts {
		s.Rows[shift.Run][4] = "<- " + describeShift(t, shift)
	}
	return s
}

// sparkline draws the latest runs from zero up, so that noise looks small, with a bar before each shift.
func sparkline(t compare.Trend) string {
	const most = 60
	bars := []rune("▁▂▃▄▅▆▇█")
	first := max(len(t.Values)-most, 0)
	low, high := 0.0, math.SmallestNonzeroFloat64
	for _, v := range t.Values[first:] {
		if v != nil {
			low, high = min(low, *v), max(high, *v)
		}
	}
	var b strings.Builder
	if first > 0 {
		b.WriteString("…")
	}
	for i := first; i < len(t.Values); i++ {
		for _, s := range t.Shifts {
			if s.Run == i {
				b.WriteString("|")
			}
		}
		if v := t.Values[i]; v == nil {
			b.WriteString("·")
		} else {
			level := int(math.Round((*v - low) / (high - low) * float64(len(bars)-1)))
			b.WriteRune(bars[min(max(level, 0), len(bars)-1)])
		}
	}
	return b.String()
}
