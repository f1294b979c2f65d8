package apiproxy

import (
	"context"
	"slices"
)

// This file finds the Nth request. Whether a write counts may be known only from its reply. So no more writes are under way
// than may come before the Nth, and one that may be the Nth goes alone.

// needsReply reports whether a request counts only if the server takes it.
func (d *Disturbance) needsReply() bool {
	t := d.traffic
	return t.OnlyChanges || t.LoseReply || t.Taken != nil || d.holdsAtWrite()
}

// counts reports whether an answered write is one of those that the fault counts.
func (d *Disturbance) counts(req *request) bool {
	return req.refusedBy == d || req.Taken && (req.Changed || !d.traffic.OnlyChanges)
}

func (d *Disturbance) isSpent() bool { return d.traffic.Nth > 0 && d.counted >= d.traffic.Nth }

func (d *Disturbance) isFull() bool {
	return d.underWay > 0 && d.counted+d.underWay >= d.traffic.Nth-1
}

// aim waits for a request's turn, and notes the faults that apply to it. It notes none if ctx ends first.
func (p *Proxy) aim(ctx context.Context, req *request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil {
		picking := p.picking(req)
		isFrozen := req.caller.frozen > 0 && req.Writes()
		if !isFrozen && !slices.ContainsFunc(picking, (*Disturbance).isFull) {
			for _, d := range picking {
				d.enter(req)
			}
			return
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
}

func (p *Proxy) picking(req *request) (picking []*Disturbance) {
	for _, d := range p.faults {
		canCount := req.Writes() || !d.needsReply()
		if canCount && !d.isSpent() && d.picks(req.Request) {
			picking = append(picking, d)
		}
	}
	return picking
}

func (d *Disturbance) enter(req *request) {
	isNth := d.counted == d.traffic.Nth-1
	if isNth || d.traffic.Nth == 0 {
		req.faults = append(req.faults, d)
	}
	if isNth && d.holdsAtWrite() {
		d.holdsFor, d.heldEvent = req, false
	}
	switch {
	case d.traffic.Nth == 0:
	case d.needsReply():
		d.underWay++
		req.counting = append(req.counting, d)
	default:
		d.counted++
	}
}

// leave counts an answered request. It returns the faults that have found their request in it. It needs the proxy's lock.
func (p *Proxy) leave(req *request) (found []*Disturbance) {
	for _, d := range req.counting {
		d.underWay--
		switch {
		case d.counts(req):
			d.counted++
		case d.holdsFor == req:
			d.holdsFor = nil
		}
	}
	if len(req.counting) > 0 {
		p.wake()
	}
	for _, d := range req.faults {
		if d.undone || d.needsReply() && !d.counts(req) {
			continue
		}
		found = append(found, d)
		if d.traffic.Taken != nil || d.holdsAtWrite() {
			d.hit(req)
		}
		if d.traffic.Taken != nil {
			req.caller.frozen++
		}
	}
	for _, d := range req.faults {
		if d.first == req {
			d.firstHit = req.Request
		}
	}
	return found
}

// act does what is left to do for a fault that has found its request.
func (d *Disturbance) act(req *request) {
	if d.traffic.Taken != nil {
		d.traffic.Taken(req.Request)
		d.proxy.mu.Lock()
		req.caller.frozen--
		d.proxy.wake()
		d.proxy.mu.Unlock()
	}
	if d.traffic.Nth > 0 {
		close(d.reached)
	}
}
