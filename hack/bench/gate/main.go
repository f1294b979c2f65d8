// Command gate draws real runs from a corpus, and prints how often compare and ab judge them rightly.
//
// The corpus has a folder for each scenario. That holds folders of runs, as `run --repeat` makes them:
//
//	quiet        unchanged code, with the machine to itself
//	busy         unchanged code, with other work on the machine
//	slowed       slower code, on the quiet machine
//	new-request  code that makes a new kind of request, on the quiet machine
package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/store"
	"github.com/plimsoll/plimsoll/scenarios"
)

type study struct {
	random *rand.Rand
	draws  int
	budget time.Duration
	// mostPairs is where ab stops with the runs at hand.
	mostPairs int
}

func main() {
	s := study{random: rand.New(rand.NewPCG(1, 1))}
	flag.IntVar(&s.draws, "draws", 200, "how many comparisons each figure rests on")
	flag.DurationVar(&s.budget, "budget", scenarios.DefaultABBudget, "ab's budget on the quiet machine")
	flag.Parse()
	if flag.NArg() != 1 || s.draws < 1 {
		log.Fatal("usage: gate [-draws N] [-budget TIME] CORPUS")
	}
	entries, err := os.ReadDir(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}
	for _, entry := range entries {
		if err := s.print(filepath.Join(flag.Arg(0), entry.Name())); err != nil {
			log.Fatal(err)
		}
	}
}

func (s study) print(dir string) error {
	runs := map[string][]*reports.Report{}
	fmt.Printf("\n%s:", filepath.Base(dir))
	for _, name := range []string{"quiet", "busy", "slowed", "new-request"} {
		found, err := store.ReadRuns(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		runs[name] = found
		fmt.Printf(" %d %s", len(found), name)
	}
	s.mostPairs = pairsWithin(s.budget, runs["quiet"])
	fmt.Printf("; the budget holds %d pairs", s.mostPairs)
	fmt.Printf("\n  %-40s %7s %7s %7s %s\n", "", "exit 0", "exit 1", "exit 3", "median pairs")
	if err := s.printUnchanged("quiet", runs["quiet"]); err != nil {
		return err
	}
	if err := s.printBusy(runs["quiet"], runs["busy"]); err != nil {
		return err
	}
	for _, name := range []string{"slowed", "new-request"} {
		if len(runs["quiet"]) == 0 || len(runs[name]) == 0 {
			continue
		}
		err := s.printRow("ab, "+name, func() (*compare.Comparison, error) { return s.ab(s.deal(runs["quiet"]), s.deal(runs[name])) })
		if err != nil {
			return err
		}
	}
	return nil
}

// pairsWithin is how many pairs of such runs fit in a budget. The first pair always runs.
func pairsWithin(budget time.Duration, runs []*reports.Report) int {
	var seconds float64
	for _, r := range runs {
		seconds += r.Run.Seconds
	}
	if seconds == 0 {
		return 1
	}
	pair := 2 * seconds / float64(len(runs))
	return max(int(budget.Seconds()/pair), 1)
}

// printBusy stops ab when the runs are used up. On a busy machine it would mostly go on to the end of its budget, with the same runs again.
func (s study) printBusy(quiet, busy []*reports.Report) error {
	if len(busy) == 0 {
		return nil
	}
	s.mostPairs = len(busy) / 2
	if err := s.printUnchanged("busy", busy); err != nil {
		return err
	}
	mixed := slices.Concat(quiet, busy)
	s.mostPairs = len(mixed) / 2
	return s.printUnchanged("quiet and busy", mixed)
}

// printUnchanged takes both sides from one set of runs.
func (s study) printUnchanged(name string, runs []*reports.Report) error {
	if len(runs) < 2 {
		return nil
	}
	for _, size := range []int{1, 2, 3, 4, 5, 7, 10, 20, 30} {
		if 2*size > len(runs) {
			break
		}
		err := s.printRow(fmt.Sprintf("compare, %s, %d a side", name, size), func() (*compare.Comparison, error) {
			drawn := s.shuffled(runs)
			return compare.Runs(drawn[:size], drawn[size:2*size], compare.Options{})
		})
		if err != nil {
			return err
		}
	}
	return s.printRow("ab, "+name, func() (*compare.Comparison, error) {
		draw := s.deal(runs)
		return s.ab(draw, draw)
	})
}

func (s study) printRow(title string, try func() (*compare.Comparison, error)) error {
	shares := map[reports.Verdict]float64{}
	var pairs []int
	for range s.draws {
		c, err := try()
		if err != nil {
			return err
		}
		shares[c.Verdict] += 100 / float64(s.draws)
		pairs = append(pairs, c.New.Runs)
	}
	slices.Sort(pairs)
	fmt.Printf("  %-40s %6.1f%% %6.1f%% %6.1f%% %d\n",
		title, shares[reports.Pass], shares[reports.Fail], shares[reports.Inconclusive], pairs[len(pairs)/2])
	return nil
}

// ab looks after each pair, and stops where the command does.
func (s study) ab(drawBase, drawNext func() *reports.Report) (*compare.Comparison, error) {
	var base, next []*reports.Report
	for {
		base, next = append(base, drawBase()), append(next, drawNext())
		c, err := compare.Runs(base, next, compare.Options{Sequential: true})
		if err != nil || c.RunsNeeded == 0 || len(base) >= s.mostPairs {
			return c, err
		}
	}
}

// deal gives out runs in random order, and repeats none until it has given out all.
func (s study) deal(runs []*reports.Report) func() *reports.Report {
	var left []*reports.Report
	return func() *reports.Report {
		if len(left) == 0 {
			left = s.shuffled(runs)
		}
		run := left[0]
		left = left[1:]
		return run
	}
}

func (s study) shuffled(runs []*reports.Report) []*reports.Report {
	runs = slices.Clone(runs)
	s.random.Shuffle(len(runs), func(i, j int) { runs[i], runs[j] = runs[j], runs[i] })
	return runs
}
