package fold

import (
	"context"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/causes"
	"github.com/plimsoll/plimsoll/framework/internal/gather"
	"github.com/plimsoll/plimsoll/reports"
)

// Ref names an object.
type Ref struct{ APIVersion, Kind, Namespace, Name string }

// Blame names objects that are not as the fold wants them, in any order. It decides nothing. Unless the result is a pass,
// its reason then says why: from the conditions and Warning Events of the objects, their owners and what they own.
func (s *Sheet) Blame(objects ...Ref) {
	for _, object := range objects {
		s.draft.Suspects.Objects = append(s.draft.Suspects.Objects, causes.Ref(object))
		culprit := reports.Object{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
		s.draft.Culprits = append(s.draft.Culprits, culprit)
	}
}

// BlameMissingPods is Blame for pods that should exist. The cause is looked for in the workloads that would create them.
func (s *Sheet) BlameMissingPods(query framework.Query) {
	missing := causes.Pods{Namespace: query.Namespace, LabelSelector: query.LabelSelector}
	s.draft.Suspects.Missing = append(s.draft.Suspects.Missing, missing)
}

// Causes returns the lines that a gather would add to a reason, for the objects that blame names.
// It leaves out what the text of said already tells. blame runs among the fold's handlers.
func Causes(ctx context.Context, m AnyMeasurement, said string, blame func() []Ref) []string {
	sources, err := m.instance().Sources()
	if err != nil {
		return nil
	}
	var suspects causes.Suspects
	sources.Loop().Do(func() {
		for _, object := range blame() {
			suspects.Objects = append(suspects.Objects, causes.Ref(object))
		}
	})
	return gather.Causes(ctx, sources.Env(), suspects, said)
}
