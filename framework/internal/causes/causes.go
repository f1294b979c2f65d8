// Package causes asks a cluster why objects are held up. It only adds to a message, so what cannot be read is left out.
package causes

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll/plimsoll/framework/internal/hub"
	"github.com/plimsoll/plimsoll/internal/redact"
)

const namespacesSearched = 3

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

// rank orders causes: the one to fix comes before those that follow from it.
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

// Explanation is what a search has found.
type Explanation struct {
	// suspects are in order, each once.
	suspects []Ref
	// groups each have the objects with the same trouble. The most important comes first.
	groups [][]cause
	// partial says that the search left some objects out.
	partial bool
}

// Explain looks for what holds the suspects up.
func Explain(ctx context.Context, cluster Getter, redactor *redact.Redactor, suspects Suspects) Explanation {
	objects := slices.Compact(slices.SortedFunc(slices.Values(suspects.Objects), Ref.compare))
	namespaces := suspects.namespaces()
	s := newSearch(cluster, objects, suspects.Missing)
	for _, namespace := range namespaces[:min(len(namespaces), namespacesSearched)] {
		s.searchNamespace(ctx, namespace)
	}
	for i := range s.found {
		s.found[i].message = redactor.Text(s.found[i].message) // before it is cut short
	}
	return Explanation{
		suspects: objects,
		groups:   withoutSymptoms(grouped(s.found)),
		partial:  s.partial || len(namespaces) > namespacesSearched,
	}
}

// namespaces returns those of the suspects, in order. The name "" stands for all, and is then the only one.
func (s Suspects) namespaces() []string {
	var namespaces []string
	for _, pods := range s.Missing {
		namespaces = append(namespaces, pods.Namespace)
	}
	for _, object := range s.Objects {
		namespaces = append(namespaces, object.Namespace)
	}
	if slices.Contains(namespaces, "") {
		return []string{""}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// grouped puts the objects with the same trouble together. The groups are in the order of rank, and then of size.
func grouped(found []cause) [][]cause {
	slices.SortFunc(found, func(a, b cause) int { return a.object.compare(b.object) })
	type trouble struct{ kind, state, message string }
	var groups [][]cause
	index := map[trouble]int{}
	for _, c := range found {
		// Objects with the same trouble differ in their own names, and in those of their pods.
		ownNames := regexp.MustCompile(regexp.QuoteMeta(c.object.Name) + `[-a-z0-9]*`)
		key := trouble{c.object.Kind, c.state, ownNames.ReplaceAllString(c.message, "")}
		if _, known := index[key]; !known {
			index[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], c)
	}
	slices.SortStableFunc(groups, func(a, b []cause) int { return cmp.Or(cmp.Compare(a[0].rank, b[0].rank), len(b)-len(a)) })
	return groups
}

// withoutSymptoms drops the symptoms from sorted groups, unless there is nothing else.
func withoutSymptoms(groups [][]cause) [][]cause {
	if first := slices.IndexFunc(groups, func(group []cause) bool { return group[0].rank == symptom }); first > 0 {
		return groups[:first]
	}
	return groups
}
