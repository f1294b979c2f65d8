package resilience

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/plimsoll/plimsoll/hack/testcluster"
)

func TestMain(m *testing.M) {
	testcluster.RunAtOnce(8)
	testcluster.Main(m)
	if program.dir != "" {
		_ = os.RemoveAll(program.dir) // it is a temporary folder
	}
}

func TestFaultSchedules(t *testing.T) { runSchedules(t, 0, 4) }

func runSchedules(t *testing.T, from, to uint64) {
	for seed := from; seed < to; seed++ {
		t.Run(fmt.Sprint("watching/", seed), func(t *testing.T) {
			t.Parallel()
			watchThroughFaults(t, rand.New(rand.NewPCG(seed, 1)))
		})
		t.Run(fmt.Sprint("writing/", seed), func(t *testing.T) {
			t.Parallel()
			writeThroughFaults(t, rand.New(rand.NewPCG(seed, 2)))
		})
	}
}
