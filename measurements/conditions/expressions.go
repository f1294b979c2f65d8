package conditions

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/expr"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/measurements/internal/status"
)

// maxMilestones is the size of a milestoneSet.
const maxMilestones = 32

// milestoneSet has a bit for each milestone, in the order of their names.
type milestoneSet uint32

func firstMilestones(count int) milestoneSet { return 1<<count - 1 }

func (s milestoneSet) has(index int) bool { return s>>index&1 == 1 }

// indexes yields the milestones that are in the set.
func (s milestoneSet) indexes() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; s>>i != 0; i++ {
			if s.has(i) && !yield(i) {
				return
			}
		}
	}
}

// expressions are a config's, compiled.
type expressions struct {
	set                              *expr.Set
	from, until, failedWhen, groupBy *expr.Expr
	// milestones are in the order of their names.
	milestones []*expr.Expr
	names      []string
	err        error
}

func (c Config) compile() expressions {
	set, milestones := expr.NewSet(c.APIVersion, c.Kind), ptr.Deref(c.Milestones, nil)
	if len(milestones) > maxMilestones {
		return expressions{err: fmt.Errorf("there are %d milestones, but the limit is %d", len(milestones), maxMilestones)}
	}
	e := expressions{
		set:        set,
		from:       set.Predicate(c.From, "from"),
		groupBy:    set.Label(c.GroupBy, "groupBy"),
		until:      set.Predicate(c.Until, "until"),
		failedWhen: set.Predicate(c.FailedWhen, "failedWhen"),
		names:      slices.Sorted(maps.Keys(milestones)),
	}
	for _, name := range e.names {
		e.milestones = append(e.milestones, set.Predicate(milestones[name], "milestones", name))
		if name == "" || milestones[name] == "" {
			e.err = errors.Join(e.err, fmt.Errorf("milestone %q needs a name and an expression", name))
		}
	}
	if c.Until != "" && c.Condition != "" {
		e.err = errors.Join(e.err, errors.New("give condition or until, not both"))
	}
	if c.FailedWhen != "" && c.FailedCondition != "" {
		e.err = errors.Join(e.err, errors.New("give failedCondition or failedWhen, not both"))
	}
	if e.groupBy != nil && e.groupBy.Hides() {
		e.err = errors.Join(e.err, errors.New("groupBy may give a credential, which the label group would print"))
	}
	e.err = errors.Join(e.err, set.Err())
	return e
}

func (e expressions) any() bool {
	return cmp.Or(e.from, e.until, e.failedWhen, e.groupBy) != nil || len(e.names) > 0
}

// evaluated is what is kept of an object when there are expressions.
type evaluated struct {
	expr.Snapshot
	status status.Status
}

func (m *latency) followExpressions(sources *fold.Sources, query framework.Query) {
	set := m.cel.set
	set.Keep("metadata.generation", "metadata.deletionTimestamp")
	if len(m.good)+len(m.bad) > 0 {
		set.Keep("status.conditions", "status.observedGeneration")
	}
	set.UseRedactor(sources.Env().Redactor())
	view := expr.NewView(set, func(u *unstructured.Unstructured, s expr.Snapshot) evaluated {
		return evaluated{s, status.Read(u)}
	})
	follow(m, sources, view, query, m.byExpressions)
}

func (m *latency) byExpressions(c fold.Change[evaluated]) objectState {
	pair := expr.PairOf(c, func(object *framework.Object[evaluated]) *expr.Snapshot { return &object.Value.Snapshot })
	holds := func(e *expr.Expr, param string) (is, unclear bool) {
		if e == nil {
			return false, false
		}
		is, err := e.Holds(pair)
		return is, m.errors.Add(err, param, c.New.Namespace, c.New.Name)
	}
	l := m.byConditions(&c.New.Value.status)
	arrived, mayHaveArrived := holds(m.cel.until, "until")
	failed, mayHaveFailed := holds(m.cel.failedWhen, "failedWhen")
	values := func(e *expr.Expr) func() string { return func() string { return e.Values(pair) } }
	switch {
	case failed:
		l.outcome, l.explain = status.Failed, values(m.cel.failedWhen)
	case l.outcome == status.Failed || l.outcome == status.Unclear: // failedCondition has decided
	case mayHaveFailed:
		l.outcome, l.explain = status.Unclear, values(m.cel.failedWhen)
	case mayHaveArrived:
		l.outcome, l.explain = status.Unclear, values(m.cel.until)
	case arrived:
		l.outcome = status.Ready
	case m.cel.until != nil:
		l.explain = values(m.cel.until)
	}
	l.from, _ = holds(m.cel.from, "from")
	if m.cel.groupBy != nil {
		l.group, l.groupErr = m.cel.groupBy.Text(pair)
	}
	for i, milestone := range m.cel.milestones {
		if is, _ := holds(milestone, "a milestone"); is {
			l.reached |= 1 << i
		}
	}
	return l
}
