package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/plimsoll/plimsoll/framework/recording"
	"github.com/plimsoll/plimsoll/reports"
)

// waits times each wait step from the event that made its last pod ready to the step's end.
func (b *bench) waits(ctx context.Context) error {
	return b.onFreshCluster(ctx, nodes, func(kubeconfig string) error {
		_, report, err := b.runPlimsoll(ctx, kubeconfig, "waits.yaml")
		if err != nil {
			return err
		}
		var delays []float64
		for _, result := range report.Measurements {
			step := report.Steps[slices.IndexFunc(report.Steps, func(s reports.Step) bool { return s.Name == result.Identifier })]
			ready := result.Series[slices.IndexFunc(result.Series, func(s reports.Series) bool { return s.Name == "ready" })]
			last := ready.Points[len(ready.Points)-1][1]
			event := ready.Points[slices.IndexFunc(ready.Points, func(p [2]float64) bool { return p[1] == last })][0]
			delays = append(delays, step.Started.Sub(ready.Started).Seconds()+step.Seconds-event)
		}
		if slices.Sort(delays); len(delays) == 0 {
			return errors.New("the report has no wait")
		}
		atMost("ms from an event to its step's end, p90", delays[(len(delays)*9+9)/10-1]*1000, 100)
		return nil
	})
}

// record runs the 10,000 pods with and without a recording, and replays it.
func (b *bench) record(ctx context.Context) error {
	const pods = 10000
	used := map[string]cost{}
	for _, mode := range []string{"off", "on"} {
		err := b.onFreshCluster(ctx, nodes, func(kubeconfig string) (err error) {
			used[mode], err = b.timed(ctx, b.plimsoll, "run", filepath.Join(b.scenarios, "pods.yaml"),
				"--kubeconfig", kubeconfig, "--report-dir", filepath.Join(b.scratch, mode), "--record", mode)
			return err
		})
		if err != nil {
			return err
		}
		used[mode].print("--record " + mode)
	}
	dir := filepath.Join(b.scratch, "on")
	replay, err := b.timed(ctx, b.plimsoll, "replay", dir)
	if err != nil {
		return err
	}
	file, err := os.Stat(filepath.Join(dir, recording.FileName))
	if err != nil {
		return err
	}
	replay.print("replay")
	atMost("CPU / without", used["on"].cpu/used["off"].cpu, 1.10)
	atMost("MiB more", used["on"].mebibytes-used["off"].mebibytes, 10)
	atMost("bytes a pod", float64(file.Size())/pods, 500)
	atMost("replay / run, percent", 100*replay.wall/used["on"].wall, 3)
	return nil
}
