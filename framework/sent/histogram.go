package sent

import (
	"encoding/json"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	longest = 24 * time.Hour
	// digits keeps a value within 1 part in 128.
	digits = 2
)

// Histogram counts durations in 40 KB, however many there are. The zero value is ready.
type Histogram struct {
	counts *hdrhistogram.Histogram
	max    time.Duration
}

func (h *Histogram) buckets() *hdrhistogram.Histogram {
	if h.counts == nil {
		h.counts = hdrhistogram.New(1, int64(longest), digits)
	}
	return h.counts
}

// Add counts a duration.
func (h *Histogram) Add(d time.Duration) {
	d = min(max(d, 0), longest)
	_ = h.buckets().RecordValue(int64(d)) // it is in range
	h.max = max(h.max, d)
}

// Merge adds all that another has counted, and loses nothing by it.
func (h *Histogram) Merge(other *Histogram) {
	if other.counts != nil {
		h.buckets().Merge(other.counts)
		h.max = max(h.max, other.max)
	}
}

// Len is the number of durations.
func (h *Histogram) Len() int {
	if h.counts == nil {
		return 0
	}
	return int(h.counts.TotalCount())
}

// Rank is the nearest rank of a percentile, given in thousandths, among n values.
func Rank(permille, n int) int { return max((n*permille+999)/1000, 1) }

// At returns the duration of a rank, from 1 to Len. It is never understated, and overstated by less than 1%.
func (h *Histogram) At(rank int) time.Duration {
	if h.max == 0 {
		return 0
	}
	return min(time.Duration(h.counts.ValueAtPercentile(100*float64(rank)/float64(h.Len()))), h.max)
}

// stored is a histogram as JSON. Each bucket that is not empty is a duration and its count.
type stored struct {
	Buckets [][2]int64    `json:"buckets,omitempty"`
	Max     time.Duration `json:"max,omitempty"`
}

// MarshalJSON loses nothing.
func (h Histogram) MarshalJSON() ([]byte, error) {
	s := stored{Max: h.max}
	if h.counts != nil {
		for _, bar := range h.counts.Distribution() {
			if bar.Count > 0 {
				s.Buckets = append(s.Buckets, [2]int64{bar.From, bar.Count})
			}
		}
	}
	return json.Marshal(s)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (h *Histogram) UnmarshalJSON(data []byte) error {
	var s stored
	if err := json.Unmarshal(data, &s); err != nil {
		return err
	}
	*h = Histogram{max: s.Max}
	for _, bucket := range s.Buckets {
		if err := h.buckets().RecordValues(bucket[0], bucket[1]); err != nil {
			return err
		}
	}
	return nil
}
