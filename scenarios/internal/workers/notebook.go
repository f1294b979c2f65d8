package workers

import (
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/sent"
	"github.com/plimsoll/plimsoll/scenarios/internal/objects"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

// notebook stands in for the run in a worker, and keeps one share's evidence until it is reported.
type notebook struct {
	// Runner is nil: a share only talks.
	steps.Runner
	// Register knows only the share's own creates.
	objects.Register

	mu      sync.Mutex
	page    evidence
	pending map[uint64]slow
}

type slow struct {
	sent.Request
	at time.Time
}

func (n *notebook) note(change func(page *evidence)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.page)
}

// tear returns the evidence so far, and starts a new page.
func (n *notebook) tear() (torn evidence) {
	n.note(func(page *evidence) {
		torn, *page = *page, evidence{}
		for _, r := range n.pending {
			more := time.Since(r.at)
			r.Latency, r.Service = r.Latency+more, r.Service+more
			torn.Batch.Pending = append(torn.Batch.Pending, r.Request)
		}
	})
	return torn
}

func (n *notebook) Request(r sent.Request) {
	n.note(func(page *evidence) {
		if r.Pending {
			n.pending[r.Slow] = slow{r, time.Now()}
			return
		}
		delete(n.pending, r.Slow)
		page.Batch.Ended.Add(r)
	})
}

func (n *notebook) Pace(p sent.Pace) {
	n.note(func(page *evidence) { page.Paces = append(page.Paces, p) })
}

func (n *notebook) Claim(kind *objects.Resource, namespace, name string) error {
	n.note(func(page *evidence) {
		page.Creates = append(page.Creates, create{Place: steps.Place{Kind: kind, Namespace: namespace, Name: name}})
	})
	return n.Register.Claim(kind, namespace, name)
}

func (n *notebook) Settle(namespace, name string, uid types.UID) {
	n.note(func(page *evidence) {
		page.Creates = append(page.Creates, create{steps.Place{Namespace: namespace, Name: name}, uid})
	})
	n.Register.Settle(namespace, name, uid)
}

func (n *notebook) wrote(kind *objects.Resource, m *objects.Meta) {
	n.note(func(page *evidence) {
		page.Writes = append(page.Writes, write{steps.Place{Kind: kind, Namespace: m.Namespace, Name: m.Name}, m.ResourceVersion, m.Labels})
	})
}

func (n *notebook) Logf(format string, args ...any) {
	n.note(func(page *evidence) { page.Logs = append(page.Logs, fmt.Sprintf(format, args...)) })
}

func (n *notebook) Warnf(format string, args ...any) {
	n.note(func(page *evidence) { page.Warnings = append(page.Warnings, fmt.Sprintf(format, args...)) })
}

func (*notebook) Statusf(string, ...any) {}
