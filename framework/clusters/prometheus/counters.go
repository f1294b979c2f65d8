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
)

const maxLineBytes = 16 << 20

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

// copy passes on a page that was asked for at a time.
func (c *counters) copy(to io.Writer, page io.Reader, asked time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	lines, out, fresh := bufio.NewScanner(page), bufio.NewWriter(to), map[uint64]bool{}
	lines.Buffer(nil, maxLineBytes)
	knownZero := !c.absent.IsZero() && c.absent.Before(asked)
	var family, kind []byte
	for lines.Scan() {
		line := lines.Bytes()
		if declared, ok := bytes.CutPrefix(line, []byte("# TYPE ")); ok {
			family, kind, _ = bytes.Cut(bytes.Clone(declared), []byte(" "))
		} else if series := counterOf(line, family, kind); series != nil {
			hash := maphash.Bytes(c.seed, series)
			if !c.seen[hash] {
				fresh[hash] = true
				if knownZero {
					fmt.Fprintf(out, "%s 0 %d\n", respelt(series), c.absent.UnixMilli())
				}
			}
		}
		_, _ = out.Write(line) // Flush has the error
		_ = out.WriteByte('\n')
	}
	if err := lines.Err(); err != nil {
		return err
	} else if err := out.Flush(); err != nil {
		return err
	}
	maps.Copy(c.seen, fresh)
	c.absent = asked
	return nil
}

// counterOf returns a line's name and labels, if it is a sample of the family that only grows and has no time of its own.
func counterOf(line, family, kind []byte) []byte {
	name, end := bytes.IndexAny(line, "{ "), bytes.LastIndexByte(line, '}')+1
	end = max(name, end)
	if name < 0 || !bytes.HasPrefix(line, family) || bytes.ContainsAny(bytes.TrimSpace(line[end:]), " \t") {
		return nil
	}
	switch string(kind) + string(line[min(len(family), name):name]) {
	case "counter", "counter_total", "histogram_bucket", "histogram_sum", "histogram_count", "summary_sum", "summary_count":
		return line[:end]
	}
	return nil
}

// respelt names the same series in other letters, as some versions drop a line whose text they have had on the same page.
func respelt(series []byte) string {
	if open, labelled := bytes.CutSuffix(series, []byte("}")); labelled {
		return string(open) + " }"
	}
	return string(series) + "{}"
}
