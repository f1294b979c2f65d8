package faultproxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

var errPlanted = errors.New("planted fault")

// watch is the body of a watch on its way through the proxy.
type watch struct {
	proxy     *Proxy
	selection string
	upstream  io.Closer
	ctx       context.Context
	cut       context.CancelFunc
	stalled   atomic.Bool
	chunks    chan chunk
	current   chunk
}

type chunk struct {
	data []byte
	err  error
	due  time.Time
}

// intercept must be called with the proxy's lock held.
func (p *Proxy) intercept(response *http.Response) io.ReadCloser {
	w := &watch{proxy: p, selection: selection(response.Request), upstream: response.Body, chunks: make(chan chunk, 4096)}
	w.ctx, w.cut = context.WithCancel(response.Request.Context())
	w.stalled.Store(p.faults.stallNew)
	p.watches[w] = struct{}{}
	go w.readAhead(response.Body)
	return w
}

// readAhead stamps bytes as they come, so that delays do not add up.
func (w *watch) readAhead(body io.Reader) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := body.Read(buffer)
		next := chunk{data: append([]byte(nil), buffer[:n]...), err: err}
		w.proxy.locked(func() { next.due = time.Now().Add(w.proxy.faults.watchDelay) })
		select {
		case w.chunks <- next:
		case <-w.ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

func (w *watch) Read(p []byte) (int, error) {
	for len(w.current.data) == 0 {
		if w.current.err != nil {
			return 0, w.current.err
		}
		select {
		case w.current = <-w.chunks:
		case <-w.ctx.Done():
		}
		select {
		case <-time.After(time.Until(w.current.due)):
		case <-w.ctx.Done():
		}
		if w.stalled.Load() {
			<-w.ctx.Done()
		}
		if w.ctx.Err() != nil {
			return 0, errPlanted
		}
	}
	n := copy(p, w.current.data)
	w.current.data = w.current.data[n:]
	return n, nil
}

func (w *watch) Close() error {
	w.cut()
	w.proxy.locked(func() { delete(w.proxy.watches, w) })
	return w.upstream.Close()
}
