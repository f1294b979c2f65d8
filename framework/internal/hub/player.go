package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/tape"
)

// maxHeld bounds the objects that a replay keeps, which are those that existed at one time.
const maxHeld = 4 << 30

// Player feeds loops from a recording, one entry at a time and with no goroutine.
type Player struct {
	journal *Journal
	now     time.Time
	woken   []*Loop
	hubs    map[string]*Hub
	tracks  map[int]*track
	held    int
	// casts are by loop, and recorded has them by the recording's number.
	casts    map[*Loop]*cast
	recorded map[int]*cast
	// topics holds the topics that are recorded, by cluster and name.
	topics map[[2]string]bool
	// Lasting names the streams that are open at the checkpoint. A loop that the recording does not know is lost when any other ends under it.
	Lasting map[int]bool
}

// cast is a loop's part in a replay.
type cast struct {
	loop  *Loop
	added bool
	// waiting have asked for a stream or a topic, and get it when the recording says so.
	waiting   []*follower
	listening []func()
	lost      error
}

// NewPlayer returns a player at the start of a recording.
func NewPlayer() *Player {
	p := &Player{hubs: map[string]*Hub{}, tracks: map[int]*track{}, casts: map[*Loop]*cast{}, recorded: map[int]*cast{}, topics: map[[2]string]bool{}}
	p.journal = NewJournal(playerClock{p})
	return p
}

// playerClock needs no timers of its own: a loop's fire before its next entry.
type playerClock struct{ *Player }

func (c playerClock) Now() time.Time { return c.now }

func (playerClock) AfterFunc(time.Duration, func()) func() bool { return func() bool { return true } }

// Hub returns a cluster's hub.
func (p *Player) Hub(cluster string) *Hub {
	if p.hubs[cluster] == nil {
		h := NewManual(p.journal, nil, func(l *Loop) { p.woken = append(p.woken, l) })
		h.Cluster, h.player, p.hubs[cluster] = cluster, p, h
	}
	return p.hubs[cluster]
}

// Replaying reports whether the hub's entries come from a recording.
func (h *Hub) Replaying() bool { return h.player != nil }

// Cast gives a loop the part of a recorded one. With the number 0 it is new to the run.
func (p *Player) Cast(loop *Loop, number int) {
	c := &cast{loop: loop, added: number == 0}
	if p.casts[loop] = c; !c.added {
		p.recorded[number] = c
	}
}

// Lose notes that a loop cannot be told all that it needs.
func (l *Loop) Lose(why error) {
	if c := l.hub.player.casts[l]; c != nil && c.lost == nil {
		c.lost = why
	}
}

// Lost says what a replayed loop is missing, if anything.
func (l *Loop) Lost() error { return l.hub.player.casts[l].lost }

// Added reports whether a replayed loop is new to the run.
func (l *Loop) Added() bool { return l.hub.player.casts[l].added }

// Play moves the time on to an entry, and hands it on if it is about a stream or a topic.
func (p *Player) Play(e tape.Entry) (err error) {
	p.now = e.At
	defer p.Flush()
	switch t := p.tracks[e.ID]; e.Kind {
	case tape.Opened:
		t = &track{player: p, id: e.ID, objects: map[objectName]payload{}}
		p.tracks[e.ID] = t
		return json.Unmarshal(e.Data, &t.Opening)
	case tape.Put, tape.Deleted, tape.State, tape.Called, tape.Closed, tape.Attached, tape.Caught, tape.Proved:
		if t == nil {
			return nil // it has been closed
		}
		return t.play(e)
	case tape.Listening, tape.Announced:
		return p.playAct(e)
	case tape.Lost:
		if c := p.recorded[e.ID]; c != nil {
			c.loop.Lose(errors.New("not all that it was told is in the recording"))
		}
	}
	return nil
}

// Flush runs handlers until no loop has work left.
func (p *Player) Flush() {
	for len(p.woken) > 0 {
		loop := p.woken[0]
		p.woken = p.woken[1:]
		loop.Do(func() {})
	}
}

func (p *Player) playAct(e tape.Entry) error {
	var act json.RawMessage
	n := actNote{Act: &act}
	if err := json.Unmarshal(e.Data, &n); err != nil {
		return err
	}
	if e.Kind == tape.Announced {
		p.Hub(n.Cluster).Announce(n.Topic, act)
		return nil
	}
	p.topics[[2]string{n.Cluster, n.Topic}] = true
	if c := p.recorded[e.ID]; c != nil {
		if c.loop.Do(func() {}); len(c.listening) > 0 {
			c.listening[0]()
			c.listening = c.listening[1:]
		}
	}
	return nil
}

func (p *Player) listen(h *Hub, loop *Loop, topic string, begin func()) {
	switch c := p.casts[loop]; {
	case !c.added:
		c.listening = append(c.listening, begin)
	case p.topics[[2]string{h.Cluster, topic}]:
		begin()
	default:
		loop.Lose(fmt.Errorf("the run's %s were not recorded, as no measurement asked for them", topic))
	}
}

func (p *Player) subscribe(h *Hub, sub *Subscription) {
	s, c := sub.stream, p.casts[sub.loop]
	f := &follower{sub: sub}
	s.feed = f
	var err error
	if f.decoder, err = NewDecoder(s.key); err == nil && s.key.readsWithheld() {
		err = fmt.Errorf("the data and annotations of a %s are never recorded", s.key.Kind)
	}
	if err != nil {
		sub.loop.Lose(err)
		return
	}
	if !c.added {
		c.waiting = append(c.waiting, f)
		return
	}
	var best *track
	for _, t := range p.tracks {
		if t.Cluster == h.Cluster && t.covers(s.key) && (best == nil || p.prefers(t, best)) {
			best = t
		}
	}
	if best == nil {
		sub.loop.Lose(s.key.unrecorded())
		return
	}
	f.filters = !best.same(s.key)
	best.attach(f)
}

func (p *Player) prefers(t, other *track) bool {
	if p.Lasting[t.id] != p.Lasting[other.id] {
		return p.Lasting[t.id]
	}
	return t.id < other.id
}

func (k Key) unrecorded() error {
	line := fmt.Sprintf("record: [{apiVersion: %s, kind: %s", k.APIVersion, k.Kind)
	if k.LabelSelector != "" {
		line += fmt.Sprintf(", labelSelector: %q", k.LabelSelector)
	}
	return fmt.Errorf("%s was not recorded for the whole run: add this to the scenario: %s}]", k, line)
}

// follower feeds one subscription's own stream from a track.
type follower struct {
	sub     *Subscription
	decoder *Decoder
	track   *track
	// filters is set if the track holds more than the subscription selects.
	filters bool
}

var errUnproved = errors.New("the recording does not show that it missed nothing")

// CatchUp gives the mark of the recording's checkpoint.
func (f *follower) CatchUp(context.Context) (Mark, error) {
	if f.track == nil || f.track.caught == nil {
		return Mark{}, fmt.Errorf("%s: %w", f.sub.stream.key, errUnproved)
	}
	return Mark{Version: f.track.caught.Version}, nil
}

// Prove goes by what has been played so far.
func (f *follower) Prove(_ context.Context, mark Mark) error {
	if f.track == nil || f.track.proved < mark.Version || f.track.proved == 0 && !f.track.vouched {
		return fmt.Errorf("%s: %w", f.sub.stream.key, errUnproved)
	}
	return nil
}

func (f *follower) Stop() {
	if f.track != nil {
		f.track.followers = slices.DeleteFunc(slices.Clone(f.track.followers), func(other *follower) bool { return other == f })
	}
}

// Replayed is CatchUp on the feed alone, for a replay: it never waits. began is when the run's own catch-up did.
func (s *Subscription) Replayed() (mark Mark, began time.Time, err error) {
	f, ok := s.stream.feed.(*follower)
	if !ok {
		return Mark{}, s.loop.now, s.state.refusal
	}
	if mark, err = f.CatchUp(context.Background()); err == nil {
		began = f.track.caught.Began
	}
	return mark, began, err
}

// ProvedInReplay is Prove on the feed alone.
func (s *Subscription) ProvedInReplay(mark Mark) error {
	return s.stream.feed.Prove(context.Background(), mark)
}
