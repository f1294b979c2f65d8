package state

import (
	"regexp"
	"strings"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

var (
	timestamp   = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| ?[+-]\d\d:?\d\d)?`)
	address     = regexp.MustCompile(`\b(\d{1,3}\.){3}\d{1,3}\b`)
	tokenVolume = regexp.MustCompile(`\bkube-api-access-[a-z0-9]{5}\b`)
	timeTaken   = regexp.MustCompile(`(?i)(elapsed(time)?|duration|uptime)$|(elapsed|duration|time)(in)?(seconds|millis|milliseconds)$`)
	hostName    = regexp.MustCompile(`[a-z0-9]+([-.][a-z0-9]+)*`)
)

// shortestRandomWord keeps a number or a short word in an odd name from being masked in every text.
const shortestRandomWord = 5

// masks replace what Kubernetes picks at random, wherever it has been copied to.
type masks struct {
	// uids says whose each UID is, so that a reference to the wrong object is still a difference.
	uids map[string]string
	// words has the random words of the run's names.
	words map[string]bool
	nodes map[string]bool
}

func (n Names) newMasks(o Observation) masks {
	m := masks{uids: map[string]string{}, words: map[string]bool{}, nodes: o.Nodes}
	for _, change := range o.Changes {
		for _, w := range word.FindAllString(change.Name, -1) {
			if !n.chosen[w] && len(w) >= shortestRandomWord {
				m.words[w] = true
			}
		}
		id := string(change.Meta.UID)
		object := change.Kind + " " + n.Pattern(change.Name, change.Meta.GenerateName)
		switch {
		case change.Type == clusters.Created:
			m.uids[id] = "(the UID of " + object + ")"
		case change.Type == clusters.Deleted && m.uids[id] != "":
			m.uids[id] = "(the UID of a deleted " + object + ")"
		}
	}
	return m
}

func (m masks) apply(text string) string {
	text = uid.ReplaceAllStringFunc(text, func(id string) string {
		if whose, known := m.uids[id]; known {
			return whose
		}
		return "(a UID)"
	})
	text = timestamp.ReplaceAllString(text, "(a time)")
	text = address.ReplaceAllString(text, "(an address)")
	text = tokenVolume.ReplaceAllString(text, "kube-api-access-"+wildcard)
	text = replaceAny(text, hostName, m.nodes, "(a node)")
	return replaceAny(text, word, m.words, wildcard)
}

// replaceAny replaces those matches of a pattern that are in a set.
func replaceAny(text string, pattern *regexp.Regexp, set map[string]bool, with string) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		if set[match] {
			return with
		}
		return match
	})
}

// isBookkeeping reports whether a field names the object, or counts the writes that led to its state.
func isBookkeeping(path string) bool {
	switch strings.TrimPrefix(path, "metadata.") {
	case "apiVersion", "kind", "name", "generateName", "namespace", "uid", "resourceVersion", "generation",
		"creationTimestamp", "managedFields", "deletionGracePeriodSeconds", "status.collisionCount",
		"annotations[deployment.kubernetes.io/revision]", "annotations[deprecated.daemonset.template.generation]":
		return true
	}
	return false
}

// isTimeTaken reports whether a field of a status says how long something took.
// Clean runs often agree on that to the second, and a fault that slows the process changes it each time.
func isTimeTaken(at place) bool {
	return strings.HasPrefix(at.path, "status.") && timeTaken.MatchString(at.name)
}

// isAllocated reports whether Kubernetes picks the value of a field, or Plimsoll does when it leads a webhook to a process.
func isAllocated(at place) bool {
	switch at.name {
	case "nodePort", "healthCheckNodePort", "containerID", "resourceVersion":
		return true
	case "url", "caBundle":
		return strings.HasSuffix(strings.ToLower(at.parent), "clientconfig")
	}
	return false
}
