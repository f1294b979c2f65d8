package reports

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestFormat(t *testing.T) {
	for _, c := range []struct {
		unit  Unit
		value float64
		want  string
	}{
		{Seconds, 0, "0s"}, {Seconds, 0.04283, "42.8ms"}, {Seconds, 0.9996, "1s"}, {Seconds, 99.96, "100s"}, {Seconds, 1234.5, "1234s"},
		{Seconds, -0.25, "-250ms"}, {Seconds, 4e-8, "0.00004ms"},
		{Bytes, 1023, "1023B"}, {Bytes, 1536, "1.5KiB"}, {Bytes, 200 << 20, "200MiB"}, {Bytes, 3 << 30, "3GiB"},
		{Ratio, 0.999, "99.9%"}, {Ratio, 1, "100%"}, {Ratio, 0.9999999, "99.999%"}, {Ratio, 1e-9, "0.001%"}, {Ratio, 0, "0%"},
		{PerSecond, 49.98, "50/s"}, {Count, 150000, "150000"}, {Count, 0.00002, "0.00002"}, {Cores, 0.5, "0.5 cores"},
	} {
		if got := c.unit.Format(c.value); got != c.want {
			t.Errorf("%v %s is %q, want %q", c.value, c.unit, got, c.want)
		}
	}
}

func TestWhatIsFormattedParsesBack(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 2000 {
		value := math.Exp(random.Float64()*30 - 8)
		for _, unit := range []Unit{Seconds, Bytes, PerSecond} {
			got, gotUnit, err := ParseQuantity(unit.Format(value))
			if value < 1e9 && (err != nil || gotUnit != unit || math.Abs(got-value) > 0.0051*value) {
				t.Fatalf("%v %s is %q, which parses as %v %s (%v)", value, unit, unit.Format(value), got, gotUnit, err)
			}
		}
	}
}

func TestText(t *testing.T) {
	m := Metric{Value: 2, Unit: Seconds}
	for want, ranged := range map[string]Metric{
		"2s":          m.Between(1, 3).Between(2, 2),
		"500ms to 2s": m.Between(0.5, 2),
		"2s or less":  m.Between(-Infinite, 2),
		"+Inf":        m.Between(Infinite, math.Inf(1)),
		"2s or more":  m.Between(2, math.Inf(1)),
	} {
		if got := ranged.Text(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnIDSelectsItsOwnMetricAndNoOther(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	letters := []rune("ab,{}=\" \\\n\té<:.-1")
	word := func() string {
		runes := make([]rune, random.IntN(5))
		for i := range runes {
			runes[i] = letters[random.IntN(len(letters))]
		}
		return string(runes)
	}
	for range 3000 {
		name, key := word()+"x"+word(), word()
		m := Metric{Name: name, Labels: map[string]string{"k": word(), key: word()}}
		other := Metric{Name: name, Labels: map[string]string{"k": word(), key: m.Labels[key]}}
		e, err := ParseExpectation(m.ID() + " == 0")
		if err != nil || !e.matches(m) {
			t.Fatalf("%q does not select %q: %v", m.ID(), m.Labels, err)
		}
		if other.Labels["k"] != m.Labels["k"] && (e.matches(other) || other.ID() == m.ID()) {
			t.Fatalf("%q also selects %q", m.ID(), other.Labels)
		}
	}
}

func TestAnExpectationNamesAnyMetricOfAPage(t *testing.T) {
	for line, m := range map[string]Metric{
		`engine:running.max == 0`:       {Name: "engine:running.max"},
		`"jobs (done)".increase == 0`:   {Name: "jobs (done).increase"},
		`größe{"a b"=c, k.l=m} == 0`:    {Name: "größe", Labels: map[string]string{"a b": "c", "k_l": "m"}},
		`value{le=1,quantile=1.0} == 0`: {Name: "value", Labels: map[string]string{"le": "1.0", "quantile": "1"}},
	} {
		if got := mustExpect(t, line).Check([]Metric{m}); got.Verdict != Pass {
			t.Errorf("%s: %s", line, got.Reason)
		}
	}
}
