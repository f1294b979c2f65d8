// Package explore looks for the faults that a process does not survive.
//
// A search learns from a few clean runs where the process writes and which objects it leaves (learn.go). It then tries
// each fault at each of those points (try.go), and confirms on a fresh cluster what breaks (confirm.go).
// One run is a trial (trial.go). Packages points and state have the parts that need no cluster.
package explore

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll/plimsoll/internal/userfile"
	"github.com/plimsoll/plimsoll/scenarios/internal/plan"
	"github.com/plimsoll/plimsoll/scenarios/internal/steps"
)

const maxParallel = 64

// Options say what to explore. With the zero value, every fault is tried at every point of the scenario's one process.
type Options struct {
	// Process names the process to explore, if the scenario has several.
	Process string
	// Faults are some of crash, lost-reply, failed-write, stale-cache and missed-events.
	Faults []string
	// Only keeps the cases whose IDs begin with one of these, such as crash/create/services.
	Only []string
	// Budget, if set, is the time after which no further case is begun. Each new symptom still gets one confirmation.
	Budget time.Duration
	// Parallel is how many trials run side by side, each on its own cluster. Default: what the machine has room for.
	Parallel int
	// Command, if set, is the command line that reproduces a finding when --only and the finding's ID are added.
	Command []string
}

func (o Options) check() error {
	switch {
	case o.Budget < 0:
		return errors.New("--budget must not be negative")
	case o.Parallel < 0 || o.Parallel > maxParallel:
		return fmt.Errorf("--parallel is %d, but must be from 1 to %d", o.Parallel, maxParallel)
	case slices.Contains(o.Only, ""):
		return errors.New("--only is empty")
	}
	return nil
}

// subject is the process that is explored.
type subject struct {
	name, cluster string
	// fixedPort is a port that some process of the scenario does not let Plimsoll choose, or empty.
	fixedPort string
}

func findSubject(scenario *plan.Scenario, name string) (subject, error) {
	var found subject
	var names []string
	for _, step := range slices.Concat(scenario.Setup, scenario.Steps) {
		process, isProcess := step.Action.(*steps.Process)
		if !isProcess {
			continue
		}
		names = append(names, process.Name)
		if name == "" || name == process.Name {
			found.name, found.cluster = process.Name, step.Cluster
		}
		for _, port := range process.Ports {
			if strings.Contains(port, "=") {
				found.fixedPort = port
			}
		}
	}
	switch {
	case len(names) == 0:
		return found, fmt.Errorf("%s has no process step, so there is nothing to explore: start your controller with one", scenario.Path)
	case found.name == "":
		return found, fmt.Errorf("%s starts no process %q%s", scenario.Path, name, userfile.Hint(name, names))
	case name == "" && len(names) > 1:
		return found, fmt.Errorf("%s starts the processes %s: choose one with --process", scenario.Path, strings.Join(names, " and "))
	}
	return found, nil
}
