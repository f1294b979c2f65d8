package source

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/userfile"
)

// note adds manifests to the digest, and remembers the data of Secrets.
func (r *Reader) note(objects []*Object) {
	for _, o := range objects {
		sum := sha256.Sum256(r.canonical(o.node))
		r.samples = append(r.samples, sum[:]...)
		if o.Kind == "Secret" {
			r.Conceal(o.node.Get("data"))
			r.Conceal(o.node.Get("stringData"))
		}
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

// Conceal keeps out of the report any variable that ends up in n, plainly or in base64.
func (r *Reader) Conceal(n *userfile.Node) {
	n.Walk(func(n *userfile.Node) {
		r.secrets = append(r.secrets, n.Text)
		if decoded, err := base64.StdEncoding.DecodeString(n.Text); err == nil {
			r.secrets = append(r.secrets, string(decoded))
		}
	})
}

var (
	// credentialName holds for text, and secretName for numbers too: it does not match TOKEN_COUNT.
	credentialName = regexp.MustCompile(`(?i)passw|token|secret|credential|key$`)
	secretName     = regexp.MustCompile(`(?i)(pass(word|wd|phrase)?|secret|token|credentials?|key|auth|cert)$|password`)
	// urlPassword matches a password in a URL or a connection string, such as postgres://app:hunter2@db.
	urlPassword = regexp.MustCompile(`://[^/@\s]*:[^@\s]+@`)
)

// Values returns, for the report, the variables from outside that the scenario reads.
// It withholds those that are named like a credential, hold a password or end up in a Secret.
func (r *Reader) Values() map[string]string {
	const shortest = 4 // any shorter is inside a Secret by chance
	values, read := map[string]string{}, r.Variables()
	for name, value := range r.outside {
		if _, isRead := read[name]; !isRead {
			continue
		}
		text := fmt.Sprint(value)
		_, isText := value.(string)
		_, isSwitch := value.(bool)
		inSecret := slices.ContainsFunc(r.secrets, func(secret string) bool {
			return text == secret || (isText || len(text) >= shortest) && strings.Contains(secret, text) || len(secret) >= shortest && strings.Contains(text, secret)
		})
		if inSecret || isText && credentialName.MatchString(name) || !isSwitch && secretName.MatchString(name) || urlPassword.MatchString(text) {
			text = "(withheld)"
		}
		values[name] = text
	}
	return values
}
