package checks

import (
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/reports"
)

// total is a sum over objects, with its history. The zero value is ready.
type total struct {
	// exact is kept as a fraction, so that ten times 0.1 is 1, and the total is 0 again when the objects have gone.
	exact   big.Rat
	changed bool

	// value has been the total from since on. began is zero before the first sample.
	value, least, most float64
	began, since       time.Time
	// area is the total times seconds, up to since. Changes that were seen late may truly make it up to under less, or over more.
	area, under, over float64
	timeline          reports.Timeline
}

// replace takes one term out of the total, and puts another in.
func (t *total) replace(before, after float64) {
	if before != after {
		t.exact.Sub(&t.exact, asDecimal(before))
		t.exact.Add(&t.exact, asDecimal(after))
		t.changed = true
	}
}

// asDecimal returns the shortest decimal that reads as the number, which is the one that somebody wrote.
func asDecimal(number float64) *big.Rat {
	decimal, _ := new(big.Rat).SetString(strconv.FormatFloat(number, 'g', -1, 64)) // the number is finite
	return decimal
}

// sample takes the total. Call it only on a state that the cluster was in.
func (t *total) sample(when fold.Moment) {
	isFirst := t.began.IsZero()
	if !t.changed && !isFirst {
		return
	}
	value, _ := t.exact.Float64()
	value = reports.Finite(value)
	if isFirst {
		t.began, t.since = when.At, when.At
		t.value, t.least, t.most = value, value, value
	}
	t.area += t.value * when.At.Sub(t.since).Seconds()
	unseen := (value - t.value) * min(when.Late, when.At.Sub(t.began)).Seconds()
	t.under += max(-unseen, 0)
	t.over += max(unseen, 0)
	t.value, t.since, t.changed = value, when.At, false
	t.least, t.most = min(t.least, value), max(t.most, value)
	t.timeline.Set(when.At, value)
}

// write gives the four figures. lacksTerms says that some object's term is not known, so that they may have any value.
func (t *total) write(sheet *fold.Sheet, objects int, lacksTerms bool) {
	if t.began.IsZero() {
		return
	}
	figure := func(m reports.Metric) reports.Metric {
		if lacksTerms {
			return m.Between(-reports.Infinite, math.Inf(1))
		}
		return m
	}
	sheet = sheet.Signed()
	sheet.Current(figure(sumMetric.Of(t.value, objects)))
	sheet.Min(figure(leastSumMetric.Of(t.least, objects)))
	sheet.Max(figure(mostSumMetric.Of(t.most, objects)))
	sheet.Mean(figure(t.mean(sheet.Now(), objects)))
	sheet.Series(sumMetric, &t.timeline)
}

func (t *total) mean(now time.Time, objects int) reports.Metric {
	seconds := now.Sub(t.began).Seconds()
	if seconds <= 0 {
		return meanSumMetric.Of(t.value, objects)
	}
	meanOf := func(area float64) float64 { return min(max(area/seconds, t.least), t.most) }
	area := t.area + t.value*now.Sub(t.since).Seconds()
	return meanSumMetric.Of(meanOf(area), objects).Between(meanOf(area-t.under), meanOf(area+t.over))
}
