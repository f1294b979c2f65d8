package fold

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/reports"
)

// actor is one measurement in a replay. It takes the turns that the run's own waits and requests gave it then.
type actor struct {
	call    Call
	fold    bare
	sources *Sources
	// why is set if it cannot be replayed.
	why             error
	started, closed bool
	// audited is set if a gather has to see the events after it, for an added expectation.
	audited    bool
	gatherings map[int]*gathering
	// waiting is an added measurement's gather.
	waiting *gathering
	// overdue is set if that gather's timeout ran out before its wait was seen to be over.
	overdue bool
}

func (p *playing) castRecorded(n note, loop int) *actor {
	call := Call{Method: p.method(n.Method), Identifier: n.Identifier, Cluster: n.Cluster}
	var err error
	if call.Config, call.Expect, err = decodeCall(call.Method, n); err != nil {
		return &actor{call: call, why: err}
	}
	return p.cast(call, loop)
}

func decodeCall(method framework.Method, n note) (config any, expect []reports.Expectation, err error) {
	if config = method.NewConfig(); config == nil {
		return nil, nil, fmt.Errorf("this program does not have the method %s", method.Name)
	}
	if n.Params != nil && *n.Params == withheldParams {
		return nil, nil, errors.New("its params could give a secret away, and are not recorded")
	}
	if n.Params != nil {
		err = userfile.Decode("its params", []byte(*n.Params), config)
	}
	for _, line := range n.Expect {
		e, bad := reports.ParseExpectation(line)
		expect, err = append(expect, e), cmp.Or(err, bad)
	}
	return config, expect, err
}

// cast starts a measurement. loop is its number in the recording, or 0.
func (p *playing) cast(call Call, loop int) *actor {
	a := &actor{call: call, gatherings: map[int]*gathering{}}
	a.why = guarded(func() error {
		var isFold bool
		if call.Method.NewConfig() != nil {
			a.fold, isFold = call.Method.New(call.Config).(bare)
		}
		if !isFold {
			return errors.New("it does not take its evidence from the journal")
		}
		if invalid := a.fold.core().invalid; invalid != nil {
			return fmt.Errorf("not all of its params are recorded (%w)", invalid)
		}
		return nil
	})
	if a.why == nil {
		a.sources = newSources(p.env(framework.EnvOptions{Name: call.Cluster}))
		p.player.Cast(a.sources.loop, loop)
		a.do(func() { a.why = a.fold.core().attach(a.sources) })
	}
	return a
}

func (a *actor) do(f func()) { a.sources.turn(nil, f) }

func (a *actor) start(found proofs) {
	a.started = true
	a.do(func() { _, _ = a.sources.apply(found) }) // a source that failed has a gap, or a close follows
}

func (a *actor) lost() error {
	if a.why != nil {
		return a.why
	}
	return a.sources.loop.Lost()
}

func (a *actor) open() bool { return a.lost() == nil && a.started && !a.closed }

func (a *actor) named(result reports.Result) reports.Result {
	result.Method, result.Identifier, result.Cluster, result.Ordinal = a.call.Method.Name, a.call.Identifier, a.call.Cluster, 1
	if a.sources != nil {
		result.Gathered = a.sources.Now()
	}
	return result
}

// take repeats a recorded turn. w is set for a gather that the report has.
func (a *actor) take(n note, value json.RawMessage, w *wanted) {
	if n.Turn == turnBegin && w != nil {
		w.actor = a
	}
	if a.lost() != nil {
		return
	}
	s, g := a.sources, a.gatherings[n.Number]
	switch {
	case n.Turn == turnStarted:
		a.start(n.Proofs)
	case n.Turn == turnRefresh:
		a.do(func() {
			if at := slices.IndexFunc(s.open, func(source *Source) bool { return source.id == n.Number }); at >= 0 {
				s.open[at].Again()
			}
		})
	case n.Turn == turnReply:
		a.do(func() {
			if answer := s.asked[n.Number]; answer != nil {
				a.why = answer(value, n.Err.orNil())
			}
		})
	case n.Turn == turnBegin:
		a.why = a.begin(n, w)
	case n.Turn == turnLook && g != nil:
		g.cut, g.lastTry = n.Err.orNil(), n.LastTry
		a.do(func() { g.look(n.Proofs, n.OutOfTime) })
	case n.Turn == turnResult && w != nil:
		w.concluded, w.unproven = true, n.Err.orNil()
	case n.Turn == turnEnd && g != nil:
		delete(a.gatherings, n.Number)
		a.do(func() {
			if g.release(); w == nil || len(w.extra) == 0 {
				g.dropAudits()
			}
		})
	case n.Turn == turnClose:
		if a.closed = true; !a.audited {
			s.env.Close()
		}
	case n.Turn == turnCode:
		a.why = errors.New("Go code changed it while it ran") //nolint:staticcheck // Go is a name
	}
}

func (a *actor) begin(n note, w *wanted) error {
	config, expect, err := decodeCall(a.call.Method, n)
	if err != nil {
		return err
	}
	if n.Params == nil {
		config = nil
	}
	p := a.fold.planned(n.Action, config)
	if p.invalid != nil {
		return p.invalid
	}
	p.expect = expect
	g := a.newGathering(p, n.Err.orNil())
	if a.gatherings[n.Number] = g; w != nil {
		w.gathering, a.audited = g, a.audited || len(w.extra) > 0
		g.plan.expect = append(expect, w.extra...)
	}
	return nil
}

func (a *actor) newGathering(p plan, cut error) *gathering {
	g := &gathering{method: a.call.Method.Name, sources: a.sources, plan: p, cut: cut}
	a.do(func() { _ = g.open() }) // an action that failed then fails now, with no effect
	return g
}

func (a *actor) ownPlan() plan {
	p := a.fold.planned("", nil)
	p.expect = a.call.Expect
	return p
}

var errNotRecorded = errors.New("it needs requests of its own, which a replay cannot make")

// readCutShort reads the figures as they stood where the recording ends.
func (a *actor) readCutShort(cut error) reports.Result {
	g := a.newGathering(a.ownPlan(), cut)
	a.do(func() { g.look(a.sources.allEndedIn(cut), true) })
	return g.result(nil)
}

// allEndedIn stands in for waits that the recording does not have. Even with no error, a source that is not whole gets a gap.
func (s *Sources) allEndedIn(err error) proofs {
	found := proofs{}
	for _, source := range s.open {
		found[source.id] = proof{began: s.env.Now(), err: err}
	}
	return found
}

func (g *gathering) provedInReplay() error {
	for _, a := range g.audits {
		if w, ok := a.source.feed.(*watch); ok {
			if err := cmp.Or(a.failure(), w.sub.ProvedInReplay(a.proof.mark)); err != nil {
				return err
			}
		}
	}
	return nil
}
