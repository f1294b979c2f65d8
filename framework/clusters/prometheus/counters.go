package prometheus

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/common/model"

	"github.com/plimsoll/plimsoll/internal/exposition"
)

// counters gives each of a target's counters a zero before its first sample. Programs show a counter only once it has
// counted, and Prometheus takes the first sample as the base: a burst of errors between two scrapes would be no increase.
type counters struct {
	mu   sync.Mutex
	seed maphash.Seed
	seen map[uint64]bool
	// absent is the latest time at which the counters that are not in seen were zero, if there is one.
	absent time.Time
}

func newCounters() *counters {
	return &counters{seed: maphash.MakeSeed(), seen: map[uint64]bool{}}
}

// copy passes on a page that was asked for at a time. A page in protobuf goes through as it is.
func (c *counters) copy(to io.Writer, page io.Reader, format exposition.Format, asked time.Time) error {
	if format == exposition.Protobuf {
		_, err := io.Copy(to, page)
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	out, fresh := bufio.NewWriter(to), map[uint64]bool{}
	knownZero := !c.absent.IsZero() && c.absent.Before(asked)
	err := exposition.ReadLines(page, format, func(line *exposition.Line) error {
		hash := maphash.Bytes(c.seed, line.Series)
		if !c.seen[hash] && isCounter(line) {
			fresh[hash] = true
			if knownZero {
				fmt.Fprintf(out, "%s 0 %s\n", respelt(line.Series), timestamp(c.absent, format))
			}
		}
		_, err := out.Write(line.Text)
		return err
	})
	if err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	maps.Copy(c.seen, fresh)
	c.absent = asked
	return nil
}

// isCounter reports whether a line is a sample that only grows, and has no time of its own.
func isCounter(line *exposition.Line) bool {
	if line.Series == nil || line.Millis != nil {
		return false
	}
	family, kind := line.Family()
	isPart := len(family) < len(line.Name)
	return kind == model.MetricTypeCounter || isPart && (kind == model.MetricTypeHistogram || kind == model.MetricTypeSummary)
}

// respelt names the same series in other letters, as some versions drop a line whose text they have had on the same page.
// To Prometheus, a label with no value is no label.
func respelt(series []byte) string {
	const noLabel = `plimsoll_zero=""`
	open, labelled := bytes.CutSuffix(series, []byte("}"))
	if !labelled {
		return string(series) + "{" + noLabel + "}"
	}
	open = bytes.TrimRight(open, ", \t")
	if bytes.HasSuffix(open, []byte("{")) {
		return string(open) + noLabel + "}"
	}
	return string(open) + "," + noLabel + "}"
}

func timestamp(at time.Time, format exposition.Format) string {
	if format == exposition.OpenMetrics {
		return fmt.Sprintf("%.3f", float64(at.UnixMilli())/1000)
	}
	return fmt.Sprint(at.UnixMilli())
}
