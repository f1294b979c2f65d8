// Package causes asks a cluster why objects are held up. It only adds to a message, so what cannot be read is left out.
package causes

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/redact"
)

const (
	namespacesSearched = 3
	namesShown         = 2
	messageLength      = 300
)

// Ref names an object.
type Ref struct{ APIVersion, Kind, Namespace, Name string }

func (r Ref) path() string { return strings.TrimPrefix(r.Namespace+"/"+r.Name, "/") }

func (r Ref) compare(other Ref) int {
	return cmp.Or(strings.Compare(r.Namespace, other.Namespace), strings.Compare(r.Kind, other.Kind), strings.Compare(r.Name, other.Name))
}

// Pods selects pods.
type Pods struct{ Namespace, LabelSelector string }

// Suspects are the objects that hold a result up, and the pods that it lacks.
type Suspects struct {
	Objects []Ref
	Missing []Pods
}

// Getter is [hub.Hub.Get].
type Getter interface {
	Get(ctx context.Context, key hub.Key, subresource string, into any) error
}

// rank orders causes: the one to mend comes before those that follow from it.
type rank int

const (
	root rank = iota
	likely
	symptom
)

// cause is what is wrong with one object. state completes "3 pods ...".
type cause struct {
	object         Ref
	rank           rank
	state, message string
}

// Explain returns a line for each cause that the text of said lacks, the weightiest first.
// If no suspect is named even then, a last line names them.
func Explain(ctx context.Context, cluster Getter, redactor *redact.Redactor, suspects Suspects, said string) []string {
	objects := slices.Compact(slices.SortedFunc(slices.Values(suspects.Objects), Ref.compare))
	var namespaces []string
	for _, pods := range suspects.Missing {
		namespaces = append(namespaces, pods.Namespace)
	}
	for _, object := range objects {
		namespaces = append(namespaces, object.Namespace)
	}
	if namespaces = slices.Compact(slices.Sorted(slices.Values(namespaces))); len(namespaces) > 0 && namespaces[0] == "" {
		namespaces = namespaces[:1] // which stands for all
	}
	s := newSearch(cluster, objects, suspects.Missing)
	for _, namespace := range namespaces[:min(len(namespaces), namespacesSearched)] {
		s.cover(ctx, namespace)
	}

	for i := range s.found {
		s.found[i].message = redactor.Text(s.found[i].message) // before it is cut short
	}
	var lines []string
	groups := grouped(s.found)
	for _, group := range groups {
		first := group[0]
		if first.rank == symptom && groups[0][0].rank != symptom {
			break
		}
		if start := first.message[:min(len(first.message), messageLength/2)]; start == "" || !strings.Contains(said, start) {
			lines = append(lines, describe(group, s.partial || len(namespaces) > namespacesSearched))
		}
	}
	said += strings.Join(lines, " ")
	if len(objects) > 0 && !slices.ContainsFunc(objects, func(r Ref) bool { return strings.Contains(said, r.path()) }) {
		lines = slices.Insert(lines, 0, "held up by "+noun(objects[0].Kind, 1)+" "+names(objects))
	}
	return lines
}

func grouped(found []cause) [][]cause {
	slices.SortFunc(found, func(a, b cause) int { return a.object.compare(b.object) })
	var groups [][]cause
	index := map[[3]string]int{}
	for _, c := range found {
		// Objects with the same trouble differ in their own names, and in those of their pods.
		ownNames := regexp.MustCompile(regexp.QuoteMeta(c.object.Name) + `[-a-z0-9]*`)
		key := [3]string{c.object.Kind, c.state, ownNames.ReplaceAllString(c.message, "")}
		if _, ok := index[key]; !ok {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], c)
	}
	slices.SortStableFunc(groups, func(a, b []cause) int { return cmp.Or(cmp.Compare(a[0].rank, b[0].rank), len(b)-len(a)) })
	return groups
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
	var paths []string
	for _, object := range objects[:min(len(objects), namesShown)] {
		paths = append(paths, object.path())
	}
	if more := len(objects) - namesShown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(paths, ", "), more)
	}
	return strings.Join(paths, ", ")
}

func joined(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + ": " + b
}
