package workers

import (
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/scenarios/internal/ledger"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// evidenceBuffer stands in for the run in a worker. It keeps what one share would have told the run, until the next report.
type evidenceBuffer struct {
	// Host is nil: a share calls only Logf, Warnf and Statusf.
	steps.Host
	// Register knows only the share's own creates.
	objects.Register

	mu         sync.Mutex
	unreported evidence
	// slow has the requests that are slow and still under way, by their numbers.
	slow map[uint64]slowRequest
}

type slowRequest struct {
	sent.Request
	announced time.Time
}

func newEvidenceBuffer() *evidenceBuffer {
	return &evidenceBuffer{Register: ledger.InMemory(ledger.Run{}).Register("", false), slow: map[uint64]slowRequest{}}
}

// flush returns the evidence since the last flush.
func (b *evidenceBuffer) flush() evidence {
	b.mu.Lock()
	defer b.mu.Unlock()
	flushed := b.unreported
	b.unreported = evidence{}
	for _, r := range b.slow {
		more := time.Since(r.announced)
		r.Latency += more
		r.Service += more
		flushed.Batch.Pending = append(flushed.Batch.Pending, r.Request)
	}
	return flushed
}

// Request implements the load's Listener.
func (b *evidenceBuffer) Request(r sent.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.Pending {
		b.slow[r.Slow] = slowRequest{r, time.Now()}
		return
	}
	delete(b.slow, r.Slow)
	b.unreported.Batch.Ended.Add(r)
}

// add appends an item to one of the lists of the buffer's evidence.
func add[T any](b *evidenceBuffer, list *[]T, item T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, item)
}

// Pace implements the load's Listener.
func (b *evidenceBuffer) Pace(p sent.Pace) { add(b, &b.unreported.Paces, p) }

// BeginCreate implements [objects.Register].
func (b *evidenceBuffer) BeginCreate(kind *objects.Resource, namespace, name string) error {
	add(b, &b.unreported.Creates, create{ObjectRef: steps.ObjectRef{Kind: kind, Namespace: namespace, Name: name}})
	return b.Register.BeginCreate(kind, namespace, name)
}

// EndCreate implements [objects.Register].
func (b *evidenceBuffer) EndCreate(namespace, name string, uid types.UID) {
	add(b, &b.unreported.Creates, create{ObjectRef: steps.ObjectRef{Namespace: namespace, Name: name}, UID: uid})
	b.Register.EndCreate(namespace, name, uid)
}

func (b *evidenceBuffer) wrote(kind *objects.Resource, m *objects.Meta) {
	ref := steps.ObjectRef{Kind: kind, Namespace: m.Namespace, Name: m.Name}
	add(b, &b.unreported.Writes, write{ObjectRef: ref, ResourceVersion: m.ResourceVersion, Labels: m.Labels})
}

// Logf implements [steps.Host].
func (b *evidenceBuffer) Logf(format string, args ...any) {
	add(b, &b.unreported.Logs, fmt.Sprintf(format, args...))
}

// Warnf implements [steps.Host].
func (b *evidenceBuffer) Warnf(format string, args ...any) {
	add(b, &b.unreported.Warnings, fmt.Sprintf(format, args...))
}

// Statusf implements [steps.Host]. The run shows its own status.
func (*evidenceBuffer) Statusf(string, ...any) {}
