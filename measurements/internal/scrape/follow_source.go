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

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/framework/processes"
)

const (
	parallelScrapes = 16
	// lastWords bounds the reading for which a fault waits.
	lastWords = 2 * time.Second
	// listenWithin is how long a process with no readiness probe may take to open its port.
	listenWithin = 5 * time.Second
)

// trail is what is known of one instance.
type trail struct {
	// read is when it last answered, or was not there yet.
	read time.Time
	// answered is set once it has, and final while nothing was counted after that.
	answered, final, ended bool
	fresh                  bool
}

// follower reads each instance of a target, and a process once more just before a fault strikes it.
type follower struct {
	env      *framework.Env
	target   Target
	path     string
	families []Family

	mu        sync.Mutex
	finder    *Finder
	trails    map[string]*trail
	lastRound time.Time
	lastPages []Page
	lost      time.Duration
	unwatch   func()
}

// Follow reads a path of any target.
func Follow(env *framework.Env, period time.Duration, families []Family, target Target, path string) fold.Probe[Round] {
	if target.Component != "" {
		return Components(env, period, families, target.Component)
	}
	f := &follower{env: env, target: target, path: path, families: families, finder: NewFinder(env, target), trails: map[string]*trail{}}
	f.unwatch = env.Options().Processes.Watch(target.Process, f.onRun)
	return fold.Probe[Round]{Read: f.read, Period: period, Close: func() {
		f.unwatch()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.finder.Close()
	}}
}

func (f *follower) onRun(run processes.Run) {
	if run.State != processes.Stopping {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), lastWords)
	defer cancel()
	all, _ := f.finder.Instances(ctx) // the next round says what is wrong
	if run.ID < len(all) {
		t := f.trail(all[run.ID])
		page, err := f.scrape(ctx, all[run.ID], t)
		if t.final = err == nil; t.final {
			f.lastPages = append(f.lastPages, page)
		}
	}
}

func (f *follower) trail(instance Instance) *trail {
	if f.trails[instance.ID] == nil {
		first := f.lastRound.IsZero()
		f.trails[instance.ID] = &trail{read: cmp.Or(f.lastRound, f.env.Now()), fresh: !first, ended: first && instance.State == Ended}
	}
	return f.trails[instance.ID]
}

func (f *follower) scrape(ctx context.Context, instance Instance, t *trail) (Page, error) {
	text, err := instance.Get(ctx, f.path)
	if err != nil {
		return Page{}, err
	}
	defer text.Close()
	page, err := parse(text, f.families)
	if err == nil {
		page.Target, page.At, page.Fresh = instance.ID, f.env.Now(), t.fresh
		t.read, t.answered, t.final, t.fresh = page.At, true, false, false
	}
	return page, err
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
	pages, failures, present := make([]Page, len(all)), make([]error, len(all)), map[string]bool{}
	var group errgroup.Group
	group.SetLimit(parallelScrapes)
	for i, instance := range all {
		t := f.trail(instance)
		if present[instance.ID] = instance.State != Ended; instance.State <= Unready {
			group.Go(func() error {
				for pages[i], failures[i] = f.scrape(ctx, instance, t); failures[i] != nil && f.mayYetListen(ctx, i, t, began); {
					pages[i], failures[i] = f.scrape(ctx, instance, t)
				}
				return nil
			})
		}
	}
	_ = group.Wait() // the errors are in failures
	for i, instance := range all {
		switch t := f.trails[instance.ID]; {
		case instance.State > Unready:
		case failures[i] == nil:
			round.Pages = append(round.Pages, pages[i])
		case instance.State == Serving && f.stillReady(i):
			err = cmp.Or(err, fmt.Errorf("the metrics of %s could not be read: %w", instance.Name, failures[i]))
		case t.answered:
			round.Unseen += f.env.Now().Sub(t.read)
		default:
			t.fresh = true // whatever it has counted when it first answers is taken as new
		}
	}
	for _, id := range slices.Sorted(maps.Keys(f.trails)) {
		if t := f.trails[id]; !present[id] && !t.ended {
			if t.ended, round.Ended = true, append(round.Ended, id); !t.final {
				f.lost += began.Sub(t.read)
			}
			if f.target.Pods != nil {
				delete(f.trails, id)
			}
		}
	}
	round.Unseen += f.lost
	round.LastPages, f.lastPages, f.lastRound = f.lastPages, nil, began
	return round, err
}

// stillReady is false for a run of a process that has ended, or is about to, since it was listed.
func (f *follower) stillReady(run int) bool {
	return f.target.Process == "" || f.env.Options().Processes.Runs(f.target.Process)[run].State == processes.Ready
}

func (f *follower) mayYetListen(ctx context.Context, run int, t *trail, began time.Time) bool {
	if f.target.Process == "" || t.answered || !f.stillReady(run) || f.env.Now().Sub(began) > listenWithin {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(50 * time.Millisecond):
		return true
	}
}
