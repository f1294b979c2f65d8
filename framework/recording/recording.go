// Package recording writes the journal of a run to a file, and reads the life of an object back from it.
// Package engine judges such a file again.
//
// A recording holds whole objects, pod specs included. It holds no value or annotation of a Secret or ConfigMap,
// and has the run's secrets withheld from every other field.
package recording

import (
	"cmp"
	"context"
	"errors"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/access"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/framework/internal/journalfile"
	"github.com/plimsoll/plimsoll/internal/ownfile"
)

const (
	// FileName is what a recording is called in a report's folder.
	FileName = "recording.zst"
	// DefaultLimit is the size at which a recording ends, in bytes.
	DefaultLimit = 1 << 30
)

// Options say what to record.
type Options struct {
	// RunID ties the recording to its report.
	RunID string
	// Limit is the most bytes that the file may have. Default: DefaultLimit.
	Limit int64
}

// Recorder records the journal that an environment shares with its peers.
type Recorder struct {
	env    *framework.Env
	file   *os.File
	writer *journalfile.Writer
	loop   *hub.Loop
	// stops end the recording of processes' requests.
	stops []func()
}

var (
	nothing  = framework.NewView(func(*unstructured.Unstructured) struct{} { return struct{}{} }, "metadata.name")
	warnings = framework.NewView(func(*corev1.Event) struct{} { return struct{}{} }, "type")
)

// Start makes a new file that only the user can read, and records into it every measurement that is started from now on.
// It also records Warning Events, where it may watch them, and the writes and refusals of processes.
func Start(env *framework.Env, path string, options Options) (*Recorder, error) {
	file, err := ownfile.Create(path, ownfile.Private)
	if err != nil {
		return nil, err
	}
	writer, err := journalfile.NewWriter(file, cmp.Or(options.Limit, DefaultLimit), env.Redactor())
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	journal := access.Hub(env).Journal()
	journal.Record(writer)
	r := &Recorder{env: env, file: file, writer: writer, loop: access.Scope(env).NewLoop()}
	for _, peer := range env.Peers() {
		note := hub.ClusterNote{Run: options.RunID, Name: peer.Name(), NamespacePrefix: peer.Options().NamespacePrefix}
		if peer.Options().PrometheusURL != "" {
			note.PrometheusURL = "http://127.0.0.1:0" // a replay needs to know only that there was one
		}
		journal.Note(journalfile.Cluster, 0, note)
		r.subscribe(peer, access.Key(warnings, framework.Query{FieldSelector: "type=Warning"}))
		r.stops = append(r.stops, r.followProcesses(peer))
	}
	return r, nil
}

// subscribe keeps a watch open, and so recorded, until Close.
func (r *Recorder) subscribe(env *framework.Env, key hub.Key) *hub.Subscription {
	return access.Hub(env).Subscribe(r.loop, key, func(hub.Event) {})
}

// Add records the objects that a query selects, whether or not a measurement asks for them.
// It returns once their initial state is recorded.
func (r *Recorder) Add(ctx context.Context, query framework.Query) error {
	return r.subscribe(cmp.Or(query.On, r.env), access.Key(nothing, query)).Sync(ctx)
}

// Begin marks where a replay starts the measurements that it adds.
func (r *Recorder) Begin() { access.Hub(r.env).Journal().Note(journalfile.Began, 0, nil) }

// Acted marks where the timeouts of those measurements begin to run, if that is before Finish.
func (r *Recorder) Acted() { access.Hub(r.env).Journal().Note(journalfile.Acted, 0, nil) }

// Finish catches up with every recorded watch, and marks where a replay reads the measurements that it adds.
// Their rules on history can pass only if prove is called too, before the environment is closed.
func (r *Recorder) Finish(ctx context.Context) (prove func(context.Context)) {
	implicit := access.Key(warnings, framework.Query{}).View // Events are slow to prove, and nobody asked for these
	var proofs []func(context.Context)
	for _, peer := range r.env.Peers() {
		proofs = append(proofs, access.Hub(peer).Checkpoint(ctx, func(key hub.Key) bool { return key.View != implicit }))
	}
	access.Hub(r.env).Journal().Note(journalfile.Finished, 0, nil)
	return func(ctx context.Context) {
		for _, prove := range proofs {
			prove(ctx)
		}
	}
}

// Close ends the recording. An error says why it is not whole, such as its limit or a full disk. Call it once.
func (r *Recorder) Close() error {
	for _, stop := range r.stops {
		stop()
	}
	r.loop.Close()
	return errors.Join(r.writer.Close(), r.file.Close())
}
