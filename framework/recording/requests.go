package recording

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	// requestsTopic is the topic under which a recording has the writes and refusals of processes.
	requestsTopic = "requests of processes"
	// requestLag is how long a request waits to be placed in a history. A process may act on an object before the run's own watch shows it.
	requestLag = 10 * time.Second
)

// followProcesses records the requests of a cluster's processes until stop.
func (r *Recorder) followProcesses(env *framework.Env) (stop func()) {
	h := access.Hub(env)
	h.Listen(r.loop, requestsTopic, func(any) {}) // only a topic with a listener is recorded
	return env.Options().Processes.Follow(func(request processes.Request) { h.Announce(requestsTopic, request) })
}

// request is one recorded request of a process.
type request struct {
	processes.Request
	cluster string
}

// decodeRequest returns nil for an announcement on any other topic.
func decodeRequest(announced []byte) (*request, error) {
	var note struct {
		Cluster, Topic string
		Act            json.RawMessage
	}
	if err := json.Unmarshal(announced, &note); err != nil || note.Topic != requestsTopic {
		return nil, err
	}
	r := &request{cluster: note.Cluster}
	return r, json.Unmarshal(note.Act, &r.Request)
}

// takeRequest places the requests that have waited long enough.
func (t *tracer) takeRequest(r *request) {
	if r.Kind != "" {
		t.kinds[r.Base()] = r.Kind
	}
	t.requests = append(t.requests, r)
	for r.At.Sub(t.requests[0].At) > requestLag {
		t.placeRequest(t.requests[0])
		t.requests = t.requests[1:]
	}
}

// noteKind guesses which resource a kind has, for the requests that name only the resource.
func (t *tracer) noteKind(kind string) {
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	t.kinds[plural.Resource] = cmp.Or(t.kinds[plural.Resource], kind)
}

// placeRequest adds a request to the life of its object, or to that of the object's owner.
func (t *tracer) placeRequest(r *request) {
	object := reports.Object{Cluster: r.cluster, Kind: t.kindOf(r), Namespace: r.Namespace, Name: r.Name}
	of := t.lifeOf(object)
	switch {
	case of != nil:
		of.changed = true
	case !t.Children, r.Taken && r.IsHousekeeping(): // an Event has its own entry
		return
	case t.seen[object] != nil:
		of = t.seen[object].of
	default:
		of = cmp.Or(t.owners[r.Owner.UID], t.written[object])
	}
	if of == nil {
		return
	}
	if r.UID != "" {
		t.written[object], t.owners[r.UID] = of, of
	}
	of.Entries = append(of.Entries, r.entry(t.Discreet))
}

func (t *tracer) kindOf(r *request) string {
	if kind := cmp.Or(r.Kind, t.kinds[r.Base()]); kind != "" {
		return kind
	}
	for _, asked := range t.Objects {
		if isKind(r.Base(), asked.Kind) {
			return asked.Kind
		}
	}
	return r.Base()
}

// entry leaves the server's message out if it is to be discreet, as that may quote any value.
func (r *request) entry(discreet bool) reports.HistoryEntry {
	entry := reports.HistoryEntry{At: r.At, What: "write", Text: fmt.Sprintf("%s-%d %s: %s", r.Process, r.Replica, r.Request, r.Outcome())}
	switch {
	case r.IsRefused() && !r.Taken:
		entry.What = "refused"
	case !r.Writes():
		entry.What = "read"
	}
	if r.Fault != "" {
		entry.Text += " (hit by " + r.Fault + ")"
	}
	if r.Message != "" && !discreet {
		entry.Text += ": " + r.Message
	}
	return entry
}
