// Command bench measures Plimsoll beside its peers and a floor client, each on a
// fresh local cluster, and prints the figures against the targets. It needs Linux and GNU time.
package main

import (
	"context"
	"errors"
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
	plimsoll, floor string
	// The peers' programs. An empty one is left out.
	clusterLoader, kubeBurner, kwokctl string
	// release is the commit to compare with.
	release string
	built   []side

	scenarios, scratch string
	repeats            int
	rates              string
	observeFor         time.Duration
}

func main() {
	b := &bench{}
	flag.StringVar(&b.plimsoll, "plimsoll", "bin/plimsoll", "the plimsoll binary")
	flag.StringVar(&b.floor, "floor", "bin/floor", "the floor client")
	flag.StringVar(&b.clusterLoader, "cl2", "", "the ClusterLoader2 binary; without it, its ratios are left out")
	flag.StringVar(&b.kubeBurner, "kube-burner", "", "the kube-burner binary, likewise")
	flag.StringVar(&b.kwokctl, "kwokctl", "", "the kwokctl binary, with kwok beside it, likewise")
	flag.StringVar(&b.release, "release", "344a860", "the commit to compare HEAD with")
	flag.IntVar(&b.repeats, "repeats", 3, "how many runs a median is taken of")
	flag.StringVar(&b.rates, "rates", "50..520", "the pods a second between which the case rate searches")
	flag.StringVar(&b.scenarios, "scenarios", "hack/bench/scenarios", "the folder of the scenarios")
	flag.DurationVar(&b.observeFor, "observe-for", 8*time.Minute, "the length of the observe case")
	only := flag.String("only", "", "the cases to run, with commas between. Default: all")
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
		{"smoke", b.smoke}, {"whole", b.whole}, {"rate", b.rate}, {"demo", b.demo},
	} {
		if only != "" && !slices.Contains(strings.Split(only, ","), c.name) {
			continue
		}
		ran = true
		fmt.Printf("\n%s\n", c.name)
		// A case that this machine is too small for must not cost the figures of the later ones.
		if caseErr := c.run(ctx); caseErr != nil {
			fmt.Println("  FAILED; the error is at the end")
			err = errors.Join(err, fmt.Errorf("%s: %w", c.name, caseErr))
		}
		if ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
	}
	if !ran {
		return fmt.Errorf("no case is named %q", only)
	}
	return err
}

func atMost(what string, value, target float64)  { printTarget(what, value, target, value <= target) }
func atLeast(what string, value, target float64) { printTarget(what, value, target, value >= target) }

// printTarget prints a figure against its target. A miss is for people to weigh, so it is no error.
func printTarget(what string, value, target float64, met bool) {
	verdict := "MISSED"
	if met {
		verdict = "met"
	}
	fmt.Printf("  %-44s %8.3f  target %-6g %s\n", what, value, target, verdict)
}
