package redact

import (
	"hash/maphash"
	"sync/atomic"
)

// cleanCache remembers parts of objects in which there was no secret. Most of an object is the same
// in its next version and in its siblings, and to hash a part costs far less than to search it.
type cleanCache struct {
	seed maphash.Seed
	// generation counts the secrets that were learned. Each makes the cache's entries stale.
	generation atomic.Uint64
	// slots hold keys. A new key replaces the one in its slot.
	slots [1 << 13]atomic.Uint64
}

// keyOf identifies a part by its content and by the name of its field.
func (c *cleanCache) keyOf(field, part string) uint64 {
	const odd = 0x9e3779b97f4a7c15
	return maphash.String(c.seed, part) + odd*(maphash.String(c.seed, field)+c.generation.Load())
}

func (c *cleanCache) slot(key uint64) *atomic.Uint64 { return &c.slots[key%uint64(len(c.slots))] }

// unlessClean calls search, which reports whether it found a secret, unless the part is known to have none.
func (r *Redactor) unlessClean(field, part string, search func() (found bool)) {
	if r == nil {
		search()
		return
	}
	key := r.clean.keyOf(field, part)
	if r.clean.slot(key).Load() != key && !search() {
		r.clean.slot(key).Store(key)
	}
}
