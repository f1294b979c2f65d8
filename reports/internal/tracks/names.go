package tracks

import (
	"maps"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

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
	id, prefix func(name string) string
	known      map[[2]string]string
}

func newNamer(run reports.Run) namer {
	// A very short id would be found in names by chance.
	if len(run.ID) < 4 {
		run.ID = ""
	}
	return namer{
		id:     replacer(`\b`, run.ID, `\b`, "*"),
		prefix: replacer(`(^|[^\w-])`, run.NamespacePrefix, `(-\d+)\b`, "$1*$2"),
		known:  map[[2]string]string{},
	}
}

// replacer replaces a word between two patterns. Most runs name it nowhere, so the pattern is compiled on first need.
func replacer(before, word, after, with string) func(string) string {
	pattern := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(before + regexp.QuoteMeta(word) + after) })
	return func(name string) string {
		if word == "" || !strings.Contains(name, word) || !utf8.ValidString(word) {
			return name
		}
		return pattern().ReplaceAllString(name, with)
	}
}

func (n namer) general(name string) string {
	name = n.id(n.prefix(name))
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
