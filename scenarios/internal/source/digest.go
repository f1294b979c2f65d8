package source

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// addToDigest makes manifests part of the scenario's digest.
func (r *Reader) addToDigest(objects []*Object) {
	for _, o := range objects {
		sum := sha256.Sum256(r.canonical(o.node))
		r.samples = append(r.samples, sum[:]...)
	}
}

// canonical spells a value the same whatever the order of its keys, its quoting and the run's random prefix.
func (r *Reader) canonical(n *userfile.Node) []byte {
	text := bytes.ReplaceAll(userfile.Encode(n.Value()).JSON(), []byte(`"`), nil)
	if r.RandomPrefix != "" {
		text = bytes.ReplaceAll(text, []byte(r.RandomPrefix), []byte("test"))
	}
	return text
}

// Digest identifies an expanded scenario together with the manifests that were read for it.
func (r *Reader) Digest(expanded *userfile.Node) string {
	sum := sha256.Sum256(append(r.canonical(expanded), r.samples...))
	return hex.EncodeToString(sum[:8])
}
