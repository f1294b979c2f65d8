package endpoints

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// virtualcluster keeps this much of a name that is too long, and adds a dash and five hex digits.
const shortenedLength = 57

// mapping says where one tenant's namespaces are on the host.
type mapping struct {
	prefix, suffix string
	shorten        bool
}

func newMapping(pattern, tenant string) (mapping, error) {
	switch pattern {
	case "", "same":
		return mapping{}, nil
	case "virtualcluster":
		return mapping{prefix: tenant + "-", shorten: true}, nil
	}
	prefix, suffix, found := strings.Cut(pattern, "{namespace}")
	if !found {
		return mapping{}, fmt.Errorf("%q is not same, virtualcluster or a pattern with {namespace} in it", pattern)
	}
	if sample := strings.ReplaceAll(prefix+"n"+suffix, "{tenant}", "t"); len(validation.IsDNS1123Label(sample)) > 0 {
		return mapping{}, fmt.Errorf("%q gives no namespace name: "+
			"use {namespace} once, {tenant}, lower-case letters, digits and inner dashes", pattern)
	}
	return mapping{prefix: strings.ReplaceAll(prefix, "{tenant}", tenant), suffix: strings.ReplaceAll(suffix, "{tenant}", tenant)}, nil
}

func (m mapping) toHost(namespace string) string {
	name := m.prefix + namespace + m.suffix
	if !m.shorten || len(name) <= validation.DNS1123LabelMaxLength {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return name[:shortenedLength] + "-" + hex.EncodeToString(sum[:])[:5]
}

// covers reports whether some namespace of the tenant would map to that one.
func (m mapping) covers(hostNamespace string) bool {
	if m.shorten && len(m.prefix) > shortenedLength && len(hostNamespace) == validation.DNS1123LabelMaxLength {
		return strings.HasPrefix(hostNamespace, m.prefix[:shortenedLength])
	}
	return len(hostNamespace) > m.fixedLength() && strings.HasPrefix(hostNamespace, m.prefix) && strings.HasSuffix(hostNamespace, m.suffix)
}

// fixedLength is how many characters of a host namespace the mapping dictates.
func (m mapping) fixedLength() int { return len(m.prefix) + len(m.suffix) }
