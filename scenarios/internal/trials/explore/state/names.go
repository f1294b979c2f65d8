// Package state tells whether the objects that a trial leaves are those that clean runs leave.
//
// An [Observation] is what a run has changed up to some moment. [Names.Snapshot] takes out of it what Kubernetes
// picks at random. A [Norm] is what the snapshots of several clean runs agree on, and names a trial's differences from that.
// Nothing here does I/O.
package state

import (
	"regexp"
	"strings"
)

// wildcard stands for the part of a name that was picked at random.
const wildcard = "*"

var (
	word   = regexp.MustCompile(`[a-zA-Z0-9]+`)
	uid    = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	digits = regexp.MustCompile(`[0-9]+\b`)
)

// Names tells the random parts of objects' names from the chosen ones.
// A word is chosen if every clean run has it in some name. That also finds the suffixes and hashes that a program makes itself.
type Names struct{ chosen map[string]bool }

// LearnNames takes, for each of two or more clean runs, the names and generateNames that occurred in it.
func LearnNames(runs [][]string) Names {
	inRuns := map[string]int{}
	for i, names := range runs {
		for _, name := range names {
			for _, w := range word.FindAllString(name, -1) {
				if inRuns[w] == i {
					inRuns[w]++
				}
			}
		}
	}
	chosen := map[string]bool{}
	for w, count := range inRuns {
		if count == len(runs) {
			chosen[w] = true
		}
	}
	return Names{chosen}
}

// Pattern returns a name as it reads in every run, such as web-* for web-x7k2p. generateName may be empty.
func (n Names) Pattern(name, generateName string) string {
	if isGenerated(name, generateName) {
		return n.Pattern(generateName, "") + wildcard
	}
	return word.ReplaceAllStringFunc(uid.ReplaceAllString(name, wildcard), func(w string) string {
		if n.chosen[w] {
			return w
		}
		return wildcard
	})
}

// isGenerated reports whether the API server made the name, or is about to. It cuts a long generateName short.
func isGenerated(name, generateName string) bool {
	const suffixLength = 5
	if generateName == "" || name == "" {
		return generateName != ""
	}
	return len(name) > suffixLength && strings.HasPrefix(generateName, name[:len(name)-suffixLength])
}

// Family returns a name without its numbers, so that the copies web-1 and web-2 read the same.
func Family(name string) string { return digits.ReplaceAllString(name, "#") }
