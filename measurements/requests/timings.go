package requests

import (
	"math"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/reports"
)

// writeSpread gives the percentiles, each with its bounds. An unfinished request will take at least as long as it has so far.
// An unsent request might have taken any time.
func writeSpread(sheet *fold.Sheet, info framework.MetricInfo, s, unfinished *sent.Spread, unsent int) {
	var all sent.Spread
	all.Merge(s)
	all.Merge(unfinished)
	n, finished := all.Seen.Len(), s.Seen.Len()
	names := info.Names()
	for i, permille := range []int{500, 900, 990, 1000} {
		rank, high := sent.Rank(permille, n), math.Inf(1)
		metric := info.Of(all.Seen.At(rank).Seconds(), finished)
		if worst := sent.Rank(permille, n+unsent); worst <= finished {
			high = max(s.Seen.At(worst).Seconds(), metric.Value)
		}
		metric.Name = names[i]
		sheet.Given(metric.Between(all.Sure.At(rank).Seconds(), high))
	}
	shape := reports.Distribution{Name: info.Name, Unit: info.Unit, Samples: finished}
	for _, permille := range []int{0, 100, 250, 500, 750, 900, 950, 980, 990, 999, 1000} {
		value := all.Seen.At(sent.Rank(permille, n))
		shape.Quantiles = append(shape.Quantiles, reports.Quantile{Fraction: float64(permille) / 1000, Value: value.Seconds()})
	}
	sheet.Shapes(shape)
}
