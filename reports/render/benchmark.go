package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/internal/tracks"
)

// benchmarkText is the Go benchmark format, with a line for each metric. Names are those that
// a comparison matches by, so that benchstat lines up the same metric of different runs.
func benchmarkText(r *reports.Report) string {
	var b strings.Builder
	fmt.Fprintf(&b, "scenario: %s\n", word(r.Run.Scenario))
	declared := map[string]bool{}
	for _, t := range tracks.Match([]*reports.Report{r}) {
		unit, better := benchmarkUnit(t)
		if !declared[unit] && better != "" {
			declared[unit] = true
			fmt.Fprintf(&b, "Unit %s better=%s\n", unit, better)
		}
		fmt.Fprintf(&b, "%s 1 %s %s\n", benchmarkName(t), strconv.FormatFloat(t.Readings[0].Value, 'g', -1, 64), unit)
	}
	return b.String()
}

func benchmarkName(t *tracks.Track) string {
	name := "Benchmark" + word(cmp.Or(t.Key.Method, "Measurement"))
	// Readers skip a benchmark whose name goes on in lower case.
	if rest := []rune(name[len("Benchmark"):]); !unicode.IsUpper(rest[0]) {
		name = "Benchmark_" + string(rest)
	}
	if t.Key.Identifier != t.Key.Method {
		name += "/id=" + word(t.Key.Identifier)
	}
	if t.Key.Cluster != "" {
		name += "/cluster=" + word(t.Key.Cluster)
	}
	if t.Key.Gather > 0 {
		name += "/gather=" + strconv.Itoa(t.Key.Gather)
	}
	for _, key := range slices.Sorted(maps.Keys(t.GeneralLabels)) {
		name += "/" + word(key) + "=" + word(t.GeneralLabels[key])
	}
	// The metric comes last, since a trailing "-1" would be read as GOMAXPROCS.
	return name + "/metric=" + word(t.Name)
}

// benchmarkUnit names a unit after its direction where need be, since the format gives each unit just one.
func benchmarkUnit(t *tracks.Track) (unit string, better reports.Direction) {
	unit, usual := word(string(cmp.Or(t.Unit, reports.Count))), reports.Lower
	switch t.Unit {
	case reports.Seconds:
		unit = "sec"
	case reports.Bytes:
		unit = "B"
	case reports.PerSecond:
		unit, usual = "ops/sec", reports.Higher
	case reports.Ratio:
		usual = reports.Higher
	}
	switch t.Better {
	case reports.Neutral:
		return "neutral-" + unit, ""
	case usual:
		return unit, usual
	default:
		return string(t.Better) + "-" + unit, t.Better
	}
}

// word percent-encodes what would end a field, a name's part or a line.
func word(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && !strings.ContainsRune(" /=%", r) {
			b.WriteRune(r)
			continue
		}
		for _, octet := range []byte(string(r)) {
			fmt.Fprintf(&b, "%%%02X", octet)
		}
	}
	return b.String()
}
