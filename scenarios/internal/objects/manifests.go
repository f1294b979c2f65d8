package objects

import "sync"

// manifestStore keeps the latest manifest that the run wrote for each object, as JSON. It is safe for concurrent use.
type manifestStore struct{ byObject sync.Map }

type objectKey struct{ group, plural, namespace, name string }

type storedManifest struct {
	json []byte
	// applied says that [Client.Apply] wrote the manifest, and not a phase.
	applied bool
}

func (s *manifestStore) put(r *Resource, object *Meta, manifest storedManifest) {
	s.byObject.Store(objectKey{r.Group(), r.Plural, object.Namespace, object.Name}, manifest)
}

// get returns the zero value for an object that the run has not written.
func (s *manifestStore) get(r *Resource, object *Meta) storedManifest {
	found, _ := s.byObject.Load(objectKey{r.Group(), r.Plural, object.Namespace, object.Name})
	manifest, _ := found.(storedManifest)
	return manifest
}

// Remember keeps the manifest, as JSON, of an object that was not written by [Client.Apply]. [Client.Recreate] needs it.
func (c *Client) Remember(r *Resource, object *Meta, manifest []byte) {
	c.manifests.put(r, object, storedManifest{json: manifest})
}

// Manifest returns what [Client.Recreate] would create the object from, or nil.
func (c *Client) Manifest(r *Resource, object *Meta) []byte {
	return c.manifests.get(r, object).json
}
