package scrape

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/processes"
)

const (
	parallelScrapes = 16
	// finalScrapeTimeout bounds the reading for which a fault waits.
	finalScrapeTimeout = 2 * time.Second
	// listenWithin is how long a process with no readiness probe may take to open its port.
	listenWithin = 5 * time.Second
	listenRetry  = 50 * time.Millisecond
)

// instanceState is what is known of one instance.
type instanceState struct {
	// read is when the instance last answered. Before its first answer, it is the last time that the instance did not exist.
	read     time.Time
	answered bool
	// final says that the last answer came just before a fault ended the instance, so that no count was lost.
	final bool
	ended bool
	// fresh says that all counts in the next answer are new, as the instance began after the first round.
	fresh bool
}

// follower reads each instance of a target, and a process once more just before a fault strikes it.
type follower struct {
	env     *framework.Env
	target  Target
	path    string
	request Request

	mu        sync.Mutex
	finder    *Finder
	states    map[string]*instanceState
	lastRound time.Time
	lastPages []Page
	interim   [][]Page
	lost      time.Duration
	unwatch   func()
}

// Follow reads a path of any target.
func Follow(env *framework.Env, period time.Duration, request Request, target Target, path string) fold.Probe[Round] {
	if target.Component != "" {
		return readComponents(env, period, request, []clusters.Component{target.Component})
	}
	f := &follower{
		env: env, target: target, path: path, request: request,
		finder: NewFinder(env, target), states: map[string]*instanceState{},
	}
	f.unwatch = env.Options().Processes.Watch(target.Process, f.onRun)
	return fold.Probe[Round]{Read: f.read, Period: period, Close: func() {
		f.unwatch()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.finder.Close()
	}}
}

// onRun scrapes a run of a process once more, while the fault or the upgrade that is about to end it waits.
func (f *follower) onRun(run processes.Run) {
	if run.State != processes.Stopping {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), finalScrapeTimeout)
	defer cancel()
	all, _ := f.finder.Instances(ctx) // the next round says what is wrong
	if run.ID >= len(all) {
		return
	}
	t := f.stateOf(all[run.ID])
	page, err := f.scrape(ctx, all[run.ID], t)
	t.final = err == nil
	if err != nil {
		return
	}
	pages, complete := []Page{page}, false
	if page.hasGauge() {
		pages, complete = f.withOthers(ctx, page, all)
	}
	if complete {
		f.interim = append(f.interim, pages)
	} else {
		f.lastPages = append(f.lastPages, pages...)
	}
}

// withOthers adds a page of each instance that no fault has struck yet, and reports whether all that serve have answered.
func (f *follower) withOthers(ctx context.Context, page Page, all []Instance) (_ []Page, complete bool) {
	pages, failures := make([]Page, len(all)), make([]error, len(all))
	var group errgroup.Group
	group.SetLimit(parallelScrapes)
	for i, instance := range all {
		t := f.stateOf(instance)
		isStruck := instance.State == Ended || instance.State == stateHeld && t.final
		if isStruck || instance.State == stateStandby || instance.ID == page.Target {
			continue
		}
		group.Go(func() error {
			pages[i], failures[i] = f.scrape(ctx, instance, t)
			return nil
		})
	}
	_ = group.Wait() // the errors are in failures
	complete = true
	for i, instance := range all {
		complete = complete && (failures[i] == nil || instance.State != Serving)
	}
	return append(slices.DeleteFunc(pages, func(p Page) bool { return p.Target == "" }), page), complete
}

func (f *follower) stateOf(instance Instance) *instanceState {
	if f.states[instance.ID] == nil {
		firstRound := f.lastRound.IsZero()
		f.states[instance.ID] = &instanceState{
			read:  cmp.Or(f.lastRound, f.env.Now()),
			fresh: !firstRound,
			ended: firstRound && instance.State == Ended,
		}
	}
	return f.states[instance.ID]
}

func (f *follower) scrape(ctx context.Context, instance Instance, t *instanceState) (Page, error) {
	body, err := instance.Get(ctx, f.path, f.request.accept())
	if err != nil {
		return Page{}, err
	}
	defer body.Close()
	page, err := f.request.parse(body)
	if err != nil {
		return Page{}, err
	}
	page.Target = instance.ID
	page.At = f.env.Now()
	page.Fresh = t.fresh
	*t = instanceState{read: page.At, answered: true, ended: t.ended}
	return page, nil
}

func (f *follower) read(ctx context.Context) (round Round, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := f.env.Now()
	all, err := f.finder.Instances(ctx)
	if err != nil {
		return round, fmt.Errorf("%s could not be read: %w", f.target.Describe(), err)
	}
	pages, failures := f.scrapeAll(ctx, all, began)
	for i, instance := range all {
		t := f.states[instance.ID]
		switch {
		case !instance.mayAnswer():
		case failures[i] == nil:
			round.Pages = append(round.Pages, pages[i])
		case instance.State == Serving && f.stillReady(i):
			round.noteSenseless(failures[i])
			err = cmp.Or(err, fmt.Errorf("the metrics of %s could not be read: %w", instance.Name, failures[i]))
		case t.answered:
			round.Unseen += f.env.Now().Sub(t.read)
		default:
			t.fresh = true // whatever it has counted when it first answers is taken as new
		}
	}
	round.Ended = f.noteEnded(all, began)
	round.Unseen += f.lost
	round.LastPages = f.lastPages
	round.Interim = f.interim
	f.lastPages, f.interim = nil, nil
	// With no sense in its first page, a measurement has no baseline. That is a doubt, and no reason to stop the run.
	if f.lastRound.IsZero() && round.Senseless != "" {
		round.Unread = []string{err.Error()}
		err = nil
	}
	f.lastRound = began
	return round, err
}

// scrapeAll returns a page or an error for each instance that may answer, at that instance's index.
func (f *follower) scrapeAll(ctx context.Context, all []Instance, began time.Time) ([]Page, []error) {
	pages, failures := make([]Page, len(all)), make([]error, len(all))
	var group errgroup.Group
	group.SetLimit(parallelScrapes)
	for i, instance := range all {
		t := f.stateOf(instance)
		if !instance.mayAnswer() {
			continue
		}
		group.Go(func() error {
			// If ctx ends the poll, the last scrape's own error says more.
			_ = wait.PollUntilContextCancel(ctx, listenRetry, true, func(ctx context.Context) (bool, error) {
				pages[i], failures[i] = f.scrape(ctx, instance, t)
				return failures[i] == nil || !f.mayYetListen(i, t, began), nil
			})
			return nil
		})
	}
	_ = group.Wait() // the errors are in failures
	return pages, failures
}

// noteEnded returns the instances that have ended since the last round, and adds up the time whose counts they took along.
func (f *follower) noteEnded(all []Instance, now time.Time) (ended []string) {
	running := map[string]bool{}
	for _, instance := range all {
		running[instance.ID] = instance.State != Ended
	}
	for _, id := range slices.Sorted(maps.Keys(f.states)) {
		t := f.states[id]
		if running[id] || t.ended {
			continue
		}
		t.ended = true
		ended = append(ended, id)
		if !t.final {
			f.lost += now.Sub(t.read)
		}
		if f.target.Pods != nil {
			delete(f.states, id) // unlike a run of a process, a pod that has ended is not listed again
		}
	}
	return ended
}

// stillReady is false for a run of a process that has ended, or is about to, since it was listed.
func (f *follower) stillReady(run int) bool {
	return f.target.Process == "" || f.env.Options().Processes.Runs(f.target.Process)[run].State == processes.Ready
}

// mayYetListen reports whether a run of a process has only just started, and may not have opened its port yet.
func (f *follower) mayYetListen(run int, t *instanceState, began time.Time) bool {
	return f.target.Process != "" && !t.answered && f.stillReady(run) && f.env.Now().Sub(began) <= listenWithin
}
