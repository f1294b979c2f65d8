package processes

import (
	"context"
	"io"
	"net"
)

// serve passes each connection from the API server on to a ready replica, in turn, as a Service would.
func (w *webhooks) serve() {
	for turn := 0; ; turn++ {
		conn, err := w.front.Accept()
		if err != nil {
			return
		}
		w.process.working.Go(func() { w.relay(conn, turn) })
	}
}

func (w *webhooks) relay(conn net.Conn, turn int) {
	defer conn.Close()
	p := w.process
	var ready []*run
	p.set.mu.Lock()
	for _, r := range p.replicas {
		if r.current != nil && r.current.State == Ready {
			ready = append(ready, r.current)
		}
	}
	p.set.mu.Unlock()
	if len(ready) == 0 {
		return // the webhook's failurePolicy decides
	}
	run := ready[turn%len(ready)]
	behind, err := p.replicas[run.Replica].dial(p.alive, p.spec.Webhook.Port)
	if err != nil {
		return
	}
	defer behind.Close()

	open, hangUp := context.WithCancel(p.alive)
	defer hangUp()
	for _, pair := range [][2]net.Conn{{conn, behind}, {behind, conn}} {
		p.working.Go(func() {
			defer hangUp()
			_, _ = io.Copy(pair[0], pair[1]) // either side may hang up
		})
	}
	// The API server keeps its connections, and one to a paused replica would hold up every call.
	_ = p.set.await(open, func() (bool, error) { return run.State == Paused, nil })
}
