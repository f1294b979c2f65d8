package reports

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/reports/internal/metricid"
)

var (
	expectationPattern = regexp.MustCompile(`^(` + metricid.BareName + `|` + metricid.QuotedName + `)\s*(?:\{(.*)\})?\s*([<>=!]+)\s*(\S.*)$`)
	quantityPattern    = regexp.MustCompile(`^([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(.*)$`)
)

// ParseExpectation reads a line such as "startup.p99 < 5s", "availability{cluster=east} >= 99.9%"
// or "memory.max <= 200Mi". A name, a key or a value with unusual characters goes in double quotes.
func ParseExpectation(line string) (Expectation, error) {
	e := Expectation{text: strings.TrimSpace(line)}
	parts := expectationPattern.FindStringSubmatch(e.text)
	if parts == nil {
		return Expectation{}, fmt.Errorf("expectation %q is not METRIC OP VALUE or METRIC{key=value} OP VALUE", line)
	}
	e.op = parts[3]
	switch e.op {
	case "<", "<=", ">", ">=", "==", "!=":
	default:
		return Expectation{}, fmt.Errorf("expectation %q: %q is not one of <, <=, >, >=, == and !=", line, e.op)
	}
	var err error
	e.metric, err = metricid.Unquote(parts[1])
	if err == nil {
		e.filter, err = metricid.ParseLabels(parts[2])
	}
	if err == nil {
		e.value, e.unit, err = ParseQuantity(parts[4])
	}
	if err != nil {
		return Expectation{}, fmt.Errorf("expectation %q: %w", line, err)
	}
	return e, nil
}

// ParseQuantity reads a number with an optional unit: 3, 250ms, 1m30s, 99.9%, 200Mi or 50/s.
// The unit of a bare number is empty.
func ParseQuantity(text string) (float64, Unit, error) {
	parts := quantityPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return 0, "", fmt.Errorf("%q is not a number", text)
	}
	scale, unit := suffixScale(parts[2])
	if scale == nil {
		d, err := time.ParseDuration(parts[1] + parts[2])
		if err != nil {
			return 0, "", fmt.Errorf("%q has an unknown unit: use ms, s, m, h, %%, Ki, Mi, Gi or /s", text)
		}
		return d.Seconds(), Seconds, nil
	}
	// Exact arithmetic, so that 99.9% is the same float as 0.999.
	number, ok := new(big.Rat).SetString(parts[1])
	if !ok {
		return 0, "", fmt.Errorf("%q is not a number", text)
	}
	value, _ := number.Mul(number, scale).Float64()
	if math.IsInf(value, 0) {
		return 0, "", errors.New("the number is too large")
	}
	return value, unit, nil
}

func suffixScale(suffix string) (*big.Rat, Unit) {
	switch suffix {
	case "":
		return big.NewRat(1, 1), ""
	case "%":
		return big.NewRat(1, 100), Ratio
	case "/s":
		return big.NewRat(1, 1), PerSecond
	case "B":
		return big.NewRat(1, 1), Bytes
	}
	binary, decimal := int64(1), int64(1)
	for _, prefix := range []string{"K", "M", "G", "T"} {
		binary, decimal = binary*1024, decimal*1000
		switch suffix {
		case prefix + "i", prefix + "iB":
			return big.NewRat(binary, 1), Bytes
		case prefix, prefix + "B":
			return big.NewRat(decimal, 1), Bytes
		}
	}
	return nil, ""
}
