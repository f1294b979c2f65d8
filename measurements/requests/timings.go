package requests

import (
	"math"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/sent"
	"github.com/plimsoll/plimsoll/reports"
)

// timings are those of one verb and resource.
type timings struct{ latency, service spread }

// add counts a request, with more time than it tells of.
func (t *timings) add(r sent.Request, more time.Duration) {
	t.latency.add(r.Latency+more, r.Starved)
	t.service.add(r.Service+more, r.Starved)
}

// spread holds durations as they were seen, and the least of each that is surely the server's.
type spread struct{ seen, sure sent.Histogram }

func (s *spread) add(d time.Duration, starved bool) {
	if s.seen.Add(d); starved {
		d = 0
	}
	s.sure.Add(d)
}

// write gives the percentiles. The unfinished will take at least as long as they have, and the unsent might have taken any time.
func (s *spread) write(sheet *fold.Sheet, info framework.MetricInfo, unfinished *spread, unsent int) {
	var all spread
	for _, part := range []*spread{s, unfinished} {
		all.seen.Merge(&part.seen)
		all.sure.Merge(&part.sure)
	}
	n, finished := all.seen.Len(), s.seen.Len()
	names := info.Names()
	for i, permille := range []int{500, 900, 990, 1000} {
		rank, high := sent.Rank(permille, n), math.Inf(1)
		metric := info.Of(all.seen.At(rank).Seconds(), finished)
		if worst := sent.Rank(permille, n+unsent); worst <= finished {
			high = max(s.seen.At(worst).Seconds(), metric.Value)
		}
		metric.Name = names[i]
		sheet.Given(metric.Between(all.sure.At(rank).Seconds(), high))
	}
	shape := reports.Distribution{Name: info.Name, Unit: info.Unit, Samples: finished}
	for _, permille := range []int{0, 100, 250, 500, 750, 900, 950, 980, 990, 999, 1000} {
		shape.Quantiles = append(shape.Quantiles, reports.Quantile{Fraction: float64(permille) / 1000, Value: all.seen.At(sent.Rank(permille, n)).Seconds()})
	}
	sheet.Shapes(shape)
}
