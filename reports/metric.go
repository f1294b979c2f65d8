package reports

import (
	"fmt"
	"math"
	"strconv"

	"github.com/plimsoll/plimsoll/reports/internal/metricid"
)

// Unit is what a metric's value counts.
type Unit string

// The units that expectations and renderers know. Others are shown as they are.
const (
	Count     Unit = "count"
	Seconds   Unit = "seconds"
	Bytes     Unit = "bytes"
	Ratio     Unit = "ratio" // 0 to 1, shown as a percentage
	PerSecond Unit = "per_second"
	Cores     Unit = "cores"
)

// Direction says which way a metric improves.
type Direction string

// The directions. A Neutral metric informs, and never gates a comparison.
const (
	Lower   Direction = "lower"
	Higher  Direction = "higher"
	Neutral Direction = "neutral"
)

// Infinite stands for infinity, which JSON lacks, and for any value beyond it. It is small enough to be added up and squared.
const Infinite = 1e100

// Finite returns a value within ±[Infinite].
func Finite(value float64) float64 { return min(max(value, -Infinite), Infinite) }

// Metric is one measured figure.
type Metric struct {
	Name   string            `json:"name"`
	Value  float64           `json:"value"`
	Unit   Unit              `json:"unit"`
	Better Direction         `json:"better"`
	Labels map[string]string `json:"labels"`
	// Samples is how many observations the value rests on.
	Samples int `json:"samples"`
	// Exact marks a correctness count, which a comparison allows no tolerance.
	Exact bool `json:"exact,omitempty"`
	// Range is set when the true value is only known to lie between two ends.
	Range *Range `json:"range,omitempty"`
	// Split marks a complete count named X.total, which the metrics named X divide up. An expectation on X is then about
	// the sum of the parts that it matches. The keys are their labels, each with its values if those are a closed set.
	Split map[string][]string `json:"split,omitempty"`

	// The fields below say how to judge the metric. They are not stored, and a replay works them out again.

	// Adds marks a count whose labels divide it up. An expectation is then about the sum of the metrics that it matches.
	// Without it, an expectation must hold for each of them.
	Adds bool `json:"-"`
	// Caveat is set if the value rests on too little to meet some limits.
	Caveat *Caveat `json:"-"`
	// Resolution, if set, is the least value above zero that the measurement is sure to notice, such as a probe's period.
	// A limit between zero and that value cannot pass.
	Resolution float64 `json:"-"`
}

// Range bounds an uncertain value.
type Range struct {
	// Low is -1e100 when there is no lower bound.
	Low float64 `json:"low"`
	// High is nil when there is no upper bound.
	High *float64 `json:"high"`
}

// Between returns the metric with its true value anywhere from low to high, which may be +Inf.
func (m Metric) Between(low, high float64) Metric {
	switch {
	case low == m.Value && high == m.Value:
		m.Range = nil
	case math.IsInf(high, 1):
		m.Range = &Range{Low: low}
	default:
		m.Range = &Range{Low: low, High: &high}
	}
	return m
}

// Bounds returns the least and the greatest value that the metric may truly have.
func (m Metric) Bounds() (low, high float64) {
	switch {
	case m.Range == nil:
		return m.Value, m.Value
	case m.Range.High == nil:
		return m.Range.Low, math.Inf(1)
	default:
		return m.Range.Low, *m.Range.High
	}
}

// ID is the metric's name with its labels, as an expectation would spell it.
func (m Metric) ID() string { return metricid.Spell(m.Name, m.Labels) }

// Text is the value, or its range, for people to read.
func (m Metric) Text() string {
	low, high := m.Bounds()
	from, to := m.Unit.Format(low), m.Unit.Format(high)
	switch {
	case from == to:
		return from
	case low <= -Infinite && high >= Infinite:
		return "any value"
	case low <= -Infinite:
		return to + " or less"
	case math.IsInf(high, 1):
		return from + " or more"
	default:
		return from + " to " + to
	}
}

// Format spells a value of this unit for people to read.
func (u Unit) Format(value float64) string {
	size := math.Abs(value)
	if size >= Infinite {
		return fmt.Sprint(math.Copysign(math.Inf(1), value))
	}
	switch u {
	case Seconds:
		if size > 0 && size < 0.9995 {
			return rounded(value*1000) + "ms"
		}
		return rounded(value) + "s"
	case Bytes:
		for i, suffix := range []string{"GiB", "MiB", "KiB"} {
			if step := math.Pow(1024, float64(3-i)); size >= step {
				return rounded(value/step) + suffix
			}
		}
		return rounded(value) + "B"
	case Ratio:
		percent := math.Round(value*1e5) / 1e3
		if value > 0 && value < 1 { // nearly always is not always
			percent = min(max(percent, 0.001), 99.999)
		}
		return strconv.FormatFloat(percent, 'f', -1, 64) + "%"
	case PerSecond:
		return rounded(value) + "/s"
	case Count, "":
		return rounded(value)
	default:
		return rounded(value) + " " + string(u)
	}
}

// rounded keeps three significant digits, and every digit before the point.
func rounded(value float64) string {
	if math.Abs(value) >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	short, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	if math.Abs(short) < 1e-9 {
		return strconv.FormatFloat(short, 'g', -1, 64)
	}
	return strconv.FormatFloat(short, 'f', -1, 64)
}
