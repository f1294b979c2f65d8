package fold

import (
	"cmp"
	"errors"
	"slices"

	"github.com/plimsoll/plimsoll/reports"
)

// startAdded ends the start of each added measurement: at once in a scenario's run, and in a test when its objects have been read.
func (p *playing) startAdded() {
	p.player.Flush()
	for _, a := range p.added {
		if a != nil && !a.started && a.lost() == nil && (!p.stepless || a.sources.initiallyRead()) {
			a.start(a.sources.allEndedIn(nil))
		}
	}
}

func (s *Sources) initiallyRead() bool {
	return !slices.ContainsFunc(s.open, func(source *Source) bool { return !source.whole && !source.feed.refused() })
}

var (
	errWouldWait = errors.New("its wait was not over when the run's own were, so it would have changed the run")
	errOverdue   = errors.New("its timeout ran out before its wait was seen to be over, and the run's own waits went on")
	errNeverRead = errors.New("the run never read all the objects that it needs")
)

// beginWait starts an added measurement's gather, and with it its timeout.
func (a *actor) beginWait() {
	if a.lost() == nil && !a.started {
		a.why = errNeverRead
	}
	if a.lost() != nil || a.waiting != nil {
		return
	}
	if a.waiting = a.newGathering(a.ownPlan(), nil); a.waiting.stage.Timeout > 0 {
		a.do(func() {
			a.sources.After(a.waiting.stage.Timeout, func() {
				_, behind := a.sources.Behind()
				a.overdue = behind || !a.waiting.met()
			})
		})
	}
}

// gatherAtCheckpoint reads an added measurement on the catch-up that the run made for this purpose.
func (a *actor) gatherAtCheckpoint() {
	g := a.waiting
	if g == nil {
		return
	}
	for !g.finished && a.lost() == nil && a.sources.loop.Panic() == nil {
		a.do(func() {
			if g.lastTry = true; a.overdue {
				g.cut = errOverdue
			} else if !g.expired && !g.met() {
				g.cut = errWouldWait
			}
			g.look(a.sources.replayedProofs(g.cut), true)
		})
	}
}

// replayedProofs are the checkpoint's. A wait that was cut has none, as in a run, so that it cannot fail on where it stood.
func (s *Sources) replayedProofs(cut error) proofs {
	found := proofs{}
	for _, source := range s.open {
		p := proof{began: s.Now(), err: errNotRecorded}
		if w, ok := source.feed.(*watch); ok {
			p.mark, p.began, p.err = w.sub.Replayed()
		} else {
			s.loop.Lose(errNotRecorded)
		}
		p.err = cmp.Or(cut, p.err)
		found[source.id] = p
	}
	return found
}

func (p *playing) addedOutcome(i int, call Call, cut error) (result reports.Result) {
	a := cmp.Or(p.added[i], &actor{call: call, why: cmp.Or(cut, errors.New("the run never began to act"))})
	switch {
	case a.lost() != nil:
		result.Doubt(a.lost().Error())
	case a.waiting == nil || !a.waiting.finished:
		result = a.readCutShort(cmp.Or(cut, errors.New("the run did not come to the end of its steps")))
	default:
		result = a.waiting.result(a.waiting.provedInReplay())
	}
	ensureVerdict(&result)
	return a.named(result)
}
