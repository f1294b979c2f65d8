package local

import (
	"fmt"

	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

// gcPercent trades memory for the time that the programs spend collecting garbage. Go's default is 100.
const gcPercent = 175

// machine is what the control plane has to share with Plimsoll and the processes under test.
type machine struct {
	cores  int
	memory uint64
}

// threads returns how many cores a program may use at once.
// A Go program that may use idle cores keeps waking them to look for work, at the cost of the other programs.
func (m machine) threads(program string) int {
	if program == programs.APIServer {
		return m.cores // it does more than half of the work
	}
	return max(1, m.cores/2)
}

// environment returns the Go runtime's settings for a program.
func (m machine) environment(program string) []string {
	// Near its limit a program collects more often, so that gcPercent costs a large test none of its room.
	limit := m.memory / 4
	if program == programs.APIServer {
		limit = m.memory / 2
	}
	return []string{
		fmt.Sprint("GOMAXPROCS=", m.threads(program)),
		fmt.Sprint("GOGC=", gcPercent),
		fmt.Sprint("GOMEMLIMIT=", limit),
	}
}

// schedulerWorkers is how many nodes the scheduler examines at once. It changes no placement.
func (m machine) schedulerWorkers() int { return m.threads(programs.Scheduler) }

// tuning describes the settings for a report. It leaves out the memory's exact size, which differs between like machines.
func (m machine) tuning() string {
	return fmt.Sprintf("GOMAXPROCS %d for the API server and %d for the others, GOGC %d, tokens, etcd on a socket",
		m.threads(programs.APIServer), m.threads(programs.Etcd), gcPercent)
}
