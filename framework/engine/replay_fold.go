package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/internal/gather"
	"github.com/plimsoll/plimsoll/framework/internal/judge"
	"github.com/plimsoll/plimsoll/framework/internal/source"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	errNotAFold    = errors.New("it does not take its evidence from the journal")
	errNotRecorded = errors.New("it needs requests of its own, which a replay cannot make")
)

// replayedFold is a measurement in a replay: one of the run's own, or an added one.
type replayedFold struct {
	spec     Spec
	instance *gather.Instance
	sources  *source.Set
	inputs   *recordedInputs
	// failure is set if the fold cannot be replayed. If it was never attached, instance, sources and inputs are nil.
	failure error
	started bool
}

// attach builds a fold and attaches it to the player. loop is the fold's number in the recording, or 0 for an added one.
func (p *playback) attach(spec Spec, loop int) *replayedFold {
	f := &replayedFold{spec: spec}
	if !spec.isFold() {
		f.failure = errNotAFold
		return f
	}
	f.failure = recovering(func() error {
		f.instance = instanceOf(spec.Params.New())
		return nil
	})
	if f.failure != nil {
		return f
	}
	f.inputs = &recordedInputs{hasReplies: loop != 0, unanswered: map[int]source.Request{}}
	f.sources = source.NewSet(p.env(framework.EnvOptions{Name: spec.Cluster}), f.inputs)
	p.player.Assign(f.sources.Loop(), loop)
	f.onLoop(func() { f.failure = f.instance.Fold.Attach(f.sources, f.instance.Config) })
	return f
}

// onLoop runs work among the fold's handlers. A replay is not recorded, so the entry needs no description.
func (f *replayedFold) onLoop(work func()) { f.sources.Enter(nil, work) }

func (f *replayedFold) start(catchUps source.CatchUps) {
	f.started = true
	// A source that failed has a gap, or the recording goes on to close the fold.
	f.onLoop(func() { _, _ = f.sources.Apply(catchUps) })
}

// err returns why the fold cannot be replayed, or nil.
func (f *replayedFold) err() error {
	if f.failure != nil {
		return f.failure
	}
	return f.sources.Loop().Lost()
}

// openGather begins a gather or an action. If cut is set, the gather does not wait.
func (f *replayedFold) openGather(plan gather.Plan, cut error) *gather.Gather {
	g := gather.New(f.spec.Method.Name, f.sources, plan, cut)
	f.onLoop(func() { _ = g.Open() }) // an action that failed in the run fails again, with no effect
	return g
}

// openOwnGather begins a gather that the recording does not have, with the params of the start.
func (f *replayedFold) openOwnGather(terms judge.Terms, cut error) *gather.Gather {
	plan := f.instance.GatherPlan(nil, nil)
	plan.Terms = terms
	return f.openGather(plan, cut)
}

// readCutShort judges the figures as they stood where the recording ends.
func (f *replayedFold) readCutShort(cut error, terms judge.Terms) reports.Result {
	g := f.openOwnGather(terms, cut)
	f.onLoop(func() { g.Look(gather.Look{CatchUps: f.assumedCatchUps(cut), Cut: cut, OutOfTime: true}) })
	return g.Judge(terms).Result
}

// assumedCatchUps stands in for waits that the recording does not have. They all end in err.
// Even if err is nil, a source that is not whole gets a gap.
func (f *replayedFold) assumedCatchUps(err error) source.CatchUps {
	catchUps := source.CatchUps{}
	for _, s := range f.sources.Open() {
		catchUps[s.ID()] = source.CatchUp{Began: f.sources.Env().Now(), Err: err, NoNamespace: f.lacksNamespace(s)}
	}
	return catchUps
}

// lacksNamespace reports whether a source names a namespace that the run is not known to have had. A replay cannot ask,
// so it knows those that the run's own measurements found, those of every cluster, and the run's numbered ones.
func (f *replayedFold) lacksNamespace(s *source.Source) bool {
	name := s.UnknownNamespace()
	if name == "" || slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, name) {
		return false
	}
	suffix, hasPrefix := strings.CutPrefix(name, f.sources.Env().Options().NamespacePrefix+"-")
	number, err := strconv.Atoi(suffix)
	isNumbered := hasPrefix && err == nil && number > 0
	return !isNumbered
}

// named fills in whose a result is, for one that the run's report does not have.
func (f *replayedFold) named(result reports.Result) reports.Result {
	result.Method, result.Identifier, result.Cluster = f.spec.Method.Name, f.spec.Identifier, f.spec.Cluster
	result.Ordinal = 1
	if f.sources != nil {
		result.Gathered = f.sources.Now()
	}
	return result
}

// proveFromRecording is a gather's Prove, on what has been played so far.
func proveFromRecording(g *gather.Gather) error {
	for _, audit := range g.Audits() {
		sub := audit.Source().Subscription()
		if sub == nil {
			continue // a poll has no late readings
		}
		if err := audit.Failure(); err != nil {
			return err
		}
		if err := sub.ProvedInReplay(audit.Mark()); err != nil {
			return err
		}
	}
	return nil
}

// recordedInputs is the [source.Inputs] of a replay. It sends no request.
type recordedInputs struct {
	// hasReplies is false for an added fold, whose requests the run never made.
	hasReplies bool
	// unanswered are by their number.
	unanswered map[int]source.Request
}

func (in *recordedInputs) Ask(set *source.Set, request source.Request) (cancel func()) {
	if !in.hasReplies {
		set.Loop().Lose(errNotRecorded)
	}
	in.unanswered[request.Number] = request
	return func() { delete(in.unanswered, request.Number) }
}

// reply hands a recorded reply to its request, unless the request was cancelled. It runs on the loop.
func (in *recordedInputs) reply(number int, recorded json.RawMessage, readErr error) error {
	request, waits := in.unanswered[number]
	if !waits {
		return nil
	}
	delete(in.unanswered, number)
	value, err := request.Decode(recorded)
	if err != nil {
		return fmt.Errorf("a reading has another form now: %w", err)
	}
	request.Handle(value, readErr)
	return nil
}

func (in *recordedInputs) Listen(set *source.Set, listener source.Listener) {
	listener.Cluster.Listen(set.Loop(), listener.Topic, func(recorded any) {
		act, err := listener.Decode(recorded.(json.RawMessage))
		if err != nil {
			set.Loop().Lose(fmt.Errorf("the run's %s have another form now: %w", listener.Topic, err))
			return
		}
		listener.Handle(act)
	})
}
