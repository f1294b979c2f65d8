package apiproxy

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"
)

// Traffic is a way to disturb requests.
type Traffic struct {
	// Replica is whose traffic it is.
	Replica int
	// Delay holds each request back.
	Delay time.Duration
	// FailRate is the share of requests that get Code, by default 503, and never reach the server.
	FailRate float64
	Code     int
	// CutWatches breaks the watches that are open.
	CutWatches bool
	// WatchDelay makes each event arrive late.
	WatchDelay time.Duration
	// Hit, if set, is called when the fault disturbs a request, a watch or an event. It must not block.
	Hit func()
}

func (t Traffic) noteHit() {
	if t.Hit != nil {
		t.Hit()
	}
}

type fault struct {
	Traffic
	random *rand.Rand
}

// Disturb begins a fault. Delays add up with those of other faults, and what they hold back goes on at the undo.
func (p *Proxy) Disturb(traffic Traffic) (undo func()) {
	d := &fault{traffic, rand.New(rand.NewPCG(1, 1))} // the same requests fail in every run
	edit := func(change func()) {
		p.mu.Lock()
		defer p.mu.Unlock()
		change()
		close(p.faultsChanged)
		p.faultsChanged = make(chan struct{})
	}
	edit(func() {
		p.faults = append(p.faults, d)
		for w := range p.watches {
			if traffic.CutWatches && traffic.Replica == w.caller.replica {
				w.cut()
				traffic.noteHit()
			}
		}
	})
	return func() {
		edit(func() { p.faults = slices.DeleteFunc(p.faults, func(other *fault) bool { return other == d }) })
	}
}

// delay sums one kind of delay over the faults that a caller is under.
func (p *Proxy) delay(c *caller, of func(*fault) time.Duration) (sum time.Duration, changed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range p.faults {
		if d.Replica == c.replica {
			sum += of(d)
		}
	}
	return sum, p.faultsChanged
}

// noteDelayed tells the faults that have one kind of delay that something of a caller's is being held back.
func (p *Proxy) noteDelayed(c *caller, of func(*fault) time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range p.faults {
		if d.Replica == c.replica && of(d) > 0 {
			d.noteHit()
		}
	}
}

func requestDelay(d *fault) time.Duration { return d.Delay }
func eventDelay(d *fault) time.Duration   { return d.WatchDelay }

// holdBack returns once what arrived at some time is as late as the faults in force want it, or ctx ends.
func (p *Proxy) holdBack(ctx context.Context, c *caller, arrived time.Time, of func(*fault) time.Duration) {
	for ctx.Err() == nil {
		delay, changed := p.delay(c, of)
		left := delay - time.Since(arrived)
		if left <= 0 {
			return
		}
		p.noteDelayed(c, of)
		select {
		case <-time.After(left):
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// applyFaults delays a request, and returns the code to fail it with, or 0.
func (p *Proxy) applyFaults(ctx context.Context, c *caller) int {
	p.holdBack(ctx, c, time.Now(), requestDelay)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range p.faults {
		if d.Replica == c.replica && d.random.Float64() < d.FailRate {
			d.noteHit()
			return cmp.Or(d.Code, http.StatusServiceUnavailable)
		}
	}
	return 0
}

// watch is the body of a watch. Bytes pass straight through until a fault first delays them.
type watch struct {
	proxy    *Proxy
	caller   *caller
	upstream io.ReadCloser
	ctx      context.Context
	cut      context.CancelFunc

	// late is filled ahead of the reader, so that the delays of successive events do not add up.
	late    chan chunk
	current chunk
}

type chunk struct {
	data    []byte
	err     error
	arrived time.Time
}

// maxLateChunks bounds what one delayed watch holds. Past it the server has to wait, as it does for any slow reader.
const maxLateChunks = 8192

func (p *Proxy) newWatch(response *http.Response) *watch {
	w := &watch{proxy: p, caller: requestOf(response.Request).caller, upstream: response.Body}
	w.ctx, w.cut = context.WithCancel(response.Request.Context())
	context.AfterFunc(w.ctx, func() { _ = w.upstream.Close() })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watches[w] = struct{}{}
	return w
}

func (w *watch) Read(p []byte) (int, error) {
	if w.late == nil {
		n, err := w.upstream.Read(p)
		if delay, _ := w.proxy.delay(w.caller, eventDelay); delay == 0 {
			return n, err
		}
		w.late = make(chan chunk, maxLateChunks)
		w.late <- chunk{bytes.Clone(p[:n]), err, time.Now()}
		go w.readAhead(err)
	}
	for len(w.current.data) == 0 && w.current.err == nil {
		select {
		case w.current = <-w.late:
			w.proxy.holdBack(w.ctx, w.caller, w.current.arrived, eventDelay)
		case <-w.ctx.Done():
		}
		if err := w.ctx.Err(); err != nil {
			return 0, err
		}
	}
	if len(w.current.data) == 0 {
		return 0, w.current.err
	}
	n := copy(p, w.current.data)
	w.current.data = w.current.data[n:]
	return n, nil
}

func (w *watch) readAhead(err error) {
	for buffer := make([]byte, bufferSize); err == nil; {
		var n int
		n, err = w.upstream.Read(buffer)
		select {
		case w.late <- chunk{bytes.Clone(buffer[:n]), err, time.Now()}:
		case <-w.ctx.Done():
			return
		}
	}
}

func (w *watch) Close() error {
	w.cut()
	w.proxy.mu.Lock()
	defer w.proxy.mu.Unlock()
	delete(w.proxy.watches, w)
	return nil
}
