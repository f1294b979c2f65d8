package hub

import (
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
)

var errClosed = errors.New("the environment is closed")

// Event is one change to a stream.
type Event struct {
	// Old and New are values made by the [View]. Old is nil for a new object, and New is nil for a deletion.
	Old, New any
	// At is when the event arrived. The change may have happened up to Late before that.
	At   time.Time
	Late time.Duration
	// Initial marks an object that existed when the subscription began.
	Initial bool
	// Net marks the net effect of changes that were not seen one by one.
	Net bool
	// Version is 0 unless the event came from a watch, with a version that can be compared.
	Version uint64

	// uid is the fingerprint of the object's UID.
	uid uint64
}

// Stream holds the current records of one selection, and tells its subscribers of every change.
type Stream struct {
	hub *Hub
	// id is the stream's number in the recording, or 0.
	id       int
	key      Key
	kind     schema.GroupKind
	selector labels.Selector
	feed     Feed

	// mu is the journal's lock.
	mu      *sync.Mutex
	objects store
	digest  digest
	subs    []*Subscription
	// listed is set after the first list.
	listed  bool
	stopped bool
	state   streamState
	// lastError is the feed's latest failure, which explains a stream that is behind.
	lastError error
	progress
	lagEstimate
}

func newStream(h *Hub, key Key) (*Stream, error) {
	key, selector, err := key.normalize()
	return &Stream{
		hub:      h,
		key:      key,
		kind:     schema.FromAPIVersionAndKind(key.APIVersion, key.Kind).GroupKind(),
		selector: selector,
		mu:       &h.journal.mu,
		objects:  store{},
	}, err
}

// Key returns what the stream selects, with the kind filled in.
func (s *Stream) Key() Key { return s.key }

// Selects reports whether an object belongs to the stream, leaving the field selector aside.
func (s *Stream) Selects(kind schema.GroupKind, namespace, name string, set map[string]string) bool {
	return kind == s.kind &&
		(s.key.Namespace == "" || namespace == "" || namespace == s.key.Namespace) &&
		(s.key.Name == "" || name == s.key.Name) &&
		s.selector.Matches(labels.Set(set))
}

func (s *Stream) add(sub *Subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subs = append(s.subs, sub)
	now := s.hub.journal.now()
	s.noteAttached(sub.loop, now)
	for _, object := range s.objects.sorted() {
		sub.loop.deliver(sub, Event{New: object.value, At: now, Initial: true, uid: object.uid})
	}
	sub.queueState(s.state, now)
}

func (s *Stream) remove(sub *Subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subs = slices.DeleteFunc(s.subs, func(other *Subscription) bool { return other == sub })
}

func (s *Stream) unused() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.subs) == 0
}

func (s *Stream) stop() {
	s.feed.Stop()
	for _, spell := range s.openSpell() {
		s.hub.recordSpell(spell)
	}
	s.Refuse(errClosed)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(journalfile.Closed, s.hub.journal.now(), nil)
	s.stopped = true
}

// Put adds or updates an object, by an event that arrived at that time. A lateSince
// that is not zero says that the event was held up, and may be as old as that.
func (s *Stream) Put(r Record, at, lateSince time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(r, s.newEvent(r.ResourceVersion, at, lateSince))
	s.advanceTo(r.ResourceVersion)
}

// Delete removes an object. See Put.
func (s *Stream) Delete(r Record, at, lateSince time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delete(objectName{r.Namespace, r.Name}, s.newEvent(r.ResourceVersion, at, lateSince))
	s.advanceTo(r.ResourceVersion)
}

func (s *Stream) put(r Record, event Event) {
	name := objectName{r.Namespace, r.Name}
	next := storedObject{uid: fingerprint(string(r.UID)), version: fingerprint(r.ResourceVersion), value: r.Value}
	old, exists := s.objects.get(name)
	switch {
	case !exists:
	case old.uid != next.uid: // another object has taken the name
		s.delete(name, event)
	case old.version == next.version && r.ResourceVersion != "": // a list repeats what the stream has
		return
	default:
		s.digest.remove(old.version)
		event.Old = old.value
	}
	s.objects.set(name, next)
	s.digest.add(next.version)
	if s.recorded() {
		s.noteChange(journalfile.Put, r.whole, event)
	}
	event.New, event.uid = r.Value, next.uid
	s.publish(event)
}

func (s *Stream) delete(name objectName, event Event) {
	old, exists := s.objects.get(name)
	if !exists {
		return
	}
	s.objects.remove(name)
	s.digest.remove(old.version)
	if s.recorded() {
		s.noteDeletion(name, event)
	}
	event.Old, event.uid = old.value, old.uid
	s.publish(event)
}

func (s *Stream) publish(event Event) {
	for _, sub := range s.subs {
		sub.loop.deliver(sub, event)
	}
}

// Replace brings the stream to the state of a list, and ends any blind spell. The first list is the
// initial state. A later one means that what happened between since and now was not seen.
func (s *Stream) Replace(records []Record, resourceVersion string, since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A kind that has only just come to be served had no history to lose, unless the stream was blind while it appeared.
	appearedUnseen := s.state.spell != nil && resourceVersion != ""
	if s.listed && (s.state.served || appearedUnseen) {
		s.beginSpell(relist, since, true)
	}
	now := s.hub.journal.now()
	event := Event{At: now, Initial: true}
	if s.listed {
		event = Event{At: now, Late: now.Sub(since), Net: true}
	}
	s.listed = true

	s.deleteAllBut(records, event)
	for _, r := range records {
		s.put(r, event)
	}
	s.endSpell()
	s.advanceTo(resourceVersion)
}

func (s *Stream) deleteAllBut(records []Record, event Event) {
	present := make(map[objectName]bool, min(len(records), s.digest.count))
	for _, r := range records {
		name := objectName{r.Namespace, r.Name}
		if old, ok := s.objects.get(name); ok && old.uid == fingerprint(string(r.UID)) {
			present[name] = true
		}
	}
	for name := range s.objects.sorted() {
		if !present[name] {
			s.delete(name, event)
		}
	}
}
