package scrape

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"time"

	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/reports"
)

const (
	timeout = 30 * time.Second
	// startSlack is how far one process's start time may drift: it is derived from the machine's boot time.
	startSlack = 1.5
	// minRateWindow keeps the coarse CPU clock from making up peaks.
	minRateWindow = time.Second
)

// ErrNoSource means that the cluster's provider gives no way to a component's metrics.
var ErrNoSource = errors.New("this cluster gives no access to its metrics")

// Source opens a component's metrics.
type Source func(context.Context) (io.ReadCloser, error)

// SourceOf reaches the API server as any client does, and other components through the provider.
func SourceOf(env *framework.Env, component clusters.Component) (Source, error) {
	if component == clusters.APIServer {
		client, err := typedcorev1.NewForConfig(env.Config())
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context) (io.ReadCloser, error) {
			return client.RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").Stream(ctx)
		}, nil
	}
	provider, ok := env.Options().Cluster.(clusters.MetricsSource)
	if !ok {
		return nil, fmt.Errorf("%s: %w", component, ErrNoSource)
	}
	return func(ctx context.Context) (io.ReadCloser, error) {
		text, err := provider.ComponentMetrics(ctx, component)
		return io.NopCloser(bytes.NewReader(text)), err
	}, nil
}

// Totals is what a component did since the first scrape.
type Totals struct {
	Histograms map[Key]Histogram
	// CPUSeconds were used in Watched. CPUPeak is the highest rate between two scrapes.
	CPUSeconds, CPUPeak, MemoryPeak float64
	Memory                          reports.Timeline
	Watched                         time.Duration
	// Unseen is the time between each ended process's last scrape and its successor's start.
	Unseen            time.Duration
	Restarts, Scrapes int
	// Processes is how many answered, not counting successors.
	Processes int
}

// process is one life of one replica. Behind a load balancer, scrapes can alternate between several.
type process struct {
	last Snapshot
	at   time.Time
}

// Follower adds up the differences between scrapes.
type Follower struct {
	source   Source
	families []Family
	now      func() time.Time
	stop     func()

	// turn keeps scrapes in order, and guards the fields below. Unlike a mutex, the wait for it can be given up.
	turn      chan struct{}
	processes []*process
	lastAt    time.Time

	mu     sync.Mutex
	totals Totals
}

// NewFollower returns a follower whose first Scrape is its baseline.
func NewFollower(source Source, now func() time.Time, families ...Family) *Follower {
	return &Follower{source: source, families: families, now: now, turn: make(chan struct{}, 1), totals: Totals{Histograms: map[Key]Histogram{}}}
}

// Keep scrapes in the background until Stop or the end of the environment, so that a restart loses little.
func (f *Follower) Keep(env *framework.Env, period time.Duration) {
	stopped, stop := context.WithCancel(context.Background())
	f.stop = stop
	env.Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, stop)()
		ticks := time.NewTicker(period)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
				_ = f.Scrape(stopped) // the next one covers the same counters
			case <-stopped.Done():
				return
			}
		}
	})
}

// Stop ends what Keep began. A nil follower has nothing to end.
func (f *Follower) Stop() {
	if f != nil && f.stop != nil {
		f.stop()
	}
}

// Scrape reads the component once.
func (f *Follower) Scrape(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case f.turn <- struct{}{}:
		defer func() { <-f.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	text, err := f.source(ctx)
	if err != nil {
		return err
	}
	defer text.Close()
	snapshot, err := Parse(text, f.families)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.absorb(snapshot, f.now())
	return nil
}

func (f *Follower) absorb(s Snapshot, at time.Time) {
	t := &f.totals
	t.Scrapes++
	t.MemoryPeak = max(t.MemoryPeak, s.MemoryBytes)
	t.Memory.Set(at, s.MemoryBytes)
	defer func() { f.lastAt = at }()

	var p *process
	for _, known := range f.processes {
		if math.Abs(known.last.Started-s.Started) <= startSlack {
			p = known
		}
	}
	started := time.UnixMilli(int64(s.Started * 1000))
	switch {
	case p != nil && !wentBack(p.last, s):
	case p != nil || len(f.processes) > 0 && started.After(f.lastAt.Add(-time.Second)):
		// It began after the last scrape, so all that it has counted is new.
		if p == nil {
			p = &process{}
			f.processes = append(f.processes, p)
		}
		if !started.After(f.lastAt) || started.After(at) {
			started = at // its clock is of no use
		}
		t.Restarts++
		t.Unseen += started.Sub(f.lastAt)
		*p = process{at: started}
	default:
		t.Processes++
		f.processes = append(f.processes, &process{last: s, at: at})
		return
	}

	for key, now := range s.Histograms {
		if before := p.last.Histograms[key]; now.Count() > before.Count() {
			t.Histograms[key] = t.Histograms[key].Plus(now, 1).Plus(before, -1)
		}
	}
	used, window := s.CPUSeconds-p.last.CPUSeconds, at.Sub(p.at)
	t.CPUSeconds, t.Watched = t.CPUSeconds+used, t.Watched+window
	if window >= minRateWindow {
		t.CPUPeak = max(t.CPUPeak, used/window.Seconds())
	}
	p.last, p.at = s, at
}

func wentBack(before, after Snapshot) bool {
	for key, h := range before.Histograms {
		if after.Histograms[key].Count() < h.Count() {
			return true
		}
	}
	return after.CPUSeconds < before.CPUSeconds
}

// Read hands over the totals so far. They must not be kept.
func (f *Follower) Read(read func(*Totals)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	read(&f.totals)
}
