package load

import (
	"context"
	"math/rand/v2"
	"sort"

	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
)

// MaxReads bounds the reads of one step that are under way at once. Those that then have to wait are timed all the same.
const MaxReads = 4096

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

// Add adds gets of any of the names, or with none a list.
func (m *Mix) Add(reader *objects.Reader, names []string, weight float64) {
	if len(m.reads) > 0 {
		weight += m.reads[len(m.reads)-1].upTo
	}
	m.reads = append(m.reads, read{reader, names, weight})
}

// Action sends one read. The seed and the index alone decide which.
func (m *Mix) Action(ctx context.Context) Action {
	total := m.reads[len(m.reads)-1].upTo
	return func(index int, timer objects.Timer) {
		random := rand.New(rand.NewPCG(m.Seed, uint64(index)))
		at, name := random.Float64()*total, ""
		chosen := &m.reads[sort.Search(len(m.reads)-1, func(i int) bool { return m.reads[i].upTo > at })]
		if len(chosen.names) > 0 {
			name = chosen.names[random.IntN(len(chosen.names))]
		}
		chosen.reader.Read(ctx, name, timer)
	}
}
