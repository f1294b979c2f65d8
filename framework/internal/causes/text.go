package causes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/internal/wording"
)

const (
	namesShown    = 2
	messageLength = 300
)

// LinesAfter words the explanation, for a reader who has just read the text before. It has a line for each cause,
// but repeats no message of the cluster's. If the reader would learn of no suspect, a first line names them.
func (e Explanation) LinesAfter(before string) []string {
	var lines []string
	for _, group := range e.groups {
		if !group[0].isQuotedIn(before) {
			lines = append(lines, describe(group, e.partial))
		}
	}
	shown := before + strings.Join(lines, " ")
	isShown := func(r Ref) bool { return strings.Contains(shown, r.path()) }
	if len(e.suspects) > 0 && !slices.ContainsFunc(e.suspects, isShown) {
		lines = slices.Insert(lines, 0, "held up by "+noun(e.suspects[0].Kind, 1)+" "+names(e.suspects))
	}
	return lines
}

// isQuotedIn reports whether a text has the beginning of the cluster's message. A measurement may have cut the rest.
func (c cause) isQuotedIn(text string) bool {
	beginning := c.message[:min(len(c.message), messageLength/2)]
	return beginning != "" && strings.Contains(text, beginning)
}

func describe(group []cause, partial bool) string {
	first := group[0]
	state := joined(first.state, strings.Join(strings.Fields(first.message), " "))
	if len(state) > messageLength {
		state = strings.ToValidUTF8(state[:messageLength], "") + "..."
	}
	if len(group) == 1 {
		return noun(first.object.Kind, 1) + " " + first.object.path() + " " + state
	}
	objects := make([]Ref, len(group))
	for i, c := range group {
		objects[i] = c.object
	}
	line := fmt.Sprintf("%d %s %s (%s)", len(group), noun(first.object.Kind, len(group)), state, names(objects))
	if partial {
		return "at least " + line
	}
	return line
}

func noun(kind string, count int) string {
	switch {
	case kind == podKind && count == 1:
		return "pod"
	case kind == podKind:
		return "pods"
	case count == 1:
		return kind
	default:
		return kind + " objects"
	}
}

func names(objects []Ref) string {
	paths := make([]string, len(objects))
	for i, object := range objects {
		paths[i] = object.path()
	}
	return wording.Some(paths, namesShown, ", ")
}

func joined(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + ": " + b
}
