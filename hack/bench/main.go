// Command bench measures Plimsoll beside its peers and a floor client, each on a
// fresh local cluster, and prints the figures against the targets. It needs Linux and GNU time.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type bench struct {
	plimsoll, floor, clusterLoader, kubeBurner string
	scenarios, scratch                         string
	observeFor                                 time.Duration
}

func main() {
	b := &bench{}
	flag.StringVar(&b.plimsoll, "plimsoll", "bin/plimsoll", "the plimsoll binary")
	flag.StringVar(&b.floor, "floor", "bin/floor", "the floor client")
	flag.StringVar(&b.clusterLoader, "cl2", "", "the ClusterLoader2 binary; without it, its ratios are left out")
	flag.StringVar(&b.kubeBurner, "kube-burner", "", "the kube-burner binary, likewise")
	flag.StringVar(&b.scenarios, "scenarios", "hack/bench/scenarios", "the folder of the scenarios")
	flag.DurationVar(&b.observeFor, "observe-for", 8*time.Minute, "the length of the observe case")
	only := flag.String("only", "", "cases to run, with commas between: start, rollout, waits, pods, selected, large, observe")
	flag.Parse()
	if err := b.run(*only); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run(only string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b.scratch, err = os.MkdirTemp("", "plimsoll-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)

	ran := false
	for _, c := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"start", b.start}, {"rollout", b.rollout}, {"waits", b.waits}, {"pods", b.pods},
		{"selected", b.selected}, {"large", b.large}, {"observe", b.observe},
	} {
		if only != "" && !slices.Contains(strings.Split(only, ","), c.name) {
			continue
		}
		ran = true
		fmt.Printf("\n%s\n", c.name)
		if err := c.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	if !ran {
		return fmt.Errorf("no case is named %q", only)
	}
	return nil
}

// atMost prints a figure against its target. A miss is for people to weigh, so it is no error.
func atMost(what string, value, target float64) {
	verdict := "met"
	if value > target {
		verdict = "MISSED"
	}
	fmt.Printf("  %-44s %8.3f  target %-6g %s\n", what, value, target, verdict)
}
