package local

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/etcd"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
	"github.com/plimsoll/plimsoll/internal/kube"
)

const (
	// registry is the prefix of every object's key in etcd.
	registry = "/registry/"
	// nodePortsPrefix holds the record of the node ports that Services have.
	nodePortsPrefix = registry + "ranges/"
	maxHistoryBytes = 256 << 20
)

// isOwnLease reports whether a key holds a lease of the control plane or of a node.
func isOwnLease(key string) bool {
	if name, inSystem := strings.CutPrefix(key, registry+"leases/kube-system/"); inSystem {
		return leads(name) || name == probeLease || strings.HasPrefix(name, "apiserver-")
	}
	return strings.HasPrefix(key, registry+"leases/kube-node-lease/") || strings.HasPrefix(key, registry+"peerserverleases/")
}

func (c *cluster) Revision(ctx context.Context) (int64, error) {
	store, err := c.etcd()
	if err != nil {
		return 0, err
	}
	return store.Revision(ctx)
}

func (c *cluster) Changes(ctx context.Context, after int64) (changes []clusters.Change, upTo int64, err error) {
	store, err := c.etcd()
	if err != nil {
		return nil, 0, err
	}
	upTo, err = store.Revision(ctx)
	if err != nil || upTo == after {
		return nil, upTo, err
	}
	events, err := store.History(ctx, []string{registry}, after, upTo, maxHistoryBytes)
	if err != nil {
		return nil, 0, err
	}
	for _, event := range events {
		if event.Revision > upTo || isOwnLease(event.Key) || strings.HasPrefix(event.Key, nodePortsPrefix) {
			continue
		}
		change, err := changeOf(event)
		if err != nil {
			return nil, 0, fmt.Errorf("reading %s from etcd: %w", event.Key, err)
		}
		changes = append(changes, change)
	}
	return changes, upTo, nil
}

func changeOf(event etcd.Event) (clusters.Change, error) {
	changeType, stored := clusters.Updated, event.After
	switch {
	case event.Created:
		changeType = clusters.Created
	case event.Deleted:
		changeType, stored = clusters.Deleted, event.Before
	}
	var object metav1.PartialObjectMetadata
	if err := kube.Decode(stored, &object); err != nil {
		return clusters.Change{}, err
	}
	kind := object.GroupVersionKind()
	if kind.Empty() { // protobuf has the kind in its envelope
		var envelope runtime.Unknown
		if err := kube.Decode(stored, &envelope); err != nil {
			return clusters.Change{}, err
		}
		kind = envelope.GroupVersionKind()
	}
	object.ManagedFields = nil
	return clusters.Change{
		ObjectRef: clusters.ObjectRef{Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name, Key: event.Key},
		Revision:  event.Revision,
		Type:      changeType,
		Meta:      object.ObjectMeta,
	}, nil
}

func (c *cluster) ReadObjects(
	ctx context.Context, refs []clusters.ObjectRef, revision int64,
) (map[clusters.ObjectRef]json.RawMessage, error) {
	store, err := c.etcd()
	if err != nil {
		return nil, err
	}
	served := sync.OnceValues(func() ([]*kube.Resource, error) { return c.servedKinds(ctx) })
	objects := map[clusters.ObjectRef]json.RawMessage{}
	for _, ref := range refs {
		stored, err := store.Get(ctx, ref.Key, revision)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", ref, err)
		}
		if stored == nil {
			continue
		}
		object, isWhole := asJSON(stored)
		if !isWhole {
			object, err = c.askServer(ctx, served, ref, revision)
		}
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", ref, err)
		}
		objects[ref] = object
	}
	return objects, nil
}

// asJSON converts a stored object. It cannot if the object's kind, or one of its fields, is newer than client-go.
func asJSON(stored []byte) (_ json.RawMessage, isWhole bool) {
	if stored[0] == '{' {
		return stored, true
	}
	var envelope runtime.Unknown
	if kube.Decode(stored, &envelope) != nil {
		return nil, false
	}
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode(stored, nil, nil)
	message, isSized := object.(interface{ Size() int })
	if err != nil || !isSized || message.Size() != len(envelope.Raw) {
		return nil, false
	}
	encoded, err := json.Marshal(object)
	return encoded, err == nil
}

// servedKinds leaves out a group that cannot be read, as it is an aggregated one, whose objects are not in etcd.
func (c *cluster) servedKinds(ctx context.Context) ([]*kube.Resource, error) {
	client, err := kube.New(c.supervisor, kube.Options{})
	if err != nil {
		return nil, err
	}
	defer client.Close()
	kinds, err := client.Discovery().All(ctx)
	if len(kinds) == 0 {
		return nil, err
	}
	return kinds, nil
}

// askServer reads an object that existed at a revision. Only a list can ask for the past.
func (c *cluster) askServer(
	ctx context.Context, served func() ([]*kube.Resource, error), ref clusters.ObjectRef, revision int64,
) (json.RawMessage, error) {
	kinds, err := served()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(kinds, func(r *kube.Resource) bool { return r.Group() == ref.Group && r.Kind == ref.Kind })
	if i < 0 {
		return nil, fmt.Errorf("%w its kind", kube.ErrNotServed)
	}
	query := url.Values{
		"fieldSelector":        {"metadata.name=" + ref.Name},
		"resourceVersion":      {strconv.FormatInt(revision, 10)},
		"resourceVersionMatch": {string(metav1.ResourceVersionMatchExact)},
	}
	body, err := c.get(ctx, programs.APIServer, kinds[i].Path(ref.Namespace, "")+"?"+query.Encode())
	if err != nil {
		return nil, err
	}
	var list unstructured.UnstructuredList // which gives each item its kind
	if err := list.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	if len(list.Items) == 0 {
		return nil, fmt.Errorf("the API server does not have it at revision %d", revision)
	}
	list.Items[0].SetResourceVersion("") // as in etcd
	return json.Marshal(list.Items[0].Object)
}
