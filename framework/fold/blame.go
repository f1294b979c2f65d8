package fold

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/causes"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	// searchTime bounds the search for causes, and lateSearchTime that of a gather whose own time is up.
	searchTime, lateSearchTime = 5 * time.Second, time.Second
	// The first few causes go into the reason, and the next into the notes.
	causesInReason, causesKept = 3, 10
)

// Ref names an object.
type Ref struct{ APIVersion, Kind, Namespace, Name string }

// Blame names objects that are not as the fold wants them, in any order. Unless the result is a pass, its reason then says
// why: from the conditions and Warning Events of the objects, their owners and what they own. That decides nothing.
func (s *Sheet) Blame(objects ...Ref) {
	for _, object := range objects {
		s.blamed.Objects = append(s.blamed.Objects, causes.Ref(object))
		s.culprits = append(s.culprits, reports.Object{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name})
	}
}

// BlameMissingPods is Blame for pods that should exist. The cause is looked for in the workloads that would create them.
func (s *Sheet) BlameMissingPods(query framework.Query) {
	s.blamed.Missing = append(s.blamed.Missing, causes.Pods{Namespace: query.Namespace, LabelSelector: query.LabelSelector})
}

// Causes returns the lines that a gather would add to the reason said, for the objects that blame names.
// blame runs among the fold's handlers.
func Causes(ctx context.Context, m Hosted, said string, blame func() []Ref) []string {
	sheet := Sheet{page: &page{}}
	if Peek(m, func() { sheet.Blame(blame()...) }) != nil {
		return nil
	}
	return sheet.causes(ctx, m.core().sources.Load().env, said)
}

// objectNamed takes the kind from the first watch, which is what a fold is about.
func (s *Sheet) objectNamed(namespace, name string) reports.Object {
	object := reports.Object{Namespace: namespace, Name: name}
	for _, source := range s.coverage.sources {
		if w, ok := source.feed.(*watch); ok && object.Kind == "" {
			object.Kind = w.sub.Kind()
		}
	}
	return object
}

// objects returns the first few culprits of a result that is no pass, and the slowest object.
func (p *page) objects(verdict reports.Verdict) []reports.Object {
	var culprits []reports.Object
	if verdict != reports.Pass {
		culprits = slices.Compact(slices.SortedFunc(slices.Values(p.culprits), func(a, b reports.Object) int {
			return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
		}))
	}
	return slices.Concat(culprits[:min(len(culprits), causesInReason)], p.slowest)
}

func (p *page) causes(ctx context.Context, env *framework.Env, said string) []string {
	limit := searchTime
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		ctx, limit = context.WithoutCancel(ctx), lateSearchTime
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	lines := causes.Explain(ctx, env.Hub(), p.blamed, said)
	return lines[:min(len(lines), causesKept)]
}

// explained adds the causes to a result. They are read past the journal, so they must reach no verdict and no metric.
func (g *gathering) explained(ctx context.Context, r reports.Result) reports.Result {
	if g.page == nil || r.Verdict != reports.Fail && r.Verdict != reports.Inconclusive {
		return r
	}
	lines := g.page.causes(ctx, g.sources.env, r.Reason)
	told := min(len(lines), causesInReason)
	r.Reason = strings.TrimPrefix(strings.Join(append([]string{r.Reason}, lines[:told]...), "; "), "; ")
	r.Notes = slices.Concat(lines[told:], r.Notes)
	return r
}
