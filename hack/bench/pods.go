package main

import (
	"context"
	"math"
	"os"
	"path/filepath"

	"github.com/plimsoll/plimsoll/framework/recording"
)

const podCount = 10000

// pods takes turns between the floor, Plimsoll, and Plimsoll with a recording, so that a drifting machine treats them alike.
func (b *bench) pods(ctx context.Context) error {
	var floors, plains, recordeds []cost
	for range b.repeats {
		for _, turn := range []struct {
			name  string
			costs *[]cost
			run   tool
		}{{"floor", &floors, b.runFloor}, {"--record off", &plains, b.timePods("off")}, {"--record on", &recordeds, b.timePods("on")}} {
			used, err := b.once(ctx, turn.name, turn.run)
			if err != nil {
				return err
			}
			*turn.costs = append(*turn.costs, used)
		}
	}
	floor, plain, recorded := medians(floors), medians(plains), medians(recordeds)
	floor.print("floor, medians")
	plain.print("--record off, medians")
	recorded.print("--record on, medians")
	atMost("wall / floor", plain.wall/floor.wall, 1.02)
	atMost("CPU / floor", plain.cpu/floor.cpu, 1.15)
	atMost("peak memory / floor", plain.mebibytes/floor.mebibytes, 1.6)
	atMost("recording: CPU / without", recorded.cpu/plain.cpu, 1.10)
	atMost("recording: MiB more", recorded.mebibytes-plain.mebibytes, 10)
	if err := b.replay(ctx, recorded); err != nil {
		return err
	}
	return b.peers(ctx, recorded)
}

// tool does the work of a case on a cluster.
type tool func(ctx context.Context, kubeconfig string) (cost, error)

func (b *bench) once(ctx context.Context, name string, run tool) (used cost, err error) {
	err = b.onFreshCluster(ctx, nodes, func(kubeconfig string) (err error) {
		used, err = run(ctx, kubeconfig)
		return err
	})
	if err == nil {
		used.print(name)
	}
	return used, err
}

func medians(costs []cost) cost {
	return cost{median(costs, byWall).wall, median(costs, byCPU).cpu, median(costs, byMemory).mebibytes}
}

func (b *bench) runFloor(ctx context.Context, kubeconfig string) (cost, error) {
	return b.timed(ctx, b.floor, "-kubeconfig", kubeconfig)
}

func (b *bench) timePods(record string) tool {
	return func(ctx context.Context, kubeconfig string) (cost, error) {
		used, report, err := b.runPlimsoll(ctx, kubeconfig, "pods.yaml", "--record", record)
		if err != nil {
			return used, err
		}
		for _, step := range report.Steps {
			for _, rate := range step.Rates {
				atMost("percent off the asked rate", 100*math.Abs(rate.Achieved/rate.Asked-1), 1)
			}
		}
		return used, startupSamples(report, podCount)
	}
}

func (b *bench) replay(ctx context.Context, run cost) error {
	file, err := os.Stat(filepath.Join(b.reportDir(), recording.FileName))
	if err != nil {
		return err
	}
	used, err := b.timed(ctx, b.plimsoll, "replay", b.reportDir())
	if err != nil {
		return err
	}
	used.print("replay")
	atMost("recording: bytes a pod", float64(file.Size())/podCount, 500)
	atMost("replay / run, percent", 100*used.wall/run.wall, 3)
	return nil
}

func (b *bench) peers(ctx context.Context, ours cost) error {
	if b.clusterLoader != "" {
		theirs, err := b.once(ctx, "ClusterLoader2", func(ctx context.Context, kubeconfig string) (cost, error) {
			return b.runClusterLoader(ctx, kubeconfig, "pods.yaml")
		})
		if err != nil {
			return err
		}
		atMost("CPU / ClusterLoader2", ours.cpu/theirs.cpu, 0.45)
		atMost("peak memory / ClusterLoader2", ours.mebibytes/theirs.mebibytes, 0.20)
	}
	if b.kubeBurner == "" {
		return nil
	}
	_, err := b.once(ctx, "kube-burner", b.runKubeBurner)
	return err
}
