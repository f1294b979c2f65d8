package tracks

import (
	"maps"
	"regexp"
	"strings"

	"github.com/plimsoll/plimsoll/reports"
)

// Kubernetes draws generated names from an alphabet with no vowels, so that they never spell a word.
const generated = `[bcdfghjklmnpqrstvwxz2456789]`

var (
	defaultPrefix = regexp.MustCompile(`\btest-[a-z0-9]{6}(-\d+)\b`)
	uid           = regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`)
	// A Deployment's pod is known by its two suffixes; other pods only by the label's key.
	deploymentPod = regexp.MustCompile(`-` + generated + `{6,10}-` + generated + `{5}($|[/_])`)
	podSuffix     = regexp.MustCompile(`(-[a-z0-9]{8,10})?-[a-z0-9]{5}($|/)`)
)

// namer replaces the parts of names that one run made up.
type namer struct {
	id, prefix *regexp.Regexp
	known      map[[2]string]string
}

func newNamer(run reports.Run) namer {
	n := namer{known: map[[2]string]string{}}
	// A very short id would be found in names by chance.
	if len(run.ID) >= 4 {
		n.id, _ = regexp.Compile(`\b` + regexp.QuoteMeta(run.ID) + `\b`) // nil if the id is not UTF-8
	}
	if run.NamespacePrefix != "" {
		n.prefix, _ = regexp.Compile(`(^|[^\w-])` + regexp.QuoteMeta(run.NamespacePrefix) + `(-\d+)\b`)
	}
	return n
}

func (n namer) general(name string) string {
	if n.prefix != nil {
		name = n.prefix.ReplaceAllString(name, "$1*$2")
	}
	if n.id != nil {
		name = n.id.ReplaceAllString(name, "*")
	}
	if !strings.Contains(name, "-") {
		return name
	}
	return uid.ReplaceAllString(defaultPrefix.ReplaceAllString(name, "*$1"), "*")
}

func (n namer) labels(labels map[string]string) map[string]string {
	if len(labels) == 0 {
		return labels
	}
	labels = maps.Clone(labels)
	for key, value := range labels {
		general, ok := n.known[[2]string{key, value}]
		if !ok {
			general = deploymentPod.ReplaceAllString(n.general(value), "-*$1")
			if strings.EqualFold(key, "pod") && !strings.HasSuffix(general, "-*") {
				general = podSuffix.ReplaceAllStringFunc(general, generalPod)
			}
			n.known[[2]string{key, value}] = general
		}
		labels[key] = general
	}
	return labels
}

// generalPod drops a suffix unless it reads as a word, as in "kube-proxy".
func generalPod(suffix string) string {
	name, slash := strings.CutSuffix(suffix, "/")
	kept, last := name[:len(name)-6], name[len(name)-5:]
	if strings.ContainsAny(last, "aeiouy") && !strings.ContainsAny(last, "0123456789") {
		return suffix
	}
	if strings.ContainsAny(kept, "0123456789") {
		kept = ""
	}
	if slash {
		return kept + "-*/"
	}
	return kept + "-*"
}
