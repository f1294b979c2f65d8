package gather

import (
	"time"

	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/judge"
	"github.com/plimsoll/plimsoll/framework/internal/source"
)

// Stage is one wait of a gather or an action. The fields are those of fold.Wait.
type Stage struct {
	Done         func() bool
	Timeout      time.Duration
	Patience     time.Duration
	Prove        bool
	AfterCatchUp func()
	Then         func() Stage
	Write        func(*Draft)
}

// Plan describes one gather or action.
type Plan struct {
	// Terms are those that are known when the gather begins.
	Terms judge.Terms
	// LoadLost, if set, is asked for judge.Terms.LoadLost when the result is judged.
	LoadLost func() bool
	// JustStarted says that nothing has happened in the run since the fold's start. Only a wait can give the fold a window.
	JustStarted bool

	firstStage func() (Stage, error)
	write      func(*Draft)
	// proveAll asks for the history of every figure, as the caller may put rules on the result later.
	proveAll bool
	// isAction marks a change of the fold. It is made however little time there is, and the sources that it opens stay.
	isAction bool
	// action and given are recorded. action is empty for Go code, and given is nil if the config is the start's.
	action string
	given  any
}

// GatherPlan returns the plan of a gather with a config. given is that config before it was adjusted to the start's.
// Both are nil for a gather with the config of the start.
func (in *Instance) GatherPlan(config, given any) Plan {
	if config == nil {
		config = in.Config
	}
	return Plan{
		firstStage: func() (Stage, error) { return in.Fold.Wait(config), nil },
		write:      func(draft *Draft) { in.Fold.Write(draft, config) },
		given:      given,
	}
}

// ActionPlan returns the plan of one of the method's actions.
func (in *Instance) ActionPlan(action string, config any) Plan {
	plan := CodePlan(func() (Stage, error) { return in.Fold.Act(action, config) })
	plan.action, plan.given = action, config
	return plan
}

// CodePlan returns the plan of an action that is Go code of the caller's. A replay cannot repeat it.
func CodePlan(change func() (Stage, error)) Plan {
	return Plan{firstStage: change, write: func(*Draft) {}, isAction: true}
}

// beginEntry returns the recorded form of the plan.
func (p Plan) beginEntry(sources *source.Set, number int, cut error) entry.Entry {
	if p.isAction && p.action == "" {
		return entry.Entry{Kind: entry.Code}
	}
	return entry.Entry{
		Kind:            entry.Begin,
		Number:          number,
		Action:          p.action,
		Params:          entry.EncodeParams(sources.Env().Redactor(), p.given),
		Expect:          entry.EncodeExpect(p.Terms.Expect),
		KeptRules:       p.Terms.KeptRules,
		EmptyWaitPasses: &p.Terms.EmptyWaitPasses,
		JustStarted:     p.JustStarted,
		Failure:         sources.Failure(cut),
	}
}
