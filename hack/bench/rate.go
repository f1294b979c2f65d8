package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
)

// rate compares the highest rates at which 99% of pods start within a second.
func (b *bench) rate(ctx context.Context) error {
	release, ours, err := inTurns(ctx, b, func(s side) (float64, error) { return b.searchRate(ctx, s) })
	if err != nil {
		return err
	}
	atLeast("pods a second / release", middle(ours)/middle(release), 1.6)
	if b.clusterLoader == "" || b.kwokctl == "" {
		return nil
	}
	var theirs []float64
	for range b.repeats {
		rate, err := b.searchPeerRate(ctx)
		if err != nil {
			return err
		}
		theirs = append(theirs, rate)
	}
	atLeast("pods a second / ClusterLoader2 on kwokctl", middle(ours)/middle(theirs), 2)
	return nil
}

func middle(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (b *bench) searchRate(ctx context.Context, s side) (float64, error) {
	dir := b.emptyReportDir()
	search := exec.CommandContext(ctx, s.binary, "search", filepath.Join(b.scenarios, "rate.yaml"),
		"--vary", "Rate="+b.rates, "--confirm", "1", "--report-dir", dir)
	// A search that is inconclusive above its line exits with an error, and still names the highest pass.
	_, searchErr := output(search)
	var found struct {
		Passes float64 `json:"passes"`
	}
	err := readFile(filepath.Join(dir, "search.json"), json.Unmarshal, &found)
	if err != nil || found.Passes == 0 {
		return 0, fmt.Errorf("the search found no rate that passes: %w", searchErr)
	}
	fmt.Printf("  %-24s %4.0f pods a second\n", s.name, found.Passes)
	return found.Passes, nil
}
