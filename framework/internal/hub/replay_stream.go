package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
	"github.com/plimsoll/plimsoll/reports"
)

// recordedStream is a stream of the recording. It keeps its current objects, so that a subscription can begin at any entry.
type recordedStream struct {
	Opening
	player  *Player
	id      int
	objects map[objectName]payload
	state   streamState
	feeds   []*replayFeed
	// schema is empty for a kind with no CRD, and in a recording from before version 3.
	schema string
	// checkpoint is the run's latest catch-up of this stream.
	checkpoint *markNote
	// provedVersion is the version up to which no event is missing.
	provedVersion uint64
	// hasProof is set once the run has proved a mark. It is the only evidence where versions cannot be compared.
	hasProof bool
}

func (s *recordedStream) proves(mark Mark) bool {
	return s.provedVersion >= mark.Version && (s.provedVersion != 0 || s.hasProof)
}

// hasKey reports whether the stream selects exactly what key does.
func (s *recordedStream) hasKey(key Key) bool {
	key.View = nil
	return s.Key == key
}

// covers reports whether the stream has every object that key selects, and all that is needed to pick those out.
func (s *recordedStream) covers(key Key) bool {
	includes := func(recorded, wanted string) bool { return recorded == "" || recorded == wanted }
	sameKind := s.APIVersion == key.APIVersion && s.Kind == key.Kind
	if !sameKind || s.FieldSelector != key.FieldSelector {
		return false
	}
	if !includes(s.Namespace, key.Namespace) || !includes(s.Name, key.Name) {
		return false
	}
	recorded, err := labels.ParseToRequirements(s.LabelSelector)
	if err != nil {
		return false
	}
	wanted, _ := labels.ParseToRequirements(key.LabelSelector) // normalize has parsed it before
	for _, requirement := range recorded {
		if !slices.ContainsFunc(wanted, requirement.Equal) {
			return false
		}
	}
	return true
}

func (s *recordedStream) play(e journalfile.Entry) error {
	switch e.Kind {
	case journalfile.Put, journalfile.Deleted:
		return s.playChange(e)
	case journalfile.Schema:
		s.schema = string(e.Data)
		return nil
	case journalfile.State:
		return decodeThen(e, s.setState)
	case journalfile.Called:
		return decodeThen(e, func(request Request) {
			for _, feed := range s.feeds {
				feed.sub.stream.Requested(request)
			}
		})
	case journalfile.Attached:
		return decodeThen(e, func(note attachNote) { s.attachWaitingFeed(s.player.loops[note.Loop]) })
	case journalfile.Caught:
		return decodeThen(e, func(note markNote) { s.checkpoint = &note })
	case journalfile.Proved:
		return decodeThen(e, func(note markNote) {
			s.provedVersion = max(s.provedVersion, note.Version)
			s.hasProof = true
		})
	default:
		s.close()
		return nil
	}
}

func decodeThen[T any](e journalfile.Entry, use func(T)) error {
	var value T
	if err := json.Unmarshal(e.Data, &value); err != nil {
		return err
	}
	use(value)
	return nil
}

func (s *recordedStream) close() {
	for _, feed := range s.feeds {
		if loop := feed.sub.loop; loop.Added() && !s.player.Lasting[s.id] {
			loop.Lose(notRecorded(feed.sub.stream.key))
		}
	}
	for _, object := range s.objects {
		s.player.heldBytes -= len(object.data)
	}
	s.objects = nil
	delete(s.player.streams, s.id)
}

func (s *recordedStream) setState(note stateNote) {
	next := streamState{synced: note.Synced, served: note.Served, spell: note.Spell}
	if sameSpell(note.Spell, s.state.spell) {
		next.spell = s.state.spell // states are compared by this pointer
	}
	if note.Refusal != "" {
		next.refusal = errors.New(note.Refusal)
	}
	s.state = next
	for _, feed := range s.feeds {
		stream := feed.sub.stream
		stream.mu.Lock()
		stream.setState(next)
		stream.mu.Unlock()
	}
}

func sameSpell(a, b *reports.BlindSpell) bool {
	return a != nil && b != nil && a.Lossy == b.Lossy && a.Cause == b.Cause
}

func payloadOf(e journalfile.Entry) payload {
	return payload{data: e.Data, protobuf: e.Flags&journalfile.Protobuf != 0}
}

// Changed names the object of a Put or a Deleted entry.
func Changed(e journalfile.Entry) (Record, error) {
	if e.Kind == journalfile.Put {
		return payloadOf(e).header()
	}
	var note deletionNote
	err := json.Unmarshal(e.Data, &note)
	return Record{Identity: Identity{Namespace: note.Namespace, Name: note.Name}, ResourceVersion: note.ResourceVersion}, err
}

// Metadata decodes the metadata of a Put entry's object.
func Metadata(e journalfile.Entry) (metav1.ObjectMeta, error) { return payloadOf(e).metadata() }

func (s *recordedStream) playChange(e journalfile.Entry) error {
	changed, err := Changed(e)
	if err != nil {
		return err
	}
	event := Event{
		At:      e.At,
		Late:    e.Late,
		Initial: e.Flags&journalfile.Initial != 0,
		Net:     e.Flags&journalfile.Partial != 0,
	}
	if fromWatch := !event.Initial && !event.Net; fromWatch {
		event.Version = parseVersion(changed.ResourceVersion)
		s.provedVersion = max(s.provedVersion, event.Version)
	}
	name := objectName{changed.Namespace, changed.Name}
	object := s.store(name, e)
	if s.player.heldBytes > maxReplayBytes {
		return fmt.Errorf("more than %d GiB of objects exist at once", maxReplayBytes>>30)
	}
	s.player.journal.stamp(e.At)
	for _, feed := range s.feeds {
		feed.apply(name, object, event)
	}
	return nil
}

// store keeps a copy of an entry's object, and returns the copy. After a deletion that has no data.
func (s *recordedStream) store(name objectName, e journalfile.Entry) payload {
	old := s.objects[name]
	s.player.heldBytes -= len(old.data)
	if e.Kind == journalfile.Deleted {
		delete(s.objects, name)
		return payload{}
	}
	object := payloadOf(e)
	object.data = append(old.data[:0], e.Data...)
	s.objects[name] = object
	s.player.heldBytes += len(object.data)
	return object
}

// attachWaitingFeed plays the entry which says that a loop of the run subscribed to this stream.
func (s *recordedStream) attachWaitingFeed(loop *Loop) {
	// In the run, a handler may have subscribed between the last turn of a loop and its close.
	if loop == nil || loop.isClosed() {
		return
	}
	loop.drain() // a timer may be what subscribes
	waiting := loop.replay.waitingFeeds
	i := slices.IndexFunc(waiting, func(feed *replayFeed) bool {
		return feed.sub.stream.hub.Cluster == s.Cluster && s.hasKey(feed.sub.stream.key)
	})
	if i < 0 {
		loop.Lose(fmt.Errorf("it watched %s then, and does not now", s.Key))
		return
	}
	feed := waiting[i]
	loop.replay.waitingFeeds = slices.Delete(waiting, i, i+1)
	if !feed.sub.stopped.Load() {
		s.attach(feed)
	}
}

// attach fills the feed's stream with the current objects, and only then adds the subscription,
// which so gets them as its initial state.
func (s *recordedStream) attach(feed *replayFeed) {
	feed.recorded = s
	s.feeds = append(s.feeds, feed)
	for name, object := range s.objects {
		feed.apply(name, object, Event{})
	}
	feed.sub.stream.state = s.state
	feed.sub.stream.add(feed.sub)
}
