package engine

import (
	"cmp"
	"errors"
	"slices"

	"github.com/plimsoll/plimsoll/framework/internal/gather"
	"github.com/plimsoll/plimsoll/framework/internal/judge"
	"github.com/plimsoll/plimsoll/framework/internal/source"
	"github.com/plimsoll/plimsoll/reports"
)

var (
	errWouldWait     = errors.New("its wait was not over when the run's own were, so it would have changed the run")
	errOverdue       = errors.New("its timeout ran out before its wait was seen to be over, and the run's own waits went on")
	errNeverRead     = errors.New("the run never read all the objects that it needs")
	errNeverActed    = errors.New("the run never began to act")
	errStepsCutShort = errors.New("the run did not come to the end of its steps")
)

// addedFold is a measurement that the run did not have. It follows the run's recorded watches, and is read
// at the checkpoint: the catch-up that the run made for this purpose after its last step.
type addedFold struct {
	*replayedFold
	// gather is nil until the run's steps are over.
	gather *gather.Gather
	// overdue is set if the gather's timeout ran out before its wait was seen to be over.
	overdue bool
}

// attachAdded attaches the added measurements when the run begins to act. A Go test has no such moment,
// so there a measurement is attached anew at each new stream, until it finds all the streams that it needs.
func (p *playback) attachAdded(runBegins bool) {
	for i, spec := range p.Added {
		f := p.added[i]
		isDue := f == nil && (runBegins || p.ofGoTest)
		needsRetry := f != nil && p.ofGoTest && !f.started && f.err() != nil
		if isDue || needsRetry {
			p.added[i] = &addedFold{replayedFold: p.attach(spec, 0)}
		}
	}
}

func (p *playback) eachAdded(do func(*addedFold)) {
	for _, f := range p.added {
		if f != nil {
			do(f)
		}
	}
}

// startAdded ends the start of each added measurement: at once in a scenario's run,
// and in a Go test when its objects have been read.
func (p *playback) startAdded() {
	p.player.Flush()
	p.eachAdded(func(f *addedFold) {
		if f.started || f.err() != nil {
			return
		}
		if !p.ofGoTest || f.hasInitialState() {
			f.start(f.assumedCatchUps(nil))
		}
	})
}

func (f *addedFold) hasInitialState() bool {
	isLoading := func(s *source.Source) bool { return !s.Synced() && !s.Refused() }
	return !slices.ContainsFunc(f.sources.Open(), isLoading)
}

func (f *addedFold) terms() judge.Terms { return judge.Terms{Added: f.spec.Expect, NeedsVerdict: true} }

// beginWait opens the gather, and with that its timeout begins to run.
func (f *addedFold) beginWait() {
	if f.err() == nil && !f.started {
		f.failure = errNeverRead
	}
	if f.err() != nil || f.gather != nil {
		return
	}
	f.gather = f.openOwnGather(f.terms(), nil)
	f.onLoop(func() {
		f.gather.RunAfterCatchUp() // the recording has no catch-up here
		if f.gather.Timeout() > 0 {
			f.sources.After(f.gather.Timeout(), f.checkOverdue)
		}
	})
}

func (f *addedFold) checkOverdue() {
	_, behind := f.sources.Behind()
	f.overdue = behind || !f.gather.LooksDone()
}

// readAtCheckpoint takes the gather through all its stages, on the one catch-up that the recording has.
func (f *addedFold) readAtCheckpoint() {
	if f.gather == nil {
		return
	}
	for !f.gather.Finished() && f.err() == nil && f.sources.Loop().Panic() == nil {
		f.onLoop(func() {
			f.gather.RunAfterCatchUp()
			cut := f.waitFailure()
			f.gather.Look(gather.Look{CatchUps: f.checkpointCatchUps(cut), Cut: cut, LastTry: true, OutOfTime: true})
		})
	}
}

// waitFailure returns why the recording cannot tell how the gather's wait would have ended, or nil.
func (f *addedFold) waitFailure() error {
	if f.overdue {
		return errOverdue
	}
	if !f.gather.Expired() && !f.gather.LooksDone() {
		return errWouldWait
	}
	return nil
}

// checkpointCatchUps returns the catch-ups of the checkpoint. If the wait was cut, they all fail, as they do in a run,
// so that the measurement cannot fail on where it stood.
func (f *addedFold) checkpointCatchUps(cut error) source.CatchUps {
	catchUps := source.CatchUps{}
	for _, s := range f.sources.Open() {
		c := source.CatchUp{Began: f.sources.Now(), Err: errNotRecorded}
		if sub := s.Subscription(); sub != nil {
			c.Mark, c.Began, c.Err = sub.Replayed()
		} else {
			f.sources.Loop().Lose(errNotRecorded)
		}
		c.Err = cmp.Or(cut, c.Err)
		c.NoNamespace = f.lacksNamespace(s)
		catchUps[s.ID()] = c
	}
	return catchUps
}

// result is called when the whole recording has been played. cut is why it ended early, or nil.
func (f *addedFold) result(cut error) reports.Result {
	if err := f.err(); err != nil {
		return judge.Finished(reports.Result{}, judge.Terms{Doubts: []string{err.Error()}})
	}
	terms := f.terms()
	if f.gather == nil || !f.gather.Finished() {
		return f.readCutShort(cmp.Or(cut, errStepsCutShort), terms)
	}
	terms.Unproven = proveFromRecording(f.gather)
	return f.gather.Judge(terms).Result
}
