package resilience

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/internal/testing/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }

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

// plant starts one fault, and returns its name.
func plant(proxy *faultproxy.Proxy, random *rand.Rand) string {
	refuse := func(code int) func() {
		return func() {
			proxy.Refuse(code, 1+random.IntN(4))
			proxy.CutWatches()
		}
	}
	faults := []struct {
		name  string
		plant func()
	}{
		{"cut", proxy.CutWatches},
		{"410", proxy.ExpireWatches},
		{"429", refuse(http.StatusTooManyRequests)},
		{"500", refuse(http.StatusInternalServerError)},
		{"401", refuse(http.StatusUnauthorized)},
		{"lost replies", func() { proxy.LoseReplies(1 + random.IntN(3)) }},
		{"slow watches", func() { proxy.DelayWatches(time.Duration(random.IntN(1000)) * time.Millisecond) }},
		{"slow requests", func() { proxy.DelayRequests(time.Duration(random.IntN(200)) * time.Millisecond) }},
		{"stall", proxy.StallWatches},
		{"stall all", proxy.StallAllWatches},
		{"heal", proxy.Heal},
	}
	fault := faults[random.IntN(len(faults))]
	fault.plant()
	return fault.name
}
