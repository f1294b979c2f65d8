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

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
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

	// turn is held during a sample or a reading, and guards the rest. Unlike a mutex, it goes to who asked first.
	turn   chan struct{}
	finder *scrape.Finder
	// cpu has the samples so far, by instance name, so that a replica's go on through a restart.
	cpu map[string]fetched
}

type fetched struct {
	profile *profile.Profile
	err     error
}

func profiles(env *framework.Env, config ProfileConfig) fold.Probe[[]digest] {
	c := &collector{env: env, config: config, turn: make(chan struct{}, 1), finder: scrape.NewFinder(env, config.Target), cpu: map[string]fetched{}}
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
	for ctx.Err() == nil {
		// At least this pause keeps a target that fails at once from being asked without end.
		next := time.After(max(c.config.Period, time.Second))
		c.inTurn(func() { c.sample(ctx) })
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
}

func (c *collector) sample(ctx context.Context) {
	for name, got := range c.fetchAll(ctx, fmt.Sprint("profile?seconds=", sampleSeconds)) {
		if earlier := c.cpu[name].profile; earlier != nil && got.err != nil {
			continue // as when a fault strikes
		} else if earlier != nil {
			got.profile, got.err = profile.Merge([]*profile.Profile{earlier, got.profile})
		}
		c.cpu[name] = got
	}
}

// completeSamples tries again for the instances that have no sample.
func (c *collector) completeSamples(ctx context.Context) {
	failed := func(with string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(c.cpu)), func(f fetched) bool { return f.err != nil && strings.Contains(f.err.Error(), with) })
	}
	if delete(c.cpu, c.config.Describe()); len(c.cpu) == 0 || failed("") {
		c.sample(ctx)
	}
	// That is the answer while another's sample is under way.
	for tries := 0; tries < 2*sampleSeconds && ctx.Err() == nil && failed(http.StatusText(http.StatusInternalServerError)); tries++ {
		time.Sleep(time.Second)
		c.sample(ctx)
	}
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
			var got fetched
			var body io.ReadCloser
			if body, got.err = instance.Get(ctx, pprofPath+"/"+path); got.err == nil {
				defer body.Close()
				got.profile, got.err = profile.Parse(io.LimitReader(body, maxProfileBytes))
			}
			mu.Lock()
			defer mu.Unlock()
			all[instance.Name] = got
			return nil
		})
	}
	_ = group.Wait() // the errors are in all
	return all
}

func (c *collector) read(ctx context.Context) (digests []digest, _ error) {
	kinds := c.config.kinds()
	if c.stop == nil {
		sampling, stop := context.WithCancel(context.Background())
		if c.stop = stop; kinds[0].name == "cpu" {
			c.env.Go(func(ctx context.Context) {
				defer context.AfterFunc(ctx, stop)()
				c.keepSampling(sampling)
			})
		}
		return nil, nil
	}
	c.gathers++
	c.inTurn(func() {
		for _, kind := range kinds {
			all := c.cpu
			if kind.name != "cpu" {
				all = c.fetchAll(ctx, kind.name)
			} else {
				c.completeSamples(ctx)
			}
			for _, name := range slices.Sorted(maps.Keys(all)) {
				d := digest{Kind: kind.name, Instance: name}
				if err := c.save(&d, kind, all[name]); err != nil {
					d.Trouble = err.Error()
				}
				digests = append(digests, d)
			}
		}
	})
	return digests, nil
}

func (c *collector) save(d *digest, kind profileKind, got fetched) (err error) {
	if got.err != nil {
		return got.err
	}
	dir := c.env.Options().OutputDir
	if err := summarize(d, kind, got.profile); err != nil || dir == "" {
		return err
	}
	if c.folder == "" {
		if c.folder, err = os.MkdirTemp(dir, "profiles-"); err != nil {
			return err
		}
	}
	name := fmt.Sprintf("%s.%s.%d.pprof", d.Instance, d.Kind, c.gathers)
	file, err := os.Create(filepath.Join(c.folder, name))
	if err != nil {
		return err
	}
	d.File = filepath.Base(c.folder) + "/" + name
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
		if d.Total += value; value > 0 {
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
