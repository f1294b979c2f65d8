package workloads

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/plimsoll/plimsoll/measurements/internal/timing"
)

const (
	scaleTimeout = 10 * time.Second
	scaleRetry   = 500 * time.Millisecond
)

// scale is the count that a custom resource asks for.
type scale struct {
	replicas int
	known    bool
	// problem is why it is not known.
	problem string
	// edits counts the changes to the object, so that an answer that one of them overtook is dropped.
	edits  int
	queued bool
}

// scaleReader reads the scale subresource, which cannot be watched, after each change of a spec.
type scaleReader struct {
	tracker *Tracker
	client  *rest.RESTClient
	wake    chan struct{}
	stopped context.Context
	stop    context.CancelFunc
	// queue belongs to the loop, and the rest to the worker.
	queue    []*workload
	resource string
	scalable bool
}

func newScaleReader(t *Tracker) (*scaleReader, error) {
	config := dynamic.ConfigFor(t.env.Config())
	config.AcceptContentTypes, config.Timeout = "application/json", scaleTimeout
	client, err := rest.UnversionedRESTClientFor(config)
	if err != nil {
		return nil, err
	}
	r := &scaleReader{tracker: t, client: client, wake: make(chan struct{}, 1)}
	r.stopped, r.stop = context.WithCancel(context.Background())
	t.env.Go(r.work)
	return r, nil
}

// refresh runs on the loop. An object with no generation may have changed its spec at any event.
func (r *scaleReader) refresh(w *workload, edited bool) {
	if !edited && w.owner.object.Value.generation != 0 {
		return
	}
	w.scale.known = false
	w.scale.edits++
	if !w.scale.queued {
		w.scale.queued, r.queue = true, append(r.queue, w)
	}
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *scaleReader) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.stopped.Done():
			return
		case <-r.wake:
		}
		var batch []*workload
		r.tracker.loop.Do(func() { batch, r.queue = r.queue, nil })
		for _, w := range batch {
			r.update(ctx, w)
		}
	}
}

func (r *scaleReader) update(ctx context.Context, w *workload) {
	t := r.tracker
	var asked *object
	var edits int
	t.loop.Do(func() { asked, edits, w.scale.queued = w.owner.object, w.scale.edits, false })
	replicas, err := r.read(ctx, asked)
	t.loop.Do(func() {
		switch {
		case edits != w.scale.edits || w.owner.deleted:
			return
		case err != nil:
			w.scale.problem = "cannot read its scale: " + err.Error()
			t.loop.After(scaleRetry, func() { r.refresh(w, true) })
		case replicas < 0:
			w.scale.problem = "it has no scale subresource and no spec.replicas, so the count must be given"
		default:
			w.scale.replicas, w.scale.known, w.scale.problem = replicas, true, ""
		}
		now := t.env.Now()
		t.update(w, timing.Moment{At: now})
		t.record(now, change{})
	})
}

func (r *scaleReader) read(ctx context.Context, o *object) (int, error) {
	src := &r.tracker.source
	get := func(request *rest.Request, into any) error {
		result := request.Do(ctx)
		if err := result.Error(); err != nil {
			return err
		}
		body, _ := result.Raw()
		return json.Unmarshal(body, into)
	}
	if r.resource == "" {
		var list metav1.APIResourceList
		if err := get(r.client.Get().AbsPath("apis", src.apiVersion), &list); err != nil {
			return 0, err
		}
		// Subresources can be of the same kind, and have longer names.
		for _, resource := range list.APIResources {
			if resource.Kind == src.name && (r.resource == "" || len(resource.Name) < len(r.resource)) {
				r.resource = resource.Name
			}
		}
		if r.resource == "" {
			return 0, fmt.Errorf("%s does not list the kind %s", src.apiVersion, src.name)
		}
		r.scalable = slices.ContainsFunc(list.APIResources, func(a metav1.APIResource) bool { return a.Name == r.resource+"/scale" })
	}
	if !r.scalable {
		return o.Value.desired, nil
	}
	var answer autoscalingv1.Scale
	request := r.client.Get().AbsPath("apis", src.apiVersion).NamespaceIfScoped(o.Namespace, o.Namespace != "")
	err := get(request.Resource(r.resource).Name(o.Name).SubResource("scale"), &answer)
	return int(answer.Spec.Replicas), err
}
