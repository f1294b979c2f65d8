package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// side is one of two builds of Plimsoll that take turns, so that a drifting machine treats them alike.
type side struct {
	name string
	// source is a copy of its commit, and binary is what was built from it.
	source, binary string
}

// sides builds the release and the checked-out commit, once.
func (b *bench) sides(ctx context.Context) ([]side, error) {
	if b.built != nil {
		return b.built, nil
	}
	for _, commit := range []string{b.release, "HEAD"} {
		source := filepath.Join(b.scratch, fmt.Sprint("side-", len(b.built)))
		// A copy takes less memory than the file that the linker wrote, whose pages are cached in larger pieces.
		const script = `mkdir "$2" && git archive "$1" | tar -x -C "$2" && make -C "$2" build && cp "$2/bin/plimsoll" "$2/bin/copy"`
		if _, err := output(exec.CommandContext(ctx, "sh", "-c", script, "sh", commit, source)); err != nil {
			return nil, err
		}
		b.built = append(b.built, side{commit, source, filepath.Join(source, "bin", "copy")})
	}
	return b.built, nil
}

// inTurns measures each side several times, and returns the figures of each.
func inTurns[T any](ctx context.Context, b *bench, measure func(side) (T, error)) (release, ours []T, err error) {
	sides, err := b.sides(ctx)
	if err != nil {
		return nil, nil, err
	}
	figures := make([][]T, len(sides))
	for range b.repeats {
		for i, s := range sides {
			figure, err := measure(s)
			if err != nil {
				return nil, nil, fmt.Errorf("%s: %w", s.name, err)
			}
			figures[i] = append(figures[i], figure)
		}
	}
	return figures[0], figures[1], nil
}

// smoke times the shortest run from the command to the verdict, the cluster's start included.
func (b *bench) smoke(ctx context.Context) error {
	release, ours, err := inTurns(ctx, b, func(s side) (cost, error) {
		used, err := b.timed(ctx, s.binary, "run", "smoke", "--report-dir", b.emptyReportDir())
		used.print(s.name)
		return used, err
	})
	if err == nil {
		atMost("wall / release", medians(ours).wall/medians(release).wall, 0.65)
	}
	return err
}

// demo times what a newcomer runs first, with nothing in any cache.
func (b *bench) demo(ctx context.Context) error {
	release, ours, err := inTurns(ctx, b, func(s side) (cost, error) {
		caches := filepath.Join(b.scratch, "caches")
		defer os.RemoveAll(caches)
		demo := exec.CommandContext(ctx, "make", "-C", s.source, "demo")
		demo.Env = append(demo.Environ(), "GOFLAGS=-modcacherw") // lets the module cache be removed
		for _, name := range []string{"GOCACHE", "GOMODCACHE", "PLIMSOLL_CACHE", "MAMBA_ROOT_PREFIX", "CONDA_PKGS_DIRS"} {
			demo.Env = append(demo.Env, name+"="+filepath.Join(caches, name))
		}
		if err := os.RemoveAll(filepath.Join(s.source, "bin", "plimsoll")); err != nil {
			return cost{}, err
		}
		began := time.Now()
		_, err := output(demo)
		used := cost{wall: time.Since(began).Seconds()}
		fmt.Printf("  %-24s wall %7.1f s\n", s.name, used.wall)
		return used, err
	})
	if err == nil {
		atMost("wall / release", medians(ours).wall/medians(release).wall, 0.65)
	}
	return err
}
