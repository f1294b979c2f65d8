package processes

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/times"
)

// feed has the changes of all objects of a cluster since it was opened.
type feed interface {
	// next returns those since its last call.
	next(ctx context.Context) ([]clusters.Change, error)
	close()
}

func openFeed(ctx context.Context, cluster clusters.Cluster) (feed, error) {
	reader, readsStorage := cluster.(clusters.ChangeReader)
	if !readsStorage {
		return openWatchFeed(ctx, cluster)
	}
	revision, err := reader.Revision(ctx)
	return &storageFeed{reader, revision}, err
}

// storageFeed reads the history that the cluster's storage keeps.
type storageFeed struct {
	reader   clusters.ChangeReader
	revision int64
}

func (f *storageFeed) next(ctx context.Context) (changes []clusters.Change, err error) {
	changes, f.revision, err = f.reader.Changes(ctx, f.revision)
	return changes, err
}

func (*storageFeed) close() {}

// watchFeed watches the metadata of every kind that is served when it is opened, as far as the run may.
type watchFeed struct {
	client   *kube.Client
	stop     context.CancelFunc
	watching sync.WaitGroup

	mu      sync.Mutex
	changes []clusters.Change
	err     error
}

func openWatchFeed(ctx context.Context, cluster clusters.Cluster) (feed, error) {
	client, err := kube.New(kube.ObserverConfig(cluster), kube.Options{})
	if err != nil {
		return nil, err
	}
	f := &watchFeed{client: client}
	ctx, f.stop = context.WithCancel(ctx)
	resources, err := client.Discovery().All(ctx)
	if len(resources) > 0 { // an aggregated server that is down changes nothing
		err = f.watchAll(ctx, resources)
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// watchAll returns once no later change can be missed.
func (f *watchFeed) watchAll(ctx context.Context, resources []*kube.Resource) error {
	var listing errgroup.Group
	for _, resource := range resources {
		if !resource.Allows("watch") || kube.IsHousekeepingKind(resource.Group(), resource.Kind) {
			continue
		}
		listing.Go(func() error {
			version, err := f.currentVersion(ctx, resource)
			if err == nil {
				f.watching.Go(func() { f.follow(ctx, resource, version) })
			}
			return unlessUnwatchable(err)
		})
	}
	return listing.Wait()
}

func unlessUnwatchable(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (f *watchFeed) currentVersion(ctx context.Context, resource *kube.Resource) (string, error) {
	request := kube.Request{Method: http.MethodGet, Path: resource.Path("", ""), Query: "limit=1", Accept: kube.AcceptMetadataList}
	reply, err := f.client.Do(ctx, request)
	if err != nil {
		return "", err
	}
	var list metav1.PartialObjectMetadataList
	err = kube.Decode(reply.Body, &list)
	return list.ResourceVersion, err
}

// follow keeps a watch open. Where one ends, a change may have been missed, which counts as a change.
func (f *watchFeed) follow(ctx context.Context, resource *kube.Resource, version string) {
	for {
		err := f.watch(ctx, resource, version)
		if unlessUnwatchable(err) == nil || !times.Sleep(ctx, kube.FirstPause) {
			return
		}
		ended := clusters.Change{ObjectRef: clusters.ObjectRef{Group: resource.Group(), Kind: resource.Kind}}
		version, err = f.currentVersion(ctx, resource)
		f.add(ended, unlessUnwatchable(err))
		if err != nil {
			return
		}
	}
}

// watch always ends with an error.
func (f *watchFeed) watch(ctx context.Context, resource *kube.Resource, version string) error {
	const accept = kube.JSON + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1," + kube.JSON
	query := url.Values{"watch": {"true"}, "resourceVersion": {version}}.Encode()
	response, err := f.client.Open(ctx, kube.Request{Method: http.MethodGet, Path: resource.Path("", ""), Query: query, Accept: accept})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	types := map[watch.EventType]clusters.ChangeType{
		watch.Added: clusters.Created, watch.Modified: clusters.Updated, watch.Deleted: clusters.Deleted,
	}
	for events := json.NewDecoder(response.Body); ; {
		var event struct {
			Type   watch.EventType
			Object struct {
				Metadata struct{ Namespace, Name string }
			}
		}
		if err := events.Decode(&event); err != nil {
			return err
		}
		if changeType, isChange := types[event.Type]; isChange {
			meta := event.Object.Metadata
			object := clusters.ObjectRef{Group: resource.Group(), Kind: resource.Kind, Namespace: meta.Namespace, Name: meta.Name}
			f.add(clusters.Change{ObjectRef: object, Type: changeType}, nil)
		}
	}
}

func (f *watchFeed) add(change clusters.Change, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.changes = append(f.changes, change)
	if f.err == nil {
		f.err = err
	}
}

func (f *watchFeed) next(context.Context) ([]clusters.Change, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changes := f.changes
	f.changes = nil
	return changes, f.err
}

func (f *watchFeed) close() {
	f.stop()
	f.watching.Wait()
	f.client.Close()
}
