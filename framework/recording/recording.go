// Package recording writes the journal of a run to a file, and reads the life of an object back from it.
// [fold.Replay] judges such a file again.
//
// A recording holds whole objects, pod specs included. It holds no credential, and no value or annotation of a Secret or ConfigMap.
package recording

import (
	"cmp"
	"context"
	"errors"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/framework/internal/tape"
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
	writer *tape.Writer
	loop   *framework.Loop
}

var (
	nothing  = framework.NewView(func(*unstructured.Unstructured) struct{} { return struct{}{} }, "metadata.name")
	warnings = framework.NewView(func(*corev1.Event) struct{} { return struct{}{} }, "type")
)

// Start makes a new file that only the user can read, and records into it every measurement that is started from now on.
// It also records Warning Events, where it may watch them.
func Start(env *framework.Env, path string, options Options) (*Recorder, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	writer, err := tape.NewWriter(file, cmp.Or(options.Limit, DefaultLimit))
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	journal := env.Hub().Journal()
	journal.Record(writer)
	r := &Recorder{env: env, file: file, writer: writer, loop: env.NewLoop()}
	for _, peer := range env.Peers() {
		settings := peer.Options()
		if settings.PrometheusURL != "" {
			settings.PrometheusURL = "http://127.0.0.1:0" // a replay needs to know only that there was one
		}
		journal.Note(tape.Cluster, 0, hub.ClusterNote{Run: options.RunID, Name: peer.Name(), NamespacePrefix: settings.NamespacePrefix, PrometheusURL: settings.PrometheusURL})
		framework.Watch(r.loop, warnings, framework.Query{FieldSelector: "type=Warning", On: peer}, func(framework.Event[struct{}]) {})
	}
	return r, nil
}

// Add records the objects that a query selects, whether or not a measurement asks for them.
// It returns once their initial state is recorded.
func (r *Recorder) Add(ctx context.Context, query framework.Query) error {
	return framework.Watch(r.loop, nothing, query, func(framework.Event[struct{}]) {}).Sync(ctx)
}

// Begin marks where a replay starts the measurements that it adds.
func (r *Recorder) Begin() { r.env.Hub().Journal().Note(tape.Began, 0, nil) }

// Acted marks where the timeouts of those measurements begin to run, if that is before Finish.
func (r *Recorder) Acted() { r.env.Hub().Journal().Note(tape.Acted, 0, nil) }

// Finish catches up with every recorded watch, and marks where a replay reads the measurements that it adds.
// Their rules on history can pass only if prove is called too, before the environment is closed.
func (r *Recorder) Finish(ctx context.Context) (prove func(context.Context)) {
	implicit := warnings.Key(framework.Query{}).View // Events are slow to prove, and nobody asked for these
	var proofs []func(context.Context)
	for _, peer := range r.env.Peers() {
		proofs = append(proofs, peer.Hub().Checkpoint(ctx, func(key hub.Key) bool { return key.View != implicit }))
	}
	r.env.Hub().Journal().Note(tape.Finished, 0, nil)
	return func(ctx context.Context) {
		for _, prove := range proofs {
			prove(ctx)
		}
	}
}

// Close ends the recording. An error says why it is not whole, such as its limit or a full disk. Call it once.
func (r *Recorder) Close() error {
	r.loop.Close()
	return errors.Join(r.writer.Close(), r.file.Close())
}
