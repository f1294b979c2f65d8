package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
)

// maxReplayBytes bounds the objects that a replay keeps, which are the objects that existed at one time.
const maxReplayBytes = 4 << 30

// Player feeds loops from a recording, one entry at a time and with no goroutine.
type Player struct {
	// Lasting holds the numbers of the recorded streams that are open at the checkpoint.
	// A loop that was added for the replay is lost if it uses any other stream, as that stream ends too early.
	Lasting map[int]bool

	journal *Journal
	now     time.Time
	hubs    map[string]*Hub
	// busy are the loops that have work in their queues.
	busy []*Loop
	// streams and loops are by their numbers in the recording.
	streams map[int]*recordedStream
	loops   map[int]*Loop
	// recordedTopics holds the topics that the recording has so far.
	recordedTopics map[clusterTopic]bool
	// heldBytes is the size of all the objects of streams.
	heldBytes int
}

type clusterTopic struct{ cluster, topic string }

// loopReplay is the state of a loop in a replay.
type loopReplay struct {
	// added is set for a loop that the recorded run did not have.
	added bool
	// waitingFeeds and waitingTopics are what the loop has asked for. Each begins when the recording says that it did.
	waitingFeeds  []*replayFeed
	waitingTopics []func()
	// lost says what the recording lacks that the loop needs.
	lost error
}

// NewPlayer returns a player at the start of a recording.
func NewPlayer() *Player {
	p := &Player{
		hubs:           map[string]*Hub{},
		streams:        map[int]*recordedStream{},
		loops:          map[int]*Loop{},
		recordedTopics: map[clusterTopic]bool{},
	}
	p.journal = NewJournal(playerClock{p})
	return p
}

// playerClock tells the time of the entry that is being played. It needs no timers of its own,
// because a loop fires its timers before it takes a later entry.
type playerClock struct{ player *Player }

func (c playerClock) Now() time.Time { return c.player.now }

func (playerClock) AfterFunc(time.Duration, func()) func() bool { return func() bool { return true } }

// Hub returns a cluster's hub.
func (p *Player) Hub(cluster string) *Hub {
	if p.hubs[cluster] == nil {
		h := newHub(p.journal, p)
		h.Cluster = cluster
		h.wake = func(l *Loop) { p.busy = append(p.busy, l) }
		p.hubs[cluster] = h
	}
	return p.hubs[cluster]
}

// Replaying reports whether the hub's entries come from a recording.
func (h *Hub) Replaying() bool {
	_, replaying := h.source.(*Player)
	return replaying
}

// Assign has a loop stand in for the loop of that number in the recording. The number 0 means that the loop is new to the run.
func (p *Player) Assign(loop *Loop, number int) {
	loop.replay = &loopReplay{added: number == 0}
	if number != 0 {
		p.loops[number] = loop
	}
}

// Lose notes that the recording lacks something that a replayed loop needs. Only the first reason is kept.
func (l *Loop) Lose(why error) {
	if l.replay != nil && l.replay.lost == nil {
		l.replay.lost = why
	}
}

// Lost says what the recording lacks for a replayed loop, if anything.
func (l *Loop) Lost() error { return l.replay.lost }

// Added reports whether a replayed loop is new to the run.
func (l *Loop) Added() bool { return l.replay.added }

// Play moves the time on to an entry, and hands the entry on if it is about a stream or a topic.
func (p *Player) Play(e journalfile.Entry) error {
	p.now = e.At
	defer p.Flush()
	switch e.Kind {
	case journalfile.Opened:
		stream := &recordedStream{player: p, id: e.ID, objects: map[objectName]payload{}}
		p.streams[e.ID] = stream
		return json.Unmarshal(e.Data, &stream.Opening)
	case journalfile.Put, journalfile.Deleted, journalfile.State, journalfile.Called, journalfile.Closed,
		journalfile.Attached, journalfile.Caught, journalfile.Proved, journalfile.Schema:
		if stream, open := p.streams[e.ID]; open {
			return stream.play(e)
		}
	case journalfile.Listening, journalfile.Announced:
		return p.playTopic(e)
	case journalfile.Lost:
		if loop := p.loops[e.ID]; loop != nil {
			loop.Lose(errors.New("not all that it was told is in the recording"))
		}
	}
	return nil
}

// Flush runs handlers until no loop has work left.
func (p *Player) Flush() {
	for len(p.busy) > 0 {
		loop := p.busy[0]
		p.busy = p.busy[1:]
		loop.drain()
	}
}

func (p *Player) playTopic(e journalfile.Entry) error {
	var act json.RawMessage
	note := actNote{Act: &act}
	if err := json.Unmarshal(e.Data, &note); err != nil {
		return err
	}
	if e.Kind == journalfile.Announced {
		p.Hub(note.Cluster).Announce(note.Topic, act)
		return nil
	}
	p.recordedTopics[clusterTopic{note.Cluster, note.Topic}] = true
	loop := p.loops[e.ID]
	if loop == nil {
		return nil
	}
	loop.drain()
	if waiting := loop.replay.waitingTopics; len(waiting) > 0 {
		loop.replay.waitingTopics = waiting[1:]
		waiting[0]()
	}
	return nil
}

func (p *Player) listen(h *Hub, loop *Loop, topic string, begin func()) {
	switch {
	case !loop.Added():
		loop.replay.waitingTopics = append(loop.replay.waitingTopics, begin)
	case p.recordedTopics[clusterTopic{h.Cluster, topic}]:
		begin()
	default:
		loop.Lose(fmt.Errorf("the run's %s were not recorded, as no measurement asked for them", topic))
	}
}

// attach shares no streams: each subscription keeps its own, with a feed from a recorded stream.
func (p *Player) attach(h *Hub, sub *Subscription) {
	loop, key := sub.loop, sub.stream.key
	if !loop.addSubscription(sub) {
		return
	}
	decoder, err := newDecoder(key)
	feed := &replayFeed{sub: sub, decoder: decoder}
	sub.stream.feed = feed
	switch {
	case err != nil:
		loop.Lose(err)
	case key.readsWithheld():
		loop.Lose(fmt.Errorf("the data and annotations of a %s are never recorded", key.Kind))
	case !loop.Added():
		loop.replay.waitingFeeds = append(loop.replay.waitingFeeds, feed)
	default:
		p.attachAdded(h.Cluster, feed)
	}
}

// attachAdded gives a loop that is new to the run the best recorded stream that has all that the loop selects.
func (p *Player) attachAdded(cluster string, feed *replayFeed) {
	key := feed.sub.stream.key
	var best *recordedStream
	for _, stream := range p.streams {
		suits := stream.Cluster == cluster && stream.covers(key)
		if suits && (best == nil || p.prefers(stream, best)) {
			best = stream
		}
	}
	if best == nil {
		feed.sub.loop.Lose(notRecorded(key))
		return
	}
	feed.filters = !best.hasKey(key)
	best.attach(feed)
}

func (p *Player) detach(_ *Hub, sub *Subscription) {
	if feed := sub.stream.feed; feed != nil {
		feed.Stop()
	}
}

// prefers puts the streams that last until the checkpoint first, and then the older ones.
func (p *Player) prefers(stream, other *recordedStream) bool {
	if p.Lasting[stream.id] != p.Lasting[other.id] {
		return p.Lasting[stream.id]
	}
	return stream.id < other.id
}

func notRecorded(key Key) error {
	line := fmt.Sprintf("record: [{apiVersion: %s, kind: %s", key.APIVersion, key.Kind)
	if key.LabelSelector != "" {
		line += fmt.Sprintf(", labelSelector: %q", key.LabelSelector)
	}
	return fmt.Errorf("%s was not recorded for the whole run: add this to the scenario: %s}]", key, line)
}
