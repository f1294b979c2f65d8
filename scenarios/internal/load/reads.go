package load

import (
	"context"
	"math/rand/v2"
	"sort"
	"sync/atomic"
	"time"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// MaxReads bounds the reads of one step that are under way at once. Those that then have to wait are timed all the same.
const MaxReads = 4096

// readTimeout outlasts the minute after which the server gives up by itself.
const readTimeout = 65 * time.Second

// deadline is shared by the reads that start within a second, as one for each would be a tenth of their CPU.
type deadline struct {
	ctx    context.Context
	cancel context.CancelFunc
	made   time.Time
}

// Mix is reads to choose among.
type Mix struct {
	Seed  uint64
	reads []read
}

type read struct {
	reader *objects.Reader
	names  []string
	// upTo is the sum of the weights up to and with this read's.
	upTo float64
}

// Add adds a get of any one of the names. With no names, it adds a list.
func (m *Mix) Add(reader *objects.Reader, names []string, weight float64) {
	if len(m.reads) > 0 {
		weight += m.reads[len(m.reads)-1].upTo
	}
	m.reads = append(m.reads, read{reader, names, weight})
}

// Action returns an action that sends one read, which the seed and the index alone decide. End ctx when the load has ended.
func (m *Mix) Action(ctx context.Context) Action {
	total := m.reads[len(m.reads)-1].upTo
	var latest atomic.Pointer[deadline]
	return func(index int, timer objects.Timer) {
		limit := latest.Load()
		if limit == nil || time.Since(limit.made) > time.Second {
			limit = &deadline{made: time.Now()}
			limit.ctx, limit.cancel = context.WithTimeout(ctx, readTimeout)
			latest.Store(limit)
		}
		random := rand.New(rand.NewPCG(m.Seed, uint64(index)))
		at := random.Float64() * total
		chosen := &m.reads[sort.Search(len(m.reads)-1, func(i int) bool { return m.reads[i].upTo > at })]
		name := ""
		if len(chosen.names) > 0 {
			name = chosen.names[random.IntN(len(chosen.names))]
		}
		chosen.reader.Read(limit.ctx, name, timer)
	}
}
