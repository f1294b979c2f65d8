package apiproxy

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxLateChunks bounds what one delayed watch holds. Past it the server has to wait, as it does for any slow reader.
	maxLateChunks = 8192
	// largestEvent is well above any real one. More than that is passed on with no regard for where events end.
	largestEvent = 16 << 20
)

// watch is the body of a watch. It passes on only whole events, so that a fault can end it between two.
// They pass straight through until a fault first delays them.
type watch struct {
	*request
	proxy    *Proxy
	upstream io.ReadCloser
	framing  framing
	ctx      context.Context
	cut      context.CancelFunc
	// from is the version at which the watch began.
	from    uint64
	expired atomic.Bool

	// buffer has the chunk that was last read from the server, in its first handedOut bytes, and then the start of an event.
	buffer    []byte
	handedOut int
	// late is filled ahead of the reader, so that the delays of successive events do not add up.
	late chan chunk
	// held counts the chunks with news that wait.
	held    atomic.Int32
	current chunk

	mu sync.Mutex
	// newest is the latest event from the server. It is decoded only if somebody asks for the version.
	newest  []byte
	version uint64
}

// chunk is whole events that arrived together, or the stream's end, or both.
type chunk struct {
	data    []byte
	err     error
	arrived time.Time
	// hasNews is false for a bookmark.
	hasNews bool
}

func (p *Proxy) newWatch(response *http.Response) *watch {
	w := &watch{request: requestOf(response.Request), proxy: p, upstream: response.Body, framing: framing(mediaTypeOf(response.Header))}
	w.from = versionNumber(response.Request.URL.Query().Get("resourceVersion"))
	w.version = w.from
	w.ctx, w.cut = context.WithCancel(response.Request.Context())
	context.AfterFunc(w.ctx, func() { _ = w.upstream.Close() })
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watches[w] = struct{}{}
	p.activity.noteWatch(w)
	return w
}

func (w *watch) Read(p []byte) (int, error) {
	for len(w.current.data) == 0 && w.current.err == nil {
		w.current = w.next()
	}
	if len(w.current.data) == 0 {
		return 0, w.current.err
	}
	n := copy(p, w.current.data)
	w.current.data = w.current.data[n:]
	return n, nil
}

// next returns the next chunk for the process, when it is due.
func (w *watch) next() chunk {
	next := w.nextDue()
	if !w.expired.Load() {
		return next
	}
	if gone := w.framing.gone(w.from, w.newestVersion()); gone != nil {
		return chunk{data: gone, err: io.EOF}
	}
	return chunk{err: context.Canceled}
}

func (w *watch) nextDue() (next chunk) {
	p := w.proxy
	if w.late == nil {
		next = w.receive()
		p.mu.Lock()
		delay := w.delay(false)
		p.mu.Unlock()
		if delay == 0 {
			return next
		}
		w.late = make(chan chunk, maxLateChunks)
		w.putAside(next)
		go w.readAhead(next.err)
	}
	select {
	case next = <-w.late:
	case <-w.ctx.Done():
	}
	var wasDelayed bool
	p.holdBack(w.ctx, next.arrived, func() time.Duration {
		delay := w.delay(next.hasNews)
		wasDelayed = wasDelayed || delay > 0
		return delay
	})
	if next.hasNews {
		p.mu.Lock()
		w.held.Add(-1)
		if wasDelayed && !w.IsHousekeeping() {
			p.activity.note()
		}
		p.mu.Unlock()
	}
	if err := w.ctx.Err(); err != nil {
		return chunk{err: err}
	}
	return next
}

// delay sums the delays of the faults that cover the watch. With isHit it notes that they hold an event. It needs the proxy's lock.
func (w *watch) delay(isHit bool) (sum time.Duration) {
	for _, d := range w.proxy.faults {
		if d.traffic.WatchDelay > 0 && d.covers(w) {
			sum += d.traffic.WatchDelay
			if isHit {
				d.noteHeld(w)
			}
		}
	}
	return sum
}

func (d *Disturbance) noteHeld(w *watch) {
	d.heldEvent = true
	if !d.holdsAtWrite() {
		d.noteHit(w.request)
	}
}

// receive reads from the server until an event is whole. The chunk's data lasts until the next call.
func (w *watch) receive() chunk {
	w.buffer = w.buffer[:copy(w.buffer, w.buffer[w.handedOut:])]
	for {
		w.buffer = slices.Grow(w.buffer, bufferSize/2)
		n, err := w.upstream.Read(w.buffer[len(w.buffer):cap(w.buffer)])
		w.buffer = w.buffer[:len(w.buffer)+n]
		last, end := w.framing.split(w.buffer)
		if end > 0 {
			w.mu.Lock()
			w.newest = append(w.newest[:0], w.buffer[last:end]...)
			w.mu.Unlock()
		}
		if err != nil || len(w.buffer) > largestEvent {
			end = len(w.buffer)
		}
		if end > 0 || err != nil {
			w.handedOut = end
			return chunk{data: w.buffer[:end], err: err, arrived: time.Now()}
		}
	}
}

func (w *watch) readAhead(err error) {
	for err == nil && w.ctx.Err() == nil {
		next := w.receive()
		w.putAside(next)
		err = next.err
	}
}

func (w *watch) putAside(c chunk) {
	c.data = bytes.Clone(c.data)
	last, end := w.framing.split(c.data)
	c.hasNews = last > 0 || end > 0 && w.framing.decode(c.data[:end]).Type != "BOOKMARK"
	if c.hasNews {
		w.held.Add(1)
	}
	select {
	case w.late <- c:
	case <-w.ctx.Done():
	}
}

// newestVersion is a version that the watch's resource has reached.
func (w *watch) newestVersion() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.newest) > 0 {
		object := body{data: w.framing.decode(w.newest).Object.Raw}.metadata()
		w.version = max(w.version, versionNumber(object.ResourceVersion))
		w.newest = w.newest[:0]
	}
	return w.version
}

// expire lets the event that is being sent finish, and then ends the watch with 410.
func (w *watch) expire() {
	w.expired.Store(true)
	w.cut()
}

func (w *watch) Close() error {
	w.cut()
	w.proxy.mu.Lock()
	defer w.proxy.mu.Unlock()
	delete(w.proxy.watches, w)
	return nil
}

// watchesOf returns the open watches of a request's resource.
func (p *Proxy) watchesOf(req *request) (found []*watch) {
	for w := range p.watches {
		if w.resource == req.resource {
			found = append(found, w)
		}
	}
	return found
}

// isWatched reports whether the caller of a write may see it come back. It needs the proxy's lock.
func (p *Proxy) isWatched(req *request) bool {
	return slices.ContainsFunc(p.watchesOf(req), func(w *watch) bool {
		return w.caller == req.caller && (w.Namespace == "" || w.Namespace == req.Namespace)
	})
}

// knownVersion is the newest version that a reply or a watch has shown of a request's resource.
func (p *Proxy) knownVersion(req *request) uint64 {
	p.mu.Lock()
	known, watches := p.versions[req.resource], p.watchesOf(req)
	p.mu.Unlock()
	for _, w := range watches {
		known = max(known, w.newestVersion())
	}
	return known
}

// Watched returns the resources that the process has watched, such as pods and jobs.batch, in order.
func (p *Proxy) Watched() (resources []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for resource := range p.activity.watchers {
		resources = append(resources, resource.String())
	}
	slices.Sort(resources)
	return resources
}
