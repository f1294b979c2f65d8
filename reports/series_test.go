package reports

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func seriesOf(line *Timeline, until time.Time) Series {
	var r Result
	r.AddTimeline(Metric{Name: "ready", Unit: Count}, line, until)
	return r.Series[0]
}

func TestAShortTimelineKeepsEveryChange(t *testing.T) {
	start := time.Unix(1000, 0)
	var line Timeline
	for _, p := range [][2]float64{{0, 3}, {1, 3}, {2, 5}, {1.5, 4}, {4, 0}} {
		line.Set(start.Add(time.Duration(p[0]*float64(time.Second))), p[1])
	}
	want := [][2]float64{{0, 3}, {2, 5}, {2, 4}, {4, 0}, {10, 0}}
	if got := seriesOf(&line, start.Add(10*time.Second)); !slices.Equal(got.Points, want) || !got.Started.Equal(start) {
		t.Errorf("got %v from %v, want %v", got.Points, got.Started, want)
	}
	var r Result
	if r.AddTimeline(Metric{}, &Timeline{}, start); len(r.Series) > 0 {
		t.Error("an empty timeline gave a series")
	}
}

func TestALongTimelineIsBoundedAndKeepsItsDipsAndPeaks(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	start := time.Unix(1000, 0)
	for range 200 {
		var line Timeline
		var all [][2]float64
		at, value := 0, 0.0
		for i := range 1 + random.IntN(3000) {
			if i > 0 {
				at += random.IntN(3) * random.IntN(500)
			}
			value += float64(random.IntN(7) - 3)
			line.Set(start.Add(time.Duration(at)*time.Millisecond), value)
			if len(all) == 0 || all[len(all)-1][1] != value {
				all = append(all, [2]float64{float64(at) / 1000, value})
			}
		}
		points := seriesOf(&line, start).Points
		if len(points) > 3*maxSeriesSlots+2 {
			t.Fatalf("%d points", len(points))
		}
		if points[0][0] != 0 || points[len(points)-1] != all[len(all)-1] {
			t.Fatalf("the series runs from %v to %v, want from 0 to %v", points[0], points[len(points)-1], all[len(all)-1])
		}
		wasSet := map[[2]float64]bool{}
		for _, p := range all {
			wasSet[p] = true
		}
		for i, p := range points {
			if !wasSet[p] || i > 0 && p[0] < points[i-1][0] {
				t.Fatalf("the point %v was never set, or is out of order", p)
			}
		}
		// Near every value that was set, the series reaches at least as low and as high.
		width := line.width.Seconds()
		for _, p := range all {
			low, high := math.Inf(1), math.Inf(-1)
			for len(points) > 0 && p[0]-points[0][0] > width {
				points = points[1:]
			}
			for i := 0; i < len(points) && points[i][0]-p[0] <= width; i++ {
				low, high = min(low, points[i][1]), max(high, points[i][1])
			}
			if p[1] < low || p[1] > high {
				t.Fatalf("%v is lost: within %vs the series spans %v to %v", p, width, low, high)
			}
		}
	}
}
