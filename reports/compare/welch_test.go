package compare

import (
	"math"
	"testing"
)

// The expected figures come from integrating Student's density numerically, with no statistics library.
func TestWelchAgreesWithDirectIntegration(t *testing.T) {
	same := func(v float64) float64 { return v }
	base, next := []float64{1.02, 0.97, 1.05, 0.99, 1.01}, []float64{1.31, 1.12, 1.25, 1.4}
	for _, c := range []struct {
		tests        int
		p, low, high float64
	}{
		{1, 0.01820140, 0.12555901, 0.39844099},
		{30, 0.54604191, -0.19401563, 0.71801563},
	} {
		e := welchOn(base, next, c.tests, same, same)
		low, high := e.interval()
		if math.Abs(e.p-c.p)+math.Abs(low-c.low)+math.Abs(high-c.high) > 1e-6 {
			t.Errorf("got p %v and %v to %v, want %+v", e.p, low, high, c)
		}
	}
}
