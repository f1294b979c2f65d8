package hub

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/framework/internal/tape"
	"github.com/plimsoll/plimsoll/reports"
)

var errClosed = errors.New("the environment is closed")

// Event is one change to a stream. Old and New are values made by the View, or nil.
type Event struct {
	Old, New         any
	At, Earliest     time.Time
	Initial, Partial bool
	// Version is 0 unless the event came from a watch, with a version that can be compared.
	Version uint64
	uid     uint64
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
	objects holdings
	digest  digest
	subs    []*Subscription
	listed  bool
	stopped bool
	state   streamState
	// lastError explains a stream that is behind.
	lastError error
	progress
}

// streamState is what subscribers are told beside events.
type streamState struct {
	synced, served bool
	// spell is the open blind spell. It is replaced, never changed.
	spell *reports.BlindSpell
	// refusal is an error that trying again will not mend.
	refusal error
}

func newStream(h *Hub, key Key) (*Stream, error) {
	key, selector, err := key.normalize()
	return &Stream{
		hub: h, mu: &h.journal.mu, key: key, selector: selector, objects: holdings{},
		kind: schema.FromAPIVersionAndKind(key.APIVersion, key.Kind).GroupKind(),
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
	for _, e := range s.objects.sorted() {
		sub.loop.deliver(sub, Event{New: e.value, At: now, Earliest: now, Initial: true, uid: e.uid})
	}
	sub.tell(s.state, now)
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
	s.note(tape.Closed, s.hub.journal.now(), nil)
	s.stopped = true
}

// Put adds or updates an object, by an event that arrived at that time. A lateSince
// that is not zero says that the event was held up, and may be as old as that.
func (s *Stream) Put(r Record, at, lateSince time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(r, s.stamp(r.ResourceVersion, at, lateSince))
	s.reached(r.ResourceVersion)
}

// Delete removes an object. See Put.
func (s *Stream) Delete(r Record, at, lateSince time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delete(objectName{r.Namespace, r.Name}, s.stamp(r.ResourceVersion, at, lateSince))
	s.reached(r.ResourceVersion)
}

func (s *Stream) put(r Record, event Event) {
	name := objectName{r.Namespace, r.Name}
	next := entry{uid: fingerprint(string(r.UID)), print: fingerprint(r.ResourceVersion), value: r.Value}
	switch held, ok := s.objects.get(name); {
	case !ok:
	case held.uid != next.uid:
		s.delete(name, event)
	case held.print == next.print && r.ResourceVersion != "":
		return
	default:
		s.digest.remove(held.print)
		event.Old = held.value
	}
	s.objects.set(name, next)
	s.digest.add(next.print)
	if s.recorded() {
		s.noteChange(tape.Put, r.whole, event)
	}
	event.New, event.uid = r.Value, next.uid
	s.publish(event)
}

func (s *Stream) delete(name objectName, event Event) {
	if old, ok := s.objects.get(name); ok {
		s.objects.remove(name)
		s.digest.remove(old.print)
		if s.recorded() {
			s.noteDeletion(name, event)
		}
		event.Old, event.uid = old.value, old.uid
		s.publish(event)
	}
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
	event := Event{Initial: !s.listed}
	if s.listed {
		// A kind that has only just come to be served had no history to lose, unless the look-out for it was blind.
		if s.state.served || s.state.spell != nil && resourceVersion != "" {
			s.beginSpell(relist, since, true)
		}
	}
	event.At = s.hub.journal.now()
	if event.Earliest = event.At; s.listed {
		event.Earliest, event.Partial = since, true
	}
	s.listed = true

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
	for _, r := range records {
		s.put(r, event)
	}
	s.endSpell()
	s.reached(resourceVersion)
}

// Ready tells subscribers that they have the initial state, and whether the cluster serves the kind.
func (s *Stream) Ready(served bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastError = nil
	s.setState(streamState{synced: true, served: served, spell: s.state.spell})
}

// Refuse reports an error that ends waits at once.
func (s *Stream) Refuse(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.state
	next.refusal = fmt.Errorf("watching %s: %w", s.key, err)
	s.setState(next)
}

// BeginSpell marks the stream as behind since that time, unless it is so already.
func (s *Stream) BeginSpell(cause string, since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.spell == nil && s.state.synced {
		s.beginSpell(cause, since, false)
	}
}

// EndSpell marks the stream as caught up.
func (s *Stream) EndSpell() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endSpell()
}

func (s *Stream) beginSpell(cause string, since time.Time, lossy bool) {
	next := s.state
	if next.spell != nil {
		since = next.spell.Started
	}
	next.spell = &reports.BlindSpell{Stream: s.key.String(), Cause: cause, Started: since, Lossy: lossy}
	s.setState(next)
}

func (s *Stream) endSpell() {
	if s.state.spell == nil {
		return
	}
	s.hub.recordSpell(endedAt(*s.state.spell, s.hub.journal.now()))
	next := s.state
	next.spell = nil
	s.setState(next)
}

func (s *Stream) openSpell() []reports.BlindSpell {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state.spell == nil {
		return nil
	}
	return []reports.BlindSpell{endedAt(*s.state.spell, s.hub.journal.now())}
}

func (s *Stream) setState(next streamState) {
	if next == s.state {
		return
	}
	s.state = next
	now := s.hub.journal.now()
	s.noteState(now)
	for _, sub := range s.subs {
		sub.tell(next, now)
	}
	s.wakeWaiters()
}

// Called tells subscribers of a request made for the stream.
func (s *Stream) Called(call Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.hub.journal.now()
	s.note(tape.Called, now, call)
	for _, sub := range s.subs {
		sub.called(call, now)
	}
}

func (s *Stream) failed(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastError = err
}

// explain adds the stream's name and last error to the reason why a wait for it ended.
func (s *Stream) explain(what string, cause error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastError != nil {
		return fmt.Errorf("%s %s: %w (last error: %w)", what, s.key, cause, s.lastError)
	}
	return fmt.Errorf("%s %s: %w", what, s.key, cause)
}
