package main

import (
	"context"
	"fmt"
	"time"
)

const nodes = 100

func byWall(c cost) float64   { return c.wall }
func byCPU(c cost) float64    { return c.cpu }
func byMemory(c cost) float64 { return c.mebibytes }

func (b *bench) start(ctx context.Context) error {
	var starts []cost
	for range b.repeats {
		began := time.Now()
		err := b.onFreshCluster(ctx, nodes, func(string) error {
			starts = append(starts, cost{wall: time.Since(began).Seconds()})
			return nil
		})
		if err != nil {
			return err
		}
	}
	atMost("seconds to start 100 nodes", median(starts, byWall).wall, 6)
	return nil
}

func (b *bench) rollout(ctx context.Context) error {
	var ours, steps, theirs []cost
	for range b.repeats {
		err := b.onFreshCluster(ctx, nodes, func(kubeconfig string) error {
			used, report, err := b.runPlimsoll(ctx, kubeconfig, "rollout.yaml")
			if err != nil {
				return err
			}
			var inSteps cost
			for _, step := range report.Steps {
				inSteps.wall += step.Seconds
			}
			ours, steps = append(ours, used), append(steps, inSteps)
			return nil
		})
		if err == nil && b.clusterLoader != "" {
			err = b.onFreshCluster(ctx, nodes, func(kubeconfig string) error {
				used, err := b.runClusterLoader(ctx, kubeconfig, "rollout.yaml")
				theirs = append(theirs, used)
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	median(ours, byWall).print("Plimsoll")
	atMost("seconds in steps", median(steps, byWall).wall, 2.5)
	if len(theirs) > 0 {
		median(theirs, byWall).print("ClusterLoader2")
		atMost("wall / ClusterLoader2", median(ours, byWall).wall/median(theirs, byWall).wall, 0.30)
	}
	return nil
}

func (b *bench) selected(ctx context.Context) error {
	return b.onFreshCluster(ctx, nodes, func(kubeconfig string) error {
		measure := func(name string) (cost, error) {
			var runs []cost
			for range b.repeats {
				used, _, err := b.runPlimsoll(ctx, kubeconfig, "selected.yaml")
				if err != nil {
					return cost{}, err
				}
				runs = append(runs, used)
			}
			median(runs, byMemory).print(name)
			return median(runs, byMemory), nil
		}
		alone, err := measure("alone")
		if err != nil {
			return err
		}
		if _, err := b.timed(ctx, b.floor, "-kubeconfig", kubeconfig, "-bystanders", "-pods", "20000", "-rate", "2000"); err != nil {
			return err
		}
		beside, err := measure("beside 20,000 pods")
		if err == nil {
			atMost("peak memory / alone", beside.mebibytes/alone.mebibytes, 1.10)
		}
		return err
	})
}

func (b *bench) large(ctx context.Context) error {
	const pods = 30000
	return b.onFreshCluster(ctx, 1000, func(kubeconfig string) error {
		used, report, err := b.runPlimsoll(ctx, kubeconfig, "pods.yaml", "--set", fmt.Sprint("CL2_TOTAL=", pods), "--set", "CL2_RATE=100")
		if err != nil {
			return err
		}
		used.print("Plimsoll")
		return startupSamples(report, pods)
	})
}
