package kubelet

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/plimsoll/plimsoll/internal/kube"
	"github.com/plimsoll/plimsoll/internal/protofield"
	"github.com/plimsoll/plimsoll/internal/times"
)

const (
	pageSize = 500
	// watchLife is how long a watch lasts, and so how long one that has stalled can go unnoticed.
	watchLife = 5 * time.Minute
)

// apiObject is a pointer to one of Kubernetes' types.
type apiObject[T any] interface {
	*T
	metav1.Object
	Unmarshal([]byte) error
}

// watcher follows the objects of one resource, and keeps none of them.
//
// An informer would not do. It keeps every object, drops the fields that it does not know,
// and may wait half a minute after an outage of the API server.
type watcher[T any, P apiObject[T]] struct {
	client *kube.Client
	// selector is the part of the query that selects the objects.
	path, selector string
	// put is given each object that is new or has changed, also in protobuf. After a list, it gets them all.
	put func(object P, encoded []byte)
	// remove, if set, is told of each object that has gone.
	remove func(key types.NamespacedName)
	// known, if set, names the objects that put was given and remove was not.
	known func() []types.NamespacedName

	// version is the resource version to watch from. It is empty when a list is due.
	version string
}

func keyOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// start returns after the first list, and goes on in the background until ctx ends.
func (w *watcher[T, P]) start(ctx context.Context) {
	w.persist(ctx, w.list)
	go func() {
		for ctx.Err() == nil {
			if w.version == "" {
				w.persist(ctx, w.list)
			}
			w.persist(ctx, w.watch)
		}
	}()
}

// persist calls attempt until it succeeds or ctx ends.
func (w *watcher[T, P]) persist(ctx context.Context, attempt func(context.Context) error) {
	var backoff kube.Backoff
	for ctx.Err() == nil {
		err := attempt(ctx)
		if err == nil {
			return
		}
		log.Printf("%s: %v", w.path, err)
		times.Sleep(ctx, backoff.Next(err))
	}
}

func (w *watcher[T, P]) request(query url.Values) kube.Request {
	return kube.Request{Method: http.MethodGet, Path: w.path, Query: query.Encode() + "&" + w.selector, Accept: kube.Protobuf}
}

func (w *watcher[T, P]) list(ctx context.Context) error {
	gone := sets.New[types.NamespacedName]()
	if w.known != nil {
		gone.Insert(w.known()...)
	}
	var page metav1.ListMeta
	for more := true; more; more = page.Continue != "" {
		reply, err := w.client.Once(ctx, w.request(url.Values{"limit": {strconv.Itoa(pageSize)}, "continue": {page.Continue}}))
		if err != nil {
			return err
		}
		page, err = w.readPage(reply.Body, gone)
		if err != nil {
			return err
		}
	}
	for key := range gone {
		w.remove(key)
	}
	w.version = page.ResourceVersion
	return nil
}

// readPage puts the objects of one page of a list, and takes them out of gone.
func (w *watcher[T, P]) readPage(body []byte, gone sets.Set[types.NamespacedName]) (page metav1.ListMeta, err error) {
	list, err := unwrap(body)
	if err != nil {
		return page, err
	}
	for number, f := range protofield.All(list) {
		switch number {
		case listMetadata:
			if err := page.Unmarshal(f.Bytes()); err != nil {
				return page, err
			}
		case listItems:
			object := P(new(T))
			if err := object.Unmarshal(f.Bytes()); err != nil {
				return page, err
			}
			gone.Delete(keyOf(object))
			w.put(object, slices.Clone(f.Bytes())) // a part would keep the whole page in memory
		}
	}
	return page, nil
}

// watch returns nil when the server ends the watch, or when a list is due.
func (w *watcher[T, P]) watch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, watchLife+10*time.Second)
	defer cancel()
	response, err := w.client.Open(ctx, w.request(url.Values{
		"watch":               {"true"},
		"allowWatchBookmarks": {"true"},
		"resourceVersion":     {w.version},
		"timeoutSeconds":      {strconv.Itoa(int(watchLife.Seconds()))},
	}))
	if apierrors.IsResourceExpired(err) {
		w.version = ""
		return nil
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	stream := bufio.NewReaderSize(response.Body, 64<<10)
	for w.version != "" {
		event, err := readEvent(stream)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := w.handle(event); err != nil {
			return err
		}
	}
	return nil
}

func readEvent(stream io.Reader) (event metav1.WatchEvent, err error) {
	var size uint32
	if err := binary.Read(stream, binary.BigEndian, &size); err != nil {
		return event, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(stream, frame); err != nil {
		return event, err
	}
	err = event.Unmarshal(frame)
	return event, err
}

func (w *watcher[T, P]) handle(event metav1.WatchEvent) error {
	if watch.EventType(event.Type) == watch.Error { // as when the version is too old
		w.version = ""
		return nil
	}
	encoded, err := unwrap(event.Object.Raw)
	if err != nil {
		return err
	}
	object := P(new(T))
	if err := object.Unmarshal(encoded); err != nil {
		return err
	}
	w.version = object.GetResourceVersion()
	switch watch.EventType(event.Type) {
	case watch.Added, watch.Modified:
		w.put(object, encoded)
	case watch.Deleted:
		if w.remove != nil {
			w.remove(keyOf(object))
		}
	}
	return nil
}
