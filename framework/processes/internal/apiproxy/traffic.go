package apiproxy

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"
)

// Forever is a delay that lasts until the fault is undone.
const Forever = 365 * 24 * time.Hour

// Traffic is a way to disturb requests.
type Traffic struct {
	// Name marks the requests that the fault hits.
	Name string
	// Replicas are those whose traffic it is. Nil means all.
	Replicas []int
	// Match picks the requests and watches, before they are sent. Nil picks all. It is called under the proxy's lock.
	Match func(Request) bool
	// Nth, if set, aims the fault at one of the requests that Match picks, counted from 1 over all the replicas.
	// LoseReply, Taken and WatchDelay count the writes that the server accepts. Delay and FailRate count requests as they come.
	Nth int
	// OnlyChanges has Nth count only the writes that change something. Before FailRate refuses one, a dry run shows whether it would.
	OnlyChanges bool

	// Delay holds each request back.
	Delay time.Duration
	// FailRate is the share of requests that get Code, by default 503, and never reach the server.
	FailRate float64
	Code     int
	// Before, if set, is called before a request is failed. After an error the request is spared.
	Before func(context.Context, Request) error
	// LoseReply lets the server take a write, and answers the process with Code, by default 504. FailRate is then the share of those.
	LoseReply bool
	// Taken, if set, is called when the server has accepted a write. The reply, and the replica's later writes, wait for it.
	Taken func(Request)

	// CutWatches breaks the watches that are open. It does not go with Nth.
	CutWatches bool
	// WatchDelay makes each event arrive late. With Nth, those are the events of that write's resource, from just before the write.
	WatchDelay time.Duration
}

// Disturbance is a fault in the traffic that has begun.
type Disturbance struct {
	traffic Traffic
	proxy   *Proxy
	reached chan struct{}

	// The other fields are guarded by the proxy's lock.
	random *rand.Rand
	undone bool
	// counted is how many requests count towards Nth. underWay is how many more will, if the server takes them.
	counted, underWay int
	// holdsFor is the Nth write, or one that may turn out to be, whose resource's watches are delayed.
	holdsFor  *request
	heldEvent bool
	// first is the first request that was hit, and firstHit is what was known of it at the latest look.
	first    *request
	firstHit Request
}

// Disturb begins a fault. Delays add up with those of other faults, and what they hold back goes on at the undo.
func (p *Proxy) Disturb(traffic Traffic) *Disturbance {
	d := &Disturbance{traffic: traffic, proxy: p, reached: make(chan struct{})}
	d.random = rand.New(rand.NewPCG(1, 1)) // the same requests fail in every run
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, d)
	for w := range p.watches {
		if traffic.CutWatches && d.covers(w) {
			p.activity.awaitWatch(w)
			w.cut()
			d.noteHit(w.request)
		}
	}
	p.wake()
	return d
}

// Undo ends the fault, and lets go what it holds back. It may be repeated.
func (d *Disturbance) Undo() {
	p := d.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	d.undone = true
	p.faults = slices.DeleteFunc(p.faults, func(other *Disturbance) bool { return other == d })
	p.wake()
}

// Expire is Undo, but drops the events that are held back, and ends their watches with 410 Gone. An informer then lists again.
func (d *Disturbance) Expire() {
	p := d.proxy
	p.mu.Lock()
	for w := range p.watches {
		if d.covers(w) {
			p.activity.awaitWatch(w)
			w.expire()
		}
	}
	p.mu.Unlock()
	d.Undo()
}

// Reached is closed once the Nth request has come, and the fault has acted on it.
func (d *Disturbance) Reached() <-chan struct{} { return d.reached }

// Hit returns the first request or watch that the fault has disturbed. A WatchDelay has hit only once it has held an event back.
func (d *Disturbance) Hit() (Request, bool) {
	d.proxy.mu.Lock()
	defer d.proxy.mu.Unlock()
	return d.firstHit, d.first != nil && (d.heldEvent || !d.holdsAtWrite())
}

// noteHit needs the proxy's lock, as do the methods below.
func (d *Disturbance) noteHit(req *request) {
	if d.first == nil {
		d.first, d.firstHit = req, req.Request
	}
}

// hit marks a request that is not yet answered.
func (d *Disturbance) hit(req *request) {
	req.Fault = cmp.Or(req.Fault, d.traffic.Name)
	d.noteHit(req)
}

func (d *Disturbance) holdsAtWrite() bool { return d.traffic.Nth > 0 && d.traffic.WatchDelay > 0 }

func (d *Disturbance) isOn(replica int) bool {
	return !d.undone && (d.traffic.Replicas == nil || slices.Contains(d.traffic.Replicas, replica))
}

func (d *Disturbance) picks(req Request) bool {
	return d.isOn(req.Replica) && (d.traffic.Match == nil || d.traffic.Match(req))
}

// covers reports whether the fault is about a watch.
func (d *Disturbance) covers(w *watch) bool {
	if d.traffic.Nth == 0 {
		return d.picks(w.Request)
	}
	return d.isOn(w.Replica) && d.holdsFor != nil && d.holdsFor.resource == w.resource
}

// draws decides by FailRate whether the fault takes one more request.
func (d *Disturbance) draws() bool { return d.random.Float64() < d.traffic.FailRate }

// wake has those look again who wait for a fault, or for their turn. It needs the proxy's lock.
func (p *Proxy) wake() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// holdBack returns once what arrived at some time is as late as delay wants it, or ctx ends. It calls delay with the lock held.
func (p *Proxy) holdBack(ctx context.Context, arrived time.Time, delay func() time.Duration) {
	for ctx.Err() == nil {
		p.mu.Lock()
		left, changed := delay()-time.Since(arrived), p.changed
		p.mu.Unlock()
		if left <= 0 {
			return
		}
		select {
		case <-time.After(left):
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// applyFaults delays a request, and returns the code to fail it with, or 0.
func (p *Proxy) applyFaults(r *http.Request, req *request) int {
	if len(req.faults) == 0 {
		return 0
	}
	p.holdBack(r.Context(), time.Now(), func() (sum time.Duration) {
		for _, d := range req.faults {
			if !d.undone && d.traffic.Delay > 0 {
				d.hit(req)
				sum += d.traffic.Delay
			}
		}
		if sum > 0 && !req.IsHousekeeping() {
			p.activity.inFlight[req] = req.Request // a write may wait for this read
		}
		return sum
	})
	for _, d := range req.faults {
		if p.fails(d, r, req) {
			return cmp.Or(d.traffic.Code, http.StatusServiceUnavailable)
		}
	}
	return 0
}

// fails reports whether a fault refuses a request.
func (p *Proxy) fails(d *Disturbance, r *http.Request, req *request) bool {
	p.mu.Lock()
	isDrawn := !d.undone && !d.traffic.LoseReply && d.draws()
	p.mu.Unlock()
	switch {
	case !isDrawn:
		return false
	case d.traffic.OnlyChanges && !p.wouldChange(r, req):
		return false
	case d.traffic.Before != nil && d.traffic.Before(r.Context(), req.Request) != nil:
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	d.hit(req)
	req.refusedBy = d
	return true
}

// lostReplyCode returns the code that a fault puts in the place of a write's acceptance, or 0.
func (p *Proxy) lostReplyCode(req *request) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, d := range req.faults {
		if d.traffic.LoseReply && !d.undone && d.counts(req) && (d.traffic.FailRate == 0 || d.draws()) {
			d.hit(req)
			return cmp.Or(d.traffic.Code, http.StatusGatewayTimeout)
		}
	}
	return 0
}
