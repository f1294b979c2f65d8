package conformance

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/reports"
)

// addedTo records a part that is played, and returns what a subject finds when it is added to the replay.
func (w *world) addedTo(s subject, part func(*recording.Recorder)) reports.Result {
	path := filepath.Join(w.TempDir(), recording.FileName)
	recorder, err := recording.Start(w.env, path, recording.Options{})
	w.must(err)
	part(recorder)
	w.run(func(ctx context.Context) { recorder.Finish(ctx)(ctx) })
	w.must(recorder.Close())
	return w.replay(path, &reports.Report{Run: reports.Run{Finished: true}}, s.spec(w))[0]
}

func TestAMeasurementThatAReplayAddsFindsWhatALiveOneDoes(t *testing.T) {
	watching(t, func(t *testing.T, s subject) {
		for name, c := range map[string]struct{ steps, breach bool }{
			"healthy scenario": {true, false}, "breached scenario": {true, true},
			"healthy test": {false, false}, "breached test": {false, true},
		} {
			t.Run(name, func(t *testing.T) {
				w := fakeWorld(t)
				var tr *trial
				var live reports.Result
				added := w.addedTo(s, func(recorder *recording.Recorder) {
					w.play(s.before)
					if tr = w.start(s); c.steps {
						recorder.Begin()
					}
					if w.play(s.healthy); c.breach {
						w.play(s.breach)
					}
					if c.steps {
						recorder.Acted()
					}
					live = tr.gather()
				})
				if c.breach && s.lasts { // its wait would have changed the run
					tr.expects(added, reports.Fail, reports.Inconclusive)
					return
				}
				if tr.expects(added, live.Verdict); c.steps { // in a test it also sees the first requests of its watches
					w.same("the live and the added measurement", []reports.Result{{Metrics: live.Metrics}}, []reports.Result{{Metrics: added.Metrics}})
				}
			})
		}
	})
}

func TestABreachOnAWatchThatEndedIsNeverAPassOfAnAddedMeasurement(t *testing.T) {
	watching(t, func(t *testing.T, s subject) {
		w := fakeWorld(t)
		var tr *trial
		added := w.addedTo(s, func(*recording.Recorder) {
			first := w.startHealthy(s)
			w.play(s.breach)
			first.gather()
			first.request.Running.Close()
			tr = w.start(s)
		})
		tr.expects(added, reports.Fail, reports.Inconclusive)
	})
}

func TestABreachInAGapIsNeverAPassOfAnAddedMeasurement(t *testing.T) {
	watching(t, func(t *testing.T, s subject) {
		for _, gap := range gaps {
			if s.lasts && gap.name == "stall that leaves the same state" {
				continue
			}
			t.Run(gap.name, func(t *testing.T) {
				w := fakeWorld(t)
				var tr *trial
				added := w.addedTo(s, func(recorder *recording.Recorder) {
					w.play(s.before)
					tr = w.start(s)
					recorder.Begin()
					w.play(s.healthy)
					gap.around(w.fake, func() { w.play(s.breach) })
				})
				tr.expects(added, reports.Fail, reports.Inconclusive)
			})
		}
	})
}

func TestAnAddedTimeoutRunsWhileTheRunWaits(t *testing.T) {
	for _, c := range []struct {
		timeout string
		arrives bool
		want    reports.Verdict
	}{{"2m", true, reports.Pass}, {"5s", true, reports.Inconclusive}, {"2m", false, reports.Inconclusive}, {"5s", false, reports.Inconclusive}} {
		w, s := fakeWorld(t), subjectNamed(t, "ObjectCount")
		s.params, s.expect = s.params+", count: 1, timeout: "+c.timeout, nil
		var tr *trial
		added := w.addedTo(s, func(recorder *recording.Recorder) {
			tr = w.start(s)
			recorder.Begin()
			recorder.Acted()
			if w.pass(time.Minute); c.arrives {
				w.play(s.healthy)
			}
		})
		tr.expects(added, c.want)
	}
}

func TestAnAddedWaitThatLooksOverOnABlindWatchIsNotSavedLater(t *testing.T) {
	w, s := fakeWorld(t), subjectNamed(t, "ObjectCount")
	s.params, s.expect = s.params+", count: 0, timeout: 5s", nil
	var tr *trial
	added := w.addedTo(s, func(recorder *recording.Recorder) {
		tr = w.start(s)
		recorder.Begin()
		w.fake.Disconnect()
		recorder.Acted()
		w.pass(time.Minute)
		w.fake.Resume()
	})
	tr.expects(added, reports.Inconclusive)
}

func subjectNamed(t *testing.T, name string) subject {
	all := subjects(t)
	return all[slices.IndexFunc(all, func(s subject) bool { return s.method.Name == name })]
}

func TestAnExpectationOnAnAddedMeasurementThatIsSkippedIsNoPass(t *testing.T) {
	w, s := fakeWorld(t), subjectNamed(t, "ClusterOOMsTracker")
	s.params, s.expect = "clusterOOMsTrackerEnabled: false", []string{s.method.Metrics[0].Name + " == 0"}
	if added := w.addedTo(s, (*recording.Recorder).Begin); added.Verdict != reports.Inconclusive || !strings.Contains(added.Reason, "skipped") {
		t.Errorf("got %s (%s)", added.Verdict, added.Reason)
	}
}
