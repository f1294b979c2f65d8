package conformance

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
)

func TestFaultSchedules(t *testing.T) { runSchedules(t, 0, 2) }

// runSchedules has every method that watches run side by side on a real API server, behind a proxy that misbehaves.
// An even seed breaches half of them, and the next seed the other half.
func runSchedules(t *testing.T, from, to uint64) {
	all := slices.DeleteFunc(subjects(t), func(s subject) bool { return s.breach == nil })
	for seed := from; seed < to; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			faults, halves := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed/2, 2))
			base := realWorld(t)
			proxy := faultproxy.New(t, base.cluster.Config())
			base.connect(proxy.Config(), all...)
			replaysAs := base.record()
			var trials []*trial
			for _, s := range all {
				w := realWorld(t)
				w.env = base.env
				trials = append(trials, w.startHealthy(s))
			}

			breached, byGroup := map[*trial]bool{}, map[string]bool{}
			for _, i := range halves.Perm(len(trials)) {
				tr := trials[i]
				breach, grouped := byGroup[tr.contends]
				if !grouped || tr.contends == "" {
					breach = (halves.IntN(2) == 0) == (seed%2 == 0)
				}
				if breached[tr], byGroup[tr.contends] = breach, breach; breach {
					t.Log(proxy.Plant(faults), "before the breach of", tr.method.Name)
					tr.play(tr.breach)
				}
			}
			proxy.Heal()

			results := make([]reports.Result, len(trials))
			var gathers sync.WaitGroup
			for i, tr := range trials {
				gathers.Go(func() { results[i] = tr.gather() })
			}
			gathers.Wait()
			trust := base.env.Trust()
			for i, tr := range trials {
				allowed := []reports.Verdict{tr.healthyVerdict()}
				if breached[tr] {
					allowed[0] = reports.Fail
				}
				if len(trust.BlindSpells) > 0 || tr.asks {
					allowed = append(allowed, reports.Inconclusive)
				}
				t.Log(tr.method.Name, "breached:", breached[tr], tr.expects(results[i], allowed...).Verdict)
			}
			replaysAs(results...)
		})
	}
}
