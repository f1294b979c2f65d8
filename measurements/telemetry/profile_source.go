package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/pprof/profile"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/times"
	"github.com/plimsoll/plimsoll/measurements/internal/scrape"
)

const (
	pprofPath = "/debug/pprof"
	// A CPU profile cannot be ended early, so it is taken in samples of this length, which are merged.
	sampleSeconds   = 2
	fetchLimit      = 20 * time.Second
	maxProfileBytes = 64 << 20
	topFunctions    = 10
	parallelFetches = 16
)

// collector samples the CPU in the background from its first reading on. Each later reading saves all profiles.
type collector struct {
	env     *framework.Env
	config  ProfileConfig
	stop    context.CancelFunc
	folder  string
	gathers int

	// turn is a lock that is held during a sample or a reading, and guards the fields below.
	// A channel serves its waiters in order, so back-to-back samples cannot starve a reading.
	turn   chan struct{}
	finder *scrape.Finder
	// cpu has the samples so far, by instance name, so that a replica's samples add up across a restart.
	cpu map[string]fetched
}

type fetched struct {
	profile *profile.Profile
	err     error
}

func profiles(env *framework.Env, config ProfileConfig) fold.Probe[[]digest] {
	c := &collector{
		env:    env,
		config: config,
		turn:   make(chan struct{}, 1),
		finder: scrape.NewFinder(env, config.Target),
		cpu:    map[string]fetched{},
	}
	return fold.Probe[[]digest]{Read: c.read, Cumulative: true, Close: func() {
		if c.stop != nil {
			c.stop()
		}
		c.inTurn(c.finder.Close)
	}}
}

func (c *collector) inTurn(do func()) {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	do()
}

func (c *collector) keepSampling(ctx context.Context) {
	// The least period keeps a target that fails at once from being asked without a pause.
	period := max(c.config.Period, time.Second)
	wait.NonSlidingUntilWithContext(ctx, func(ctx context.Context) { c.inTurn(func() { c.sample(ctx) }) }, period)
}

// sample adds one CPU sample of each instance to those so far.
func (c *collector) sample(ctx context.Context) {
	for name, got := range c.fetchAll(ctx, fmt.Sprint("profile?seconds=", sampleSeconds)) {
		if earlier := c.cpu[name].profile; earlier != nil {
			if got.err != nil {
				continue // the earlier samples stand, as when a fault has killed the instance
			}
			got.profile, got.err = profile.Merge([]*profile.Profile{earlier, got.profile})
		}
		c.cpu[name] = got
	}
}

// completeSamples tries again for the instances that have no sample.
func (c *collector) completeSamples(ctx context.Context) {
	delete(c.cpu, c.config.Describe()) // an earlier failure to list the instances
	if len(c.cpu) == 0 || c.failedWith("") {
		c.sample(ctx)
	}
	// A program answers 500 while somebody else's CPU profile is under way.
	busy := http.StatusText(http.StatusInternalServerError)
	for range 2 * sampleSeconds {
		if !c.failedWith(busy) || !times.Sleep(ctx, time.Second) {
			return
		}
		c.sample(ctx)
	}
}

// failedWith reports whether some instance has no CPU sample, for an error that contains the text.
func (c *collector) failedWith(text string) bool {
	for _, got := range c.cpu {
		if got.err != nil && strings.Contains(got.err.Error(), text) {
			return true
		}
	}
	return false
}

// fetchAll asks each instance that is running. A failure to list them is under the target's own name.
func (c *collector) fetchAll(ctx context.Context, path string) map[string]fetched {
	ctx, cancel := context.WithTimeout(ctx, fetchLimit)
	defer cancel()
	instances, err := c.finder.Instances(ctx)
	if err != nil {
		return map[string]fetched{c.config.Describe(): {err: err}}
	}
	all := map[string]fetched{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallelFetches)
	for _, instance := range instances {
		if instance.State != scrape.Serving {
			continue
		}
		group.Go(func() error {
			got := fetch(ctx, instance, path)
			mu.Lock()
			defer mu.Unlock()
			all[instance.Name] = got
			return nil
		})
	}
	_ = group.Wait() // the errors are in all
	return all
}

func fetch(ctx context.Context, instance scrape.Instance, path string) fetched {
	body, err := instance.Get(ctx, pprofPath+"/"+path, "")
	if err != nil {
		return fetched{err: err}
	}
	defer body.Close()
	parsed, err := profile.Parse(io.LimitReader(body, maxProfileBytes))
	return fetched{parsed, err}
}

// read only starts the collector at its first call. Each later call saves every profile.
func (c *collector) read(ctx context.Context) (digests []digest, _ error) {
	if c.stop == nil {
		c.start()
		return nil, nil
	}
	c.gathers++
	c.inTurn(func() {
		for _, kind := range c.config.kinds() {
			digests = append(digests, c.collect(ctx, kind)...)
		}
	})
	return digests, nil
}

func (c *collector) start() {
	sampling, stop := context.WithCancel(context.Background())
	c.stop = stop
	if c.config.kinds()[0].name != "cpu" {
		return
	}
	c.env.Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, stop)()
		c.keepSampling(sampling)
	})
}

// collect saves one kind of profile of each instance.
func (c *collector) collect(ctx context.Context, kind profileKind) (digests []digest) {
	all := c.cpu
	if kind.name == "cpu" {
		c.completeSamples(ctx)
	} else {
		all = c.fetchAll(ctx, kind.name)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		d := digest{Kind: kind.name, Instance: name}
		if err := c.save(&d, kind, all[name]); err != nil {
			d.Trouble = err.Error()
		}
		digests = append(digests, d)
	}
	return digests
}

// save fills in a digest, and writes the profile to a file if the environment has a folder for that.
func (c *collector) save(d *digest, kind profileKind, got fetched) error {
	if got.err != nil {
		return got.err
	}
	if err := summarize(d, kind, got.profile); err != nil {
		return err
	}
	dir := c.env.Options().OutputDir
	if dir == "" {
		return nil
	}
	if c.folder == "" {
		folder, err := os.MkdirTemp(dir, "profiles-")
		if err != nil {
			return err
		}
		c.folder = folder
	}
	name := fmt.Sprintf("%s.%s.%d.pprof", d.Instance, d.Kind, c.gathers)
	file, err := ownfile.CreateNumbered(filepath.Join(c.folder, name), ownfile.Private)
	if err != nil {
		return err
	}
	d.File = filepath.Base(c.folder) + "/" + filepath.Base(file.Name())
	return errors.Join(got.profile.Write(file), file.Close())
}

func summarize(d *digest, kind profileKind, p *profile.Profile) error {
	index, err := p.SampleIndexByName(kind.sample)
	if err != nil {
		return err
	}
	perUnit := 1.0
	if p.SampleType[index].Unit == "nanoseconds" {
		perUnit = 1e9
	}
	own := map[string]float64{}
	for _, sample := range p.Sample {
		function, value := "(unknown)", float64(sample.Value[index])/perUnit
		if len(sample.Location) > 0 && len(sample.Location[0].Line) > 0 {
			function = sample.Location[0].Line[0].Function.Name
		}
		d.Total += value
		if value > 0 {
			own[function] += value
		}
	}
	for function, value := range own {
		d.Top = append(d.Top, share{function, value})
	}
	slices.SortFunc(d.Top, func(a, b share) int {
		return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Function, b.Function))
	})
	d.Top, d.Samples = d.Top[:min(len(d.Top), topFunctions)], len(p.Sample)
	return nil
}
