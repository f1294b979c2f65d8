package engine

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/entry"
	"github.com/plimsoll/plimsoll/framework/internal/gather"
	"github.com/plimsoll/plimsoll/framework/internal/judge"
	"github.com/plimsoll/plimsoll/framework/internal/source"
	"github.com/plimsoll/plimsoll/internal/errs"
)

var errChangedByCode = errors.New("Go code changed it while it ran") //nolint:staticcheck // Go is a name

// recordedFold is one of the run's own measurements. It is told again what it was told in the run.
type recordedFold struct {
	*replayedFold
	closed bool
	// keepWatching is set if an added expectation needs the events after a gather, to prove its history.
	keepWatching bool
	// gathers are those under way, by their number.
	gathers map[int]*gather.Gather
}

func (p *playback) attachRecorded(start entry.Entry, loop int) *recordedFold {
	f := &recordedFold{gathers: map[int]*gather.Gather{}}
	spec, err := decodeSpec(p.Method(start.Method), start)
	if err != nil {
		f.replayedFold = &replayedFold{spec: spec, failure: err}
	} else {
		f.replayedFold = p.attach(spec, loop)
	}
	return f
}

func decodeSpec(method framework.Method, start entry.Entry) (spec Spec, err error) {
	spec = Spec{Method: method, Identifier: start.Identifier, Cluster: start.Cluster}
	if method.ConfigType() == nil {
		return spec, fmt.Errorf("this program does not have the method %s", method.Name)
	}
	spec.Params, err = method.Bind(framework.ParamSource{Decode: start.DecodeParams})
	if _, invalid := errs.As[*framework.InvalidParamsError](err); invalid {
		return spec, fmt.Errorf("not all of its params are recorded (%w)", err)
	}
	if err != nil {
		return spec, err
	}
	spec.Expect, err = start.DecodeExpect()
	return spec, err
}

func (f *recordedFold) isRunning() bool { return f.err() == nil && f.started && !f.closed }

// ownTerms are for a gather that the run did not live to make.
func (f *recordedFold) ownTerms() judge.Terms { return judge.Terms{Expect: f.spec.Expect} }

// play repeats a recorded entry. value is that of a reply. If the entry is about a gather whose result
// the report has, reported is that result.
func (f *recordedFold) play(e entry.Entry, value json.RawMessage, reported *reportedResult) {
	if e.Kind == entry.Begin && reported != nil {
		reported.fold = f
	}
	if f.err() != nil {
		return
	}
	switch e.Kind {
	case entry.Started:
		f.start(source.DecodeCatchUps(e.CatchUps))
	case entry.Refresh:
		f.onLoop(func() { f.refresh(e.Number) })
	case entry.Reply:
		f.onLoop(func() { f.failure = f.inputs.reply(e.Number, value, e.Failure.Err()) })
	case entry.Begin:
		f.failure = f.begin(e, reported)
	case entry.Look:
		f.look(e)
	case entry.Result:
		reported.noteConclusion(e)
	case entry.End:
		f.end(e.Number, reported)
	case entry.Close:
		f.close()
	case entry.Code:
		f.failure = errChangedByCode
	}
}

func (f *recordedFold) refresh(sourceID int) {
	for _, s := range f.sources.Open() {
		if s.ID() == sourceID {
			s.ReadAgain()
		}
	}
}

func (f *recordedFold) begin(e entry.Entry, reported *reportedResult) error {
	plan, err := f.decodePlan(e)
	if err != nil {
		return err
	}
	plan.JustStarted = e.JustStarted
	plan.Terms.Expect, err = e.DecodeExpect()
	if err != nil {
		return err
	}
	if reported != nil {
		plan.Terms.Added = reported.added
		f.keepWatching = f.keepWatching || len(reported.added) > 0
	}
	g := f.openGather(plan, e.Failure.Err())
	f.gathers[e.Number] = g
	reported.noteBeginning(g, plan.Terms.Expect, e)
	return nil
}

func (f *recordedFold) decodePlan(e entry.Entry) (gather.Plan, error) {
	if e.Params == nil {
		return f.instance.GatherPlan(nil, nil), nil
	}
	recorded := framework.ParamSource{Decode: e.DecodeParams}
	if e.Action != "" {
		params, err := f.spec.Method.Bind(recorded)
		return f.instance.ActionPlan(e.Action, params.Config()), err
	}
	params, err := f.spec.Params.BindGather(recorded)
	return gatherPlan(f.instance, params), err
}

func (f *recordedFold) look(e entry.Entry) {
	g := f.gathers[e.Number]
	if g == nil {
		return
	}
	look := gather.Look{
		CatchUps:  source.DecodeCatchUps(e.CatchUps),
		Cut:       e.Failure.Err(),
		LastTry:   e.LastTry,
		OutOfTime: e.OutOfTime,
		Early:     e.Early,
	}
	f.onLoop(func() { g.Look(look) })
}

func (f *recordedFold) end(number int, reported *reportedResult) {
	g := f.gathers[number]
	if g == nil {
		return
	}
	delete(f.gathers, number)
	needsProof := reported != nil && len(reported.added) > 0
	f.onLoop(func() {
		g.Release()
		if !needsProof {
			g.EndAudits()
		}
	})
}

func (f *recordedFold) close() {
	f.closed = true
	if !f.keepWatching {
		f.sources.Close()
	}
}
