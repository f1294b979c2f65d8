package programs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"

	"github.com/plimsoll/plimsoll/framework/clusters"
)

// completeMarker is written last, so a folder without it is an interrupted attempt.
const completeMarker = "complete"

// source is one way to get some programs.
type source struct {
	key   string // names the cache folder, and changes whenever the content would
	doing string // for progress
	names []string
	// install puts the programs in dir/bin. The folder does not exist yet.
	install func(ctx context.Context, dir string) error
}

func (s source) dir(opts clusters.Options) (string, error) {
	cache, err := CacheDir(opts)
	return filepath.Join(cache, "programs", s.key+"-"+runtime.GOOS+"-"+runtime.GOARCH), err
}

func (s source) cached(opts clusters.Options) (Paths, bool) {
	dir, err := s.dir(opts)
	if err != nil {
		return nil, false
	}
	if _, err := os.Stat(filepath.Join(dir, completeMarker)); err != nil {
		return nil, false
	}
	paths, err := s.find(dir)
	return paths, err == nil
}

func (s source) find(dir string) (Paths, error) {
	paths := Paths{}
	for _, name := range s.names {
		path, err := inDir(filepath.Join(dir, "bin"), name)
		if err != nil {
			return nil, err
		}
		paths[name] = path
	}
	return paths, nil
}

func (s source) get(ctx context.Context, opts clusters.Options) (Paths, error) {
	if paths, ok := s.cached(opts); ok {
		return paths, nil
	}
	paths, err := s.fill(ctx, opts)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", clusters.ErrUnavailable, s.doing, err)
	}
	return paths, nil
}

func (s source) fill(ctx context.Context, opts clusters.Options) (Paths, error) {
	dir, err := s.dir(opts)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(dir + ".lock")
	defer lock.Close()
	if got, _ := lock.TryLock(); !got {
		err := withProgress(opts, "waiting for another process that is "+s.doing, func() error {
			_, err := lock.TryLockContext(ctx, 100*time.Millisecond)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	if paths, ok := s.cached(opts); ok {
		return paths, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	if err := withProgress(opts, s.doing+" (first use only)", func() error { return s.install(ctx, dir) }); err != nil {
		_ = os.RemoveAll(dir) // the next attempt removes what this cannot
		return nil, err
	}
	paths, err := s.find(dir)
	if err != nil {
		return nil, err
	}
	return paths, os.WriteFile(filepath.Join(dir, completeMarker), nil, 0o600)
}

// withProgress says what is going on, and again from time to time until work returns.
func withProgress(opts clusters.Options, doing string, work func() error) error {
	Say(opts, "%s", doing)
	done := make(chan error)
	go func() { done <- work() }()
	tick := time.NewTicker(20 * time.Second)
	defer tick.Stop()
	for began := time.Now(); ; {
		select {
		case err := <-done:
			return err
		case <-tick.C:
			Say(opts, "%s: %s so far", doing, time.Since(began).Round(time.Second))
		}
	}
}
