package compare

import (
	"math"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
)

// scale puts losses on a logarithmic scale, since noise mostly grows with a figure. Near zero the scale is linear.
type scale struct{ linearUpTo float64 }

// scaleFor depends on the base runs alone, so that a new run cannot change how the others count.
func (m *metric) scaleFor(base sample) scale {
	size := math.Abs(base.median())
	switch {
	case m.floor > 0:
		return scale{m.floor}
	case m.Unit == reports.Count || size == 0:
		return scale{1}
	default:
		return scale{size / 100}
	}
}

func (s scale) of(loss float64) float64 {
	return math.Copysign(math.Log(math.Abs(loss)+s.linearUpTo)-math.Log(s.linearUpTo), loss)
}

func (s scale) loss(scaled float64) float64 {
	return math.Copysign(math.Expm1(math.Abs(scaled))*s.linearUpTo, scaled)
}

// center is the mean on this scale, as a loss.
func (s scale) center(losses sample) float64 {
	if losses.isConstant() {
		return losses[0]
	}
	return min(max(s.loss(losses.mapped(s.of).mean()), slices.Min(losses)), slices.Max(losses))
}

// leastNoise is how much runs are taken to vary even if a few agree: by 1%, and a count by half of one.
func (m *metric) leastNoise(s scale, center float64) float64 {
	const share = 0.01
	if m.Unit != reports.Count || m.Exact {
		return share
	}
	return max(share, 0.5/(math.Abs(center)+s.linearUpTo))
}
