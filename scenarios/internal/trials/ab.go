package trials

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/compare"
	"github.com/plimsoll/plimsoll/reports/profiles"
	"github.com/plimsoll/plimsoll/reports/render"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
)

// DefaultABBudget is how long [Series.AB] goes on if its plan sets no budget.
const DefaultABBudget = 30 * time.Minute

// ABPlan says which two sides to compare, and for how long.
type ABPlan struct {
	// Base and New are the variables of each side, as KEY=VALUE.
	Base, New []string
	// Budget is the time within which a further pair must be likely to end. The first pair always runs.
	Budget time.Duration
	// MostPairs, if above zero, is a budget in pairs. With neither budget, the time is [DefaultABBudget].
	MostPairs int
	// Compare adjusts the gate.
	Compare compare.Options
	// Judged, if set, is called with the comparison so far after each pair.
	Judged func(*compare.Comparison)
}

// These files are written beside the sides' folders.
const (
	comparisonJSON  = "comparison.json"
	comparisonJUnit = "comparison.xml"
	comparisonPage  = "comparison.html"
)

// abSide is one side, with its runs so far. Its name is that of its folder.
type abSide struct {
	name    string
	set     []string
	reports []*reports.Report
}

// ab is a comparison that is under way.
type ab struct {
	series     *Series
	plan       ABPlan
	base, next abSide
}

// AB runs two sides in pairs until the comparison is settled or the budget is spent. The runs go into the folders
// base/run-N and new/run-N, and the comparison beside them. It returns that comparison and its folder.
//
// An error with no comparison means bad input, or that no run was completed. An error with a comparison means
// that it could not be saved. Whatever else cuts the series short makes the comparison inconclusive, unless it has failed.
func (s *Series) AB(ctx context.Context, wanted ABPlan) (comparison *compare.Comparison, dir string, err error) {
	defer s.removeEmptyDir()
	if wanted.Budget <= 0 && wanted.MostPairs <= 0 {
		wanted.Budget = DefaultABBudget
	}
	wanted.Compare.Sequential = true
	// The first run may be a new one that fails, and the last.
	wanted.Compare.AllowMissingBase = true
	a := &ab{series: s, plan: wanted, base: abSide{name: "base", set: wanted.Base}, next: abSide{name: "new", set: wanted.New}}
	if err := a.check(); err != nil {
		return nil, "", err
	}
	comparison, err = a.runPairs(ctx)
	if err != nil {
		return nil, "", err
	}
	profiles.AddGrowth(comparison)
	return comparison, s.dir, save(s.dir, comparison)
}

// check shows bad input on either side before the first run, and refuses a folder with earlier results.
func (a *ab) check() error {
	base, err := a.load(&a.base, 0)
	if err != nil {
		return err
	}
	scenario, err := a.load(&a.next, 0)
	if err != nil {
		return err
	}
	if err := checkSidesDiffer(base, scenario); err != nil {
		return err
	}
	if err := a.series.chooseDir(scenario); err != nil {
		return err
	}
	paths := []string{filepath.Join(a.series.dir, a.base.name), filepath.Join(a.series.dir, a.next.name)}
	for _, name := range []string{comparisonJSON, comparisonJUnit, comparisonPage} {
		paths = append(paths, filepath.Join(a.series.dir, name))
	}
	if err := ownfile.CheckFree(paths...); err != nil {
		return fmt.Errorf("%w: name another folder with --report-dir", err)
	}
	return nil
}

// checkSidesDiffer refuses sides that were given different values to no effect: a build would be compared with itself, and pass.
func checkSidesDiffer(base, next *plan.Scenario) error {
	isSame := base.Digest == next.Digest && base.Description == next.Description &&
		reflect.DeepEqual(base.Clusters, next.Clusters) && reflect.DeepEqual(base.Monitors, next.Monitors)
	if !isSame {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(base.Values)) {
		if value, isSet := next.Values[key]; isSet && value != base.Values[key] {
			return fmt.Errorf("%s: the sides differ in %s, but both would run the same thing: "+
				"the scenario does not use that variable, or another one overrides it", base.Path, key)
		}
	}
	return nil
}

func (a *ab) load(side *abSide, seed int64) (*plan.Scenario, error) {
	scenario, err := a.series.load(Change{Set: side.set, Seed: seed})
	if err != nil {
		return nil, fmt.Errorf("on the %s side: %w", side.name, err)
	}
	return scenario, nil
}

func (a *ab) runPairs(ctx context.Context) (*compare.Comparison, error) {
	began := time.Now()
	for pairs := 1; ; pairs++ {
		stopped := a.runPair(ctx)
		if len(a.base.reports)+len(a.next.reports) == 0 {
			return nil, stopped
		}
		comparison, err := a.compare()
		if err != nil {
			return nil, err
		}
		if stopped != nil {
			comparison.Doubt("the comparison was cut short: " + stopped.Error())
			return comparison, nil
		}
		if a.plan.Judged != nil {
			a.plan.Judged(comparison)
		}
		if comparison.RunsNeeded == 0 {
			return comparison, nil
		}
		if budget := a.spentBudget(pairs, time.Since(began)); budget != "" {
			comparison.Doubt("the budget of " + budget + " is spent")
			return comparison, nil
		}
	}
}

// compare judges the runs so far, of which there is at least one.
func (a *ab) compare() (*compare.Comparison, error) {
	base := a.base.reports
	if len(a.next.reports) > 0 {
		return compare.Runs(base, a.next.reports, a.plan.Compare)
	}
	return &compare.Comparison{
		Verdict:  reports.Inconclusive,
		Scenario: base[0].Run.Scenario,
		Base:     compare.Side{Runs: len(base), Reports: base},
		Changes:  []compare.Change{},
	}, nil
}

// spentBudget names the budget that leaves no room for another pair, or returns "".
func (a *ab) spentBudget(pairs int, elapsed time.Duration) string {
	switch {
	case pairs == 1 && a.plan.MostPairs == 1:
		return "1 pair"
	case pairs == a.plan.MostPairs:
		return fmt.Sprint(pairs, " pairs")
	case a.plan.Budget > 0 && elapsed+elapsed/time.Duration(pairs) > a.plan.Budget:
		return a.plan.Budget.String()
	default:
		return ""
	}
}

// runPair runs both sides with one seed, in random order, so that going first favours neither.
// It returns why the series cannot go on, if so.
func (a *ab) runPair(ctx context.Context) error {
	sides := []*abSide{&a.base, &a.next}
	rand.Shuffle(len(sides), func(i, j int) { sides[i], sides[j] = sides[j], sides[i] })
	var seed int64
	for _, side := range sides {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		scenario, err := a.load(side, seed)
		if err != nil {
			return err
		}
		seed = scenario.Seed
		if err := a.runSide(ctx, side, scenario); err != nil {
			return err
		}
	}
	return nil
}

func (a *ab) runSide(ctx context.Context, side *abSide, scenario *plan.Scenario) error {
	trial, err := a.series.run(ctx, scenario, filepath.Join(side.name, "run"), side.name)
	if trial.Report == nil {
		return err
	}
	if ctx.Err() != nil && trial.Report.Run.Interrupted {
		// Its waits were cut short, so a failure says nothing about the side.
		return cmp.Or(err, context.Cause(ctx))
	}
	trial.Report.Dir = trial.Dir
	side.reports = append(side.reports, trial.Report)
	err = errors.Join(err, a.series.ended(trial))
	if left := trial.Report.Trust.LeftOver; err == nil && len(left) > 0 {
		return fmt.Errorf("a %s run left objects behind, so the next would not start clean: %.200s", side.name, strings.Join(left, ", "))
	}
	return err
}

func save(dir string, comparison *compare.Comparison) error {
	saveAs := func(name string, write func(io.Writer) error) error {
		var text bytes.Buffer
		if err := write(&text); err != nil {
			return err
		}
		return ownfile.Write(filepath.Join(dir, name), text.Bytes(), ownfile.Shared)
	}
	return errors.Join(
		saveAs(comparisonJSON, func(w io.Writer) error { return render.WriteComparison(w, "json", comparison) }),
		saveAs(comparisonJUnit, func(w io.Writer) error { return render.WriteComparison(w, "junit", comparison) }),
		saveAs(comparisonPage, func(w io.Writer) error { return render.WriteComparisonPage(w, comparison, dir) }),
	)
}
