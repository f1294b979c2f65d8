package local

import (
	"cmp"
	"context"
	"path"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// maxProofBytes bounds the changes that are read for a proof. On a kind as busy as that, a bookmark is the cheaper one.
const maxProofBytes = 4 << 20

var _ hub.ChangeLog = (*cluster)(nil)

// Changed reads etcd's history. That takes up to 100 ms, where a bookmark takes two seconds.
// etcd holds every kind, since the API server cannot reach an aggregated server from here.
func (c *cluster) Changed(ctx context.Context, resource *kube.Resource, namespace string, after, upTo uint64) ([][]byte, error) {
	store, err := c.etcd()
	if err != nil {
		return nil, err
	}
	events, err := store.History(ctx, keyPrefixes(resource, namespace), int64(after), int64(upTo), maxProofBytes)
	var changed [][]byte
	for _, event := range events {
		if !event.Created {
			changed = append(changed, event.Before)
		}
		if !event.Deleted {
			changed = append(changed, event.After)
		}
	}
	return changed, err
}

// keyPrefixes returns the places in etcd where the objects may be. Most built-in kinds are kept under their plural,
// and custom resources under their group.
func keyPrefixes(resource *kube.Resource, namespace string) []string {
	renamed := map[string]string{
		"nodes": "minions", "services": "services/specs", "endpoints": "services/endpoints",
		"replicationcontrollers": "controllers", "ingresses": "ingress",
	}
	folder := cmp.Or(renamed[resource.Plural], resource.Plural)
	if !resource.Namespaced {
		namespace = ""
	}
	return []string{
		path.Join(registry, folder, namespace) + "/",
		path.Join(registry, resource.Group(), resource.Plural, namespace) + "/",
	}
}
