package hub

// digest sums up the fingerprints of a set of object versions, so that a stream and a list are compared in constant time.
type digest struct {
	count int
	sum   uint64
}

func (d *digest) add(version uint64) {
	d.count++
	d.sum += version
}

func (d *digest) remove(version uint64) {
	d.count--
	d.sum -= version
}

// fingerprint hashes a resourceVersion or a UID. The last rounds spread the bits, as
// sums of plain FNV hashes of neighbouring numbers collide.
func fingerprint(text string) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(text) {
		h = (h ^ uint64(text[i])) * 1099511628211
	}
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}
