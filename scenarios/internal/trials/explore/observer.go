package explore

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/processes"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/redact"
	"github.com/plimsoll/plimsoll/scenarios/internal/trials/explore/state"
)

// observer follows what one trial does to its cluster. Only noteRequest may be called beside its other methods.
type observer struct {
	reader   clusters.ChangeReader
	redactor *redact.Redactor
	process  string
	// start is the revision at which the trial began, and upTo the one that seen is of.
	start, upTo int64
	seen        state.Observation
	changed     map[clusters.ObjectRef]bool

	mu sync.Mutex
	// stage counts the process's `settle` steps that have ended.
	stage  int
	writes []write
}

// write is a request of the process that changed something.
type write struct {
	processes.Request
	stage int
	// These are filled in by [observer.describedWrites]. object is zero if the write did not leave one.
	object        clusters.ObjectRef
	change        clusters.ChangeType
	before, after json.RawMessage
}

func (o *observer) begin(reader clusters.ChangeReader, revision int64) {
	o.reader, o.start, o.upTo = reader, revision, revision
	o.changed = map[clusters.ObjectRef]bool{}
	o.seen.Objects, o.seen.Initial = map[clusters.ObjectRef]json.RawMessage{}, map[clusters.ObjectRef]json.RawMessage{}
}

func (o *observer) noteRequest(request processes.Request) {
	if request.Process != o.process || !request.DoesWork() || !request.Changed {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes = append(o.writes, write{Request: request, stage: o.stage})
}

// nextStage returns the number of the stage that begins.
func (o *observer) nextStage() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stage++
	return o.stage
}

func (o *observer) writesSoFar() []write {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.writes)
}

// attemptAt describes the work that a fault cut short, at a write in a stage.
func (o *observer) attemptAt(hit processes.Request, stage int) state.Attempt {
	attempt := state.Attempt{Namespace: hit.Namespace, Name: hit.Name, Revisions: map[int64]bool{}}
	for _, w := range o.writesSoFar() {
		revision, err := strconv.ParseInt(w.ResourceVersion, 10, 64)
		if err == nil && w.stage == stage {
			attempt.Revisions[revision] = true
		}
	}
	return attempt
}

// observe returns all that has happened up to now. Later calls do not change what it returned.
func (o *observer) observe(ctx context.Context) (state.Observation, error) {
	if err := o.catchUp(ctx); err != nil {
		return state.Observation{}, fmt.Errorf("reading the cluster's changes: %w", err)
	}
	now := o.seen
	now.Objects, now.Initial, now.Written = maps.Clone(now.Objects), maps.Clone(now.Initial), map[types.UID]bool{}
	for _, w := range o.writesSoFar() {
		now.Written[w.UID] = true
	}
	return now, nil
}

func (o *observer) catchUp(ctx context.Context) error {
	changes, upTo, err := o.reader.Changes(ctx, o.upTo)
	if err != nil {
		return err
	}
	changes = slices.DeleteFunc(changes, clusters.Change.IsHousekeeping)
	changed := map[clusters.ObjectRef]bool{}
	var older []clusters.ObjectRef
	for _, change := range changes {
		isFirst := !o.changed[change.ObjectRef] && !changed[change.ObjectRef]
		if isFirst && change.Type != clusters.Created {
			older = append(older, change.ObjectRef)
		}
		changed[change.ObjectRef] = true
	}
	initial, err := o.read(ctx, o.start, older...)
	if err != nil {
		return err
	}
	current, err := o.read(ctx, upTo, slices.Collect(maps.Keys(changed))...)
	if err != nil {
		return err
	}
	o.upTo, o.seen.Changes = upTo, append(o.seen.Changes, changes...)
	maps.Copy(o.changed, changed)
	maps.Copy(o.seen.Initial, initial)
	maps.DeleteFunc(o.seen.Objects, func(ref clusters.ObjectRef, _ json.RawMessage) bool { return changed[ref] })
	maps.Copy(o.seen.Objects, current)
	return nil
}

func (o *observer) read(ctx context.Context, revision int64, refs ...clusters.ObjectRef) (map[clusters.ObjectRef]json.RawMessage, error) {
	objects, err := o.reader.ReadObjects(ctx, refs, revision)
	for ref, data := range objects {
		objects[ref] = state.Compact(ref, data)
		o.redactor.JSON(objects[ref]) // it learns the object's secrets, which a finding might quote
	}
	return objects, err
}

// describedWrites returns the writes so far, each with its object as it was before and after.
func (o *observer) describedWrites(ctx context.Context) ([]write, error) {
	byVersion := map[string]clusters.Change{}
	for _, change := range o.seen.Changes {
		byVersion[strconv.FormatInt(change.Revision, 10)] = change
	}
	writes := o.writesSoFar()
	for i, w := range writes {
		change, found := byVersion[w.ResourceVersion]
		if !found {
			continue
		}
		before, err := o.read(ctx, change.Revision-1, change.ObjectRef)
		if err != nil {
			return nil, err
		}
		after, err := o.read(ctx, change.Revision, change.ObjectRef)
		if err != nil {
			return nil, err
		}
		writes[i].object, writes[i].change = change.ObjectRef, change.Type
		writes[i].before, writes[i].after = before[change.ObjectRef], after[change.ObjectRef]
	}
	return writes, nil
}

func nodeNames(ctx context.Context, cluster clusters.Cluster) (map[string]bool, error) {
	client, err := kube.New(kube.ObserverConfig(cluster), kube.Options{})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	reply, err := client.Do(ctx, kube.Request{Method: http.MethodGet, Path: "/api/v1/nodes", Accept: kube.AcceptMetadataList})
	if err != nil {
		return nil, err
	}
	var nodes metav1.PartialObjectMetadataList
	err = kube.Decode(reply.Body, &nodes)
	names := map[string]bool{}
	for _, node := range nodes.Items {
		names[node.Name] = true
	}
	return names, err
}
