package hub

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/framework/internal/tape"
)

// track is a recorded stream, with its objects as they stand, so that a subscription can begin at any entry.
type track struct {
	Opening
	player    *Player
	id        int
	objects   map[objectName]payload
	state     streamState
	followers []*follower
	caught    *markNote
	// proved is the version up to which nothing is missing. vouched stands in where versions cannot be compared.
	proved  uint64
	vouched bool
}

func (t *track) same(key Key) bool {
	key.View = nil
	return t.Key == key
}

// covers reports whether the track has every object that key selects, and all that is needed to pick them.
func (t *track) covers(key Key) bool {
	within := func(recorded, wanted string) bool { return recorded == "" || recorded == wanted }
	if t.APIVersion != key.APIVersion || t.Kind != key.Kind || t.FieldSelector != key.FieldSelector ||
		!within(t.Namespace, key.Namespace) || !within(t.Name, key.Name) {
		return false
	}
	recorded, err := labels.ParseToRequirements(t.LabelSelector)
	wanted, _ := labels.ParseToRequirements(key.LabelSelector) // the key is normal
	return err == nil && !slices.ContainsFunc(recorded, func(r labels.Requirement) bool { return !slices.ContainsFunc(wanted, r.Equal) })
}

func (t *track) play(e tape.Entry) error {
	switch e.Kind {
	case tape.Put, tape.Deleted:
		return t.change(e)
	case tape.State:
		return decodeThen(e, func(n stateNote) { t.become(n) })
	case tape.Called:
		return decodeThen(e, func(call Call) {
			for _, f := range t.followers {
				f.sub.stream.Called(call)
			}
		})
	case tape.Attached:
		return decodeThen(e, func(n attachNote) { t.attachRecorded(t.player.recorded[n.Loop]) })
	case tape.Caught:
		return decodeThen(e, func(n markNote) { t.caught = &n })
	case tape.Proved:
		return decodeThen(e, func(n markNote) { t.proved, t.vouched = max(t.proved, n.Version), true })
	default:
		t.close()
		return nil
	}
}

func (t *track) close() {
	for _, f := range t.followers {
		if loop := f.sub.loop; loop.Added() && !t.player.Lasting[t.id] {
			loop.Lose(f.sub.stream.key.unrecorded())
		}
	}
	for _, p := range t.objects {
		t.player.held -= len(p.data)
	}
	t.objects = nil
	delete(t.player.tracks, t.id)
}

func decodeThen[T any](e tape.Entry, use func(T)) error {
	var value T
	err := json.Unmarshal(e.Data, &value)
	if err == nil {
		use(value)
	}
	return err
}

func (t *track) become(n stateNote) {
	next := streamState{synced: n.Synced, served: n.Served, spell: n.Spell}
	if n.Spell != nil && t.state.spell != nil && n.Spell.Lossy == t.state.spell.Lossy && n.Spell.Cause == t.state.spell.Cause {
		next.spell = t.state.spell
	}
	if n.Refusal != "" {
		next.refusal = errors.New(n.Refusal)
	}
	t.state = next
	for _, f := range t.followers {
		s := f.sub.stream
		s.mu.Lock()
		s.setState(next)
		s.mu.Unlock()
	}
}

// Changed names the object of a Put or a Deleted.
func Changed(e tape.Entry) (Record, error) {
	if e.Kind == tape.Put {
		return payload{data: e.Data, protobuf: e.Flags&tape.Protobuf != 0}.header()
	}
	var n deletionNote
	err := json.Unmarshal(e.Data, &n)
	return Record{Identity: Identity{Namespace: n.Namespace, Name: n.Name}, ResourceVersion: n.ResourceVersion}, err
}

// Metadata decodes that of a Put's object.
func Metadata(e tape.Entry) (metav1.ObjectMeta, error) {
	return payload{data: e.Data, protobuf: e.Flags&tape.Protobuf != 0}.metadata()
}

func (t *track) change(e tape.Entry) error {
	changed, err := Changed(e)
	if err != nil {
		return err
	}
	name := objectName{changed.Namespace, changed.Name}
	event := Event{At: e.At, Earliest: e.At.Add(-e.Late), Initial: e.Flags&tape.Initial != 0, Partial: e.Flags&tape.Partial != 0}
	if !event.Initial && !event.Partial {
		event.Version = parseVersion(changed.ResourceVersion)
		t.proved = max(t.proved, event.Version)
	}
	held := t.objects[name]
	t.player.held -= len(held.data)
	if e.Kind == tape.Deleted {
		held = payload{}
		delete(t.objects, name)
	} else {
		held = payload{data: append(held.data[:0], e.Data...), protobuf: e.Flags&tape.Protobuf != 0}
		t.objects[name] = held
	}
	if t.player.held += len(held.data); t.player.held > maxHeld {
		return fmt.Errorf("more than %d GiB of objects exist at once", maxHeld>>30)
	}
	t.player.journal.stamp(e.At)
	for _, f := range t.followers {
		f.tell(name, held, event)
	}
	return nil
}

func (t *track) attachRecorded(c *cast) {
	if c == nil || c.loop.isClosed() { // a handler may subscribe between a close's turn and the close
		return
	}
	c.loop.Do(func() {}) // it may be a timer that subscribes
	at := slices.IndexFunc(c.waiting, func(f *follower) bool { return f.sub.stream.hub.Cluster == t.Cluster && t.same(f.sub.stream.key) })
	if at < 0 {
		c.loop.Lose(fmt.Errorf("it watched %s then, and does not now", t.Key))
		return
	}
	f := c.waiting[at]
	if c.waiting = slices.Delete(c.waiting, at, at+1); !f.sub.stopped.Load() {
		t.attach(f)
	}
}

func (t *track) attach(f *follower) {
	f.track, t.followers = t, append(t.followers, f)
	for name, p := range t.objects {
		f.tell(name, p, Event{})
	}
	f.sub.stream.state = t.state
	f.sub.stream.add(f.sub)
}

// tell passes on an object, or with no data its deletion.
func (f *follower) tell(name objectName, p payload, event Event) {
	s := f.sub.stream
	record, selected, err := f.decode(p)
	if err != nil {
		f.sub.loop.Lose(fmt.Errorf("a recorded %s cannot be read: %w", s.key.Kind, err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if selected && err == nil {
		s.put(record, event)
	} else {
		s.delete(name, event)
	}
}

func (f *follower) decode(p payload) (_ Record, selected bool, err error) {
	s := f.sub.stream
	if p.data == nil {
		return Record{}, false, nil
	}
	if f.filters {
		meta, err := p.metadata()
		if err != nil || !s.Selects(s.kind, meta.Namespace, meta.Name, meta.Labels) {
			return Record{}, false, err
		}
	}
	if p.protobuf && f.decoder.mask == nil {
		if len(s.key.View.Fields) > 0 {
			return Record{}, false, fmt.Errorf("%s was recorded as protobuf, in which this build cannot read the newest fields: put the measurement in the scenario", s.key)
		}
		object, err := s.key.Unstructured(p.data, true)
		if err != nil {
			return Record{}, false, err
		}
		if p.data, err = json.Marshal(object); err != nil {
			return Record{}, false, err
		}
		p.protobuf = false
	}
	record, err := f.decoder.record(p)
	return record, true, err
}

func (p payload) metadata() (metav1.ObjectMeta, error) {
	var object metav1.PartialObjectMetadata
	var err error
	if p.protobuf {
		err = object.ObjectMeta.Unmarshal(fieldAt(p.data, objectMetadata))
	} else {
		err = json.Unmarshal(p.data, &object)
	}
	return object.ObjectMeta, err
}
