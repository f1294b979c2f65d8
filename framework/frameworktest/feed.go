package frameworktest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
)

var errUnreachable = errors.New("the cluster cannot be reached")

// feed fills one stream from the fake cluster.
type feed struct {
	cluster *Cluster
	stream  *hub.Stream
	decoder *hub.Decoder
	stopped atomic.Bool
}

// change is one event on its way to a stream.
type change struct {
	feed    *feed
	record  hub.Record
	deleted bool
}

// outage holds back the events of a time in which the cluster cannot be reached.
type outage struct {
	since time.Time
	held  []change
	// unlisted are the feeds that began during the outage.
	unlisted []*feed
}

func (c *Cluster) startFeed(stream *hub.Stream) hub.Feed {
	f := &feed{cluster: c, stream: stream}
	decoder, err := stream.Decoder()
	if err != nil {
		stream.Refuse(err)
		return f
	}
	f.decoder = decoder
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outage != nil {
		c.outage.unlisted = append(c.outage.unlisted, f)
		stream.Refuse(errUnreachable)
		return f
	}
	c.feeds = append(slices.DeleteFunc(c.feeds, func(f *feed) bool { return f.stopped.Load() }), f)
	c.list(f, c.Now())
	return f
}

func (c *Cluster) list(f *feed, since time.Time) {
	f.stream.Replace(c.selected(f), strconv.Itoa(c.version), since)
	f.stream.Requested(hub.Request{Verb: "list", Code: 200})
	f.stream.Requested(hub.Request{Verb: "watch", Code: 200})
	f.stream.Ready(true)
}

func (f *feed) Stop() { f.stopped.Store(true) }

func (f *feed) CatchUp(context.Context) (hub.Mark, error) {
	c := f.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outage != nil {
		return hub.Mark{}, errUnreachable
	}
	return hub.Mark{Version: uint64(c.version)}, nil
}

func (f *feed) Prove(ctx context.Context, _ hub.Mark) error {
	_, err := f.CatchUp(ctx)
	if err == nil {
		f.cluster.reveal()
	}
	return err
}

func (f *feed) selects(key objectKey, object Object) bool {
	return object != nil && f.stream.Selects(key.kind, key.namespace, key.name, object.GetLabels())
}

func (f *feed) decode(object Object) hub.Record {
	record, err := f.decoder.Record(object)
	if err != nil {
		f.cluster.t.Errorf("%s: %v", object.GetName(), err)
	}
	return record
}

func (c *Cluster) appendChanges(changes []change, key objectKey, before, after Object) []change {
	for _, f := range c.feeds {
		switch {
		case f.selects(key, after):
			changes = append(changes, change{feed: f, record: f.decode(after)})
		case f.selects(key, before):
			gone := hub.Record{Identity: hub.Identity{Namespace: key.namespace, Name: key.name}, ResourceVersion: strconv.Itoa(c.version)}
			changes = append(changes, change{feed: f, record: gone, deleted: true})
		}
	}
	return changes
}

func (c *Cluster) deliver(changes []change) {
	c.mu.Lock()
	if c.outage != nil {
		c.outage.held = append(c.outage.held, changes...)
		changes = nil
	}
	c.mu.Unlock()
	if len(changes) > 0 {
		c.reveal()
	}
	c.send(changes, time.Time{})
}

func (c *Cluster) send(changes []change, lateSince time.Time) {
	now := c.Now()
	for _, next := range changes {
		if next.deleted {
			next.feed.stream.Delete(next.record, now, lateSince)
		} else {
			next.feed.stream.Put(next.record, now, lateSince)
		}
		c.scheduler.flush()
	}
}

// Hide plays a stall that a catch-up on the state alone cannot find, so changes must leave every object as it was.
// The events of those changes come late: with the next change, or when a history has to be proved.
func (c *Cluster) Hide(changes func()) {
	c.Stall()
	changes()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hidden, c.outage = c.outage, nil
}

func (c *Cluster) reveal() {
	c.revealing.Lock()
	defer c.revealing.Unlock()
	c.mu.Lock()
	hidden := c.hidden
	c.hidden = nil
	c.mu.Unlock()
	if hidden != nil {
		c.sendLate(hidden)
	}
}

// Overflow makes the handlers fall so far behind while changes runs that they get only one merged change an object.
func (c *Cluster) Overflow(changes func()) {
	c.scheduler.flush()
	c.scheduler.hold(func() { c.hub.Overflow(changes) })
}

// Disconnect cuts every watch, and the watchers know it. Until Resume or Relist,
// changes are held back and nothing can catch up.
func (c *Cluster) Disconnect() {
	c.Stall()
	c.each(func(f *feed) { f.stream.BeginSpell(hub.Resume, c.outage.since) })
}

// Stall is like Disconnect, but the watchers find out only when it ends.
func (c *Cluster) Stall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outage == nil {
		c.outage = &outage{since: c.Now()}
	}
}

// Resume ends an outage by delivering every change that was held back, late.
func (c *Cluster) Resume() { c.sendLate(c.endOutage()) }

func (c *Cluster) sendLate(ended *outage) {
	for _, held := range ended.held {
		held.feed.stream.BeginSpell(hub.Stall, ended.since)
	}
	c.send(ended.held, ended.since)
	c.each(func(f *feed) { f.stream.EndSpell() })
}

// Relist ends an outage as a 410 does: the watchers get only the difference between then and now.
func (c *Cluster) Relist() {
	ended := c.endOutage()
	c.each(func(f *feed) {
		if !slices.Contains(ended.unlisted, f) {
			f.stream.Requested(hub.Request{Verb: "watch", Code: 410, Reason: "Expired"})
			c.list(f, ended.since)
		}
	})
}

func (c *Cluster) endOutage() *outage {
	c.Stall()
	c.mu.Lock()
	defer c.mu.Unlock()
	ended := c.outage
	c.outage = nil
	for _, f := range ended.unlisted {
		c.feeds = append(c.feeds, f)
		c.list(f, ended.since)
	}
	return ended
}

func (c *Cluster) each(do func(*feed)) {
	c.mu.Lock()
	for _, f := range c.feeds {
		do(f)
	}
	c.mu.Unlock()
	c.scheduler.flush()
}
