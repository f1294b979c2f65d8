package reports

import (
	"math"
	"reflect"
	"strings"
	"testing"
)

func TestParseExpectation(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]Expectation{
		"valid == 6":                           {metric: "valid", op: "==", value: 6},
		"  valid.min>=5 ":                      {metric: "valid.min", op: ">=", value: 5},
		"skew != -1.5e3":                       {metric: "skew", op: "!=", value: -1500},
		"startup.p99 < 250ms":                  {metric: "startup.p99", op: "<", value: 0.25, unit: Seconds},
		"outage.max <= 1m30s":                  {metric: "outage.max", op: "<=", value: 90, unit: Seconds},
		"memory.max <= 200Mi":                  {metric: "memory.max", op: "<=", value: 200 << 20, unit: Bytes},
		"memory.max <= 1.5 GB":                 {metric: "memory.max", op: "<=", value: 1.5e9, unit: Bytes},
		"rate > 50/s":                          {metric: "rate", op: ">", value: 50, unit: PerSecond},
		"availability{cluster=east} >= 99.9%":  {metric: "availability", op: ">=", value: 0.999, unit: Ratio, filter: map[string]string{"cluster": "east"}},
		`calls{ verb = GET, path="a,}b" } > 0`: {metric: "calls", op: ">", filter: map[string]string{"verb": "GET", "path": "a,}b"}},
	} {
		want.text = strings.TrimSpace(line)
		if got, err := ParseExpectation(line); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %#v and %v, want %#v", line, got, err, want)
		}
	}
}

func TestParseExpectationSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"":                   "is not METRIC OP VALUE",
		"valid":              "is not METRIC OP VALUE",
		"5 < valid":          "is not METRIC OP VALUE",
		"valid = 6":          `"=" is not one of`,
		"valid => 6":         `"=>" is not one of`,
		"valid == six":       "is not a number",
		"valid == NaN":       "is not a number",
		"lag < 5 seconds":    "unknown unit",
		"lag < 1,5s":         "unknown unit",
		"valid < 1e999":      "too large",
		"valid{east} > 1":    "is not key=value",
		"valid{a=1,a=2} > 1": "twice",
		`valid{a="\q"} > 1`:  "badly quoted",
	} {
		if _, err := ParseExpectation(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", line, err, want)
		}
	}
}

func TestExpectationFits(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		line string
		unit Unit
		fits bool
	}{
		{"m < 5s", Seconds, true}, {"m == 0", Seconds, true}, {"m < 5", Seconds, false}, {"m < 5s", Count, false},
		{"m > 0.99", Ratio, true}, {"m > 99", Ratio, false}, {"m < 1024", Bytes, true}, {"m < 1Ki", Seconds, false},
		{"cpu.seconds < 30", Seconds, true}, {"wait_seconds.p99 < 2", Seconds, true}, {"milliseconds < 30", Seconds, false},
	} {
		e, err := ParseExpectation(c.line)
		if err != nil || (e.Fits(c.unit) == nil) != c.fits {
			t.Errorf("%q on %s: got %v and %v", c.line, c.unit, err, e.Fits(c.unit))
		}
	}
}

func TestExpectationCheck(t *testing.T) {
	t.Parallel()
	of := func(zone string, value float64) Metric {
		return Metric{Name: "m", Unit: Count, Value: value, Labels: map[string]string{"zone": zone}}
	}
	zones := []Metric{of("a", 1), of("b", 9)}
	ranged := []Metric{of("a", 3).Between(2, 4)}
	open := []Metric{of("a", 3).Between(3, math.Inf(1))}
	for _, c := range []struct {
		line    string
		metrics []Metric
		want    Verdict
	}{
		{"m <= 9", zones, Pass}, {"m < 9", zones, Fail}, {"m{zone=a} == 1", zones, Pass}, {"m != 1", zones, Fail},
		{"m{zone=c} >= 0", zones, Inconclusive}, {"other >= 0", zones, Inconclusive}, {"m < 1h", zones, Inconclusive},
		{"m <= 4", ranged, Pass}, {"m < 4", ranged, Inconclusive}, {"m < 2", ranged, Fail}, {"m == 3", ranged, Inconclusive},
		{"m != 3", ranged, Inconclusive}, {"m != 5", ranged, Pass}, {"m > 4", ranged, Fail},
		{"m >= 3", open, Pass}, {"m < 1000", open, Inconclusive}, {"m < 3", open, Fail},
	} {
		e, err := ParseExpectation(c.line)
		if got := e.Check(c.metrics); err != nil || got.Verdict != c.want {
			t.Errorf("%q: got %+v and %v, want %s", c.line, got, err, c.want)
		}
	}
}

func FuzzParseExpectation(f *testing.F) {
	for _, line := range []string{"a.p99 < 1m30s", `a{k="v,\"",l=w} >= 99.9%`, "a != -2e3Mi", "a == 50/s"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		e, err := ParseExpectation(line)
		if err != nil {
			return
		}
		if again, err := ParseExpectation(e.String()); err != nil || !reflect.DeepEqual(again, e) || math.IsInf(e.value, 0) {
			t.Fatalf("%q parsed as %#v, and then as %#v (%v)", line, e, again, err)
		}
		if got := e.Check(nil); got.Verdict != Inconclusive {
			t.Fatalf("%q with no metrics is %s", line, got.Verdict)
		}
		// A metric at the very bound, which is named as the expectation names it, is always decided.
		m := Metric{Name: e.metric, Labels: e.filter, Value: e.value, Unit: e.unit}
		want := Fail
		if strings.HasSuffix(e.op, "=") && e.op != "!=" {
			want = Pass
		}
		if got := e.Check([]Metric{m}); got.Verdict != want {
			t.Fatalf("%q at its bound is %s", line, got.Verdict)
		}
		if named, err := ParseExpectation(m.ID() + " > 0"); err != nil || !named.matches(m) {
			t.Fatalf("%q does not name its metric: %v", m.ID(), err)
		}
	})
}
