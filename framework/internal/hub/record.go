package hub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/reports"
)

// The JSON of a recording's entries.
type (
	// ClusterNote has the settings that a fold may depend on.
	ClusterNote struct{ Run, Name, NamespacePrefix, PrometheusURL string }
	// Opening names a stream.
	Opening struct {
		Cluster string
		Key
	}
	stateNote struct {
		Synced, Served bool
		Spell          *reports.BlindSpell `json:",omitempty"`
		Refusal        string              `json:",omitempty"`
	}
	deletionNote struct{ Namespace, Name, ResourceVersion string }
	attachNote   struct{ Loop int }
	markNote     struct {
		Version uint64
		Began   time.Time `json:",omitzero"`
	}
	actNote struct {
		Cluster, Topic string
		Act            any `json:",omitempty"`
	}
)

// Record has the journal write its entries from now on. Streams that are open already stay unrecorded.
func (j *Journal) Record(writer *journalfile.Writer) { j.file.Store(writer) }

// Recording reports whether entries are written.
func (j *Journal) Recording() bool { return j.file.Load() != nil }

// NextID numbers a stream, a loop or a gather for the recording. Without one it is 0.
func (j *Journal) NextID() int {
	if !j.Recording() {
		return 0
	}
	return int(j.ids.Add(1))
}

// Note records an entry that no loop takes.
func (j *Journal) Note(kind journalfile.Kind, id int, value any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.note(kind, id, j.now(), value)
}

// redactor is that of the recording, which must be on.
func (j *Journal) redactor() *redact.Redactor { return j.file.Load().Redactor() }

// note records a value as JSON, and reports whether a secret was withheld from it.
// It needs the journal's lock, and the time of its latest entry.
func (j *Journal) note(kind journalfile.Kind, id int, at time.Time, value any) (withheld bool) {
	writer := j.file.Load()
	if writer == nil {
		return false
	}
	e := journalfile.Entry{Kind: kind, ID: id, At: at}
	if value != nil {
		data, err := json.Marshal(value)
		if err != nil {
			e.Kind = journalfile.Lost
		}
		e.Data = writer.Redactor().JSON(data)
		withheld = !bytes.Equal(e.Data, data)
	}
	writer.Add(e)
	if withheld && kind == journalfile.Turn {
		// The replay would take the turn with other values than the run did.
		writer.Add(journalfile.Entry{Kind: journalfile.Lost, ID: id, At: at})
	}
	return withheld
}

// noteAct records one of the run's own acts. It needs the journal's lock.
func (h *Hub) noteAct(at time.Time, topic string, value any) {
	if withheld := h.journal.note(journalfile.Announced, 0, at, actNote{h.Cluster, topic, value}); !withheld {
		return
	}
	for _, l := range h.listeners[topic] {
		if l.loop.id != 0 {
			h.journal.note(journalfile.Lost, l.loop.id, at, nil)
		}
	}
}

// recorded needs the lock. It is false after the stream's end, when its feed may still hand in an event.
func (s *Stream) recorded() bool { return s.id != 0 && !s.stopped }

func (s *Stream) note(kind journalfile.Kind, at time.Time, value any) {
	if s.recorded() {
		s.hub.journal.note(kind, s.id, at, value)
	}
}

func (s *Stream) noteMark(kind journalfile.Kind, mark markNote) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(kind, s.hub.journal.now(), mark)
}

func (s *Stream) noteChange(kind journalfile.Kind, p payload, event Event) {
	e := journalfile.Entry{Kind: kind, ID: s.id, At: event.At, Late: event.Late, Data: p.data}
	if p.protobuf {
		e.Flags |= journalfile.Protobuf
	}
	if event.Initial {
		e.Flags |= journalfile.Initial
	}
	if event.Net {
		e.Flags |= journalfile.Partial
	}
	s.hub.journal.file.Load().Add(e)
}

func (s *Stream) noteDeletion(name objectName, event Event) {
	redactor := s.hub.journal.redactor()
	note := deletionNote{redactor.Text(name.namespace), redactor.Text(name.name), formatVersion(event.Version)}
	data, _ := json.Marshal(note) // strings always encode
	s.noteChange(journalfile.Deleted, payload{data: data}, event)
}

// noteSchema records a schema as plain text. As JSON, the redactor would take the type of a field named password for a password.
func (s *Stream) noteSchema(schema string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if journal := s.hub.journal; s.recorded() {
		data := []byte(journal.redactor().Text(schema))
		journal.file.Load().Add(journalfile.Entry{Kind: journalfile.Schema, ID: s.id, At: journal.now(), Data: data})
	}
}

func (s *Stream) noteState(at time.Time) {
	n := stateNote{Synced: s.state.synced, Served: s.state.served, Spell: s.state.spell}
	if s.state.refusal != nil {
		n.Refusal = s.state.refusal.Error()
	}
	s.note(journalfile.State, at, n)
}

// noteAttached records a subscription, or that its loop cannot be replayed.
func (s *Stream) noteAttached(loop *Loop, at time.Time) {
	switch j := s.hub.journal; {
	case loop.id == 0:
	case j != loop.hub.journal:
		go loop.hub.journal.Note(journalfile.Lost, loop.id, nil) // two journals' locks have no order
	case s.id != 0:
		s.note(journalfile.Attached, at, attachNote{loop.id})
	case s.feed != nil:
		j.note(journalfile.Lost, loop.id, at, nil)
	}
}

// Checkpoint catches up with every recorded stream that keep accepts, so that a replay can gather there too.
// The function that it returns proves their history.
func (h *Hub) Checkpoint(ctx context.Context, keep func(Key) bool) (prove func(context.Context)) {
	h.mu.Lock()
	streams := slices.SortedFunc(maps.Values(h.streams), func(a, b *Stream) int { return cmp.Compare(a.id, b.id) })
	h.mu.Unlock()
	loop := h.NewLoop()
	var catchUps, proofs sync.WaitGroup
	proving, stop := context.WithCancel(context.Background())
	for _, s := range streams {
		if s.id == 0 || !keep(s.key) {
			continue
		}
		sub := h.Subscribe(loop, s.key, func(Event) {}) // which keeps the stream open
		catchUps.Go(func() {
			began := h.Now()
			if mark, err := sub.CatchUp(ctx); err == nil {
				sub.stream.noteMark(journalfile.Caught, markNote{mark.Version, began})
				proofs.Go(func() { _ = sub.Prove(proving, mark) }) // only a proof is recorded
			}
		})
	}
	catchUps.Wait()
	return func(ctx context.Context) {
		defer loop.Close()
		defer stop()
		defer context.AfterFunc(ctx, stop)()
		proofs.Wait()
	}
}
