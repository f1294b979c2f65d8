package hub

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/kube"
)

// changeLogTimeout is how long a proof waits for the change log, before it asks for a bookmark.
const changeLogTimeout = time.Second

// ChangeLog is a cluster that can read the history in its own storage.
type ChangeLog interface {
	// Changed returns the objects of a resource that changed after one version and up to another, as they were stored
	// before and after each change. It may add later changes. An empty namespace means all.
	Changed(ctx context.Context, resource *kube.Resource, namespace string, after, upTo uint64) (objects [][]byte, err error)
}

// unchangedUpTo reports whether the change log shows no event for the stream between its version and a later one.
func (r *reflector) unchangedUpTo(ctx context.Context, version uint64) bool {
	from := r.stream.currentVersion()
	if r.client.changeLog == nil || from == 0 || from >= version {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, changeLogTimeout)
	defer cancel()
	resource, err := r.client.resource(ctx, r.stream.key)
	if err != nil {
		return false
	}
	changed, err := r.client.changeLog.Changed(ctx, resource, r.stream.key.Namespace, from, version)
	return err == nil && !slices.ContainsFunc(changed, r.stream.maySelect)
}

// maySelect is false only if the name or the labels of a stored object keep it out of the stream.
func (s *Stream) maySelect(stored []byte) bool {
	var object metav1.PartialObjectMetadata
	if err := kube.Decode(stored, &object); err != nil || object.Name == "" {
		return true
	}
	isConverted := object.APIVersion != "" && object.APIVersion != s.key.APIVersion // a webhook may then change the labels
	return isConverted || s.Selects(s.kind, object.Namespace, object.Name, object.Labels)
}
