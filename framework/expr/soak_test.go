//go:build soak

package expr

import (
	"fmt"
	"testing"
)

func TestSoakRulesGiveWhatTheAPIServerGives(t *testing.T) {
	t.Parallel()
	for seed := uint64(2); seed < 22; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			trial := runTrial(t, seed, 250, 40)
			for _, difference := range trial.differences(trial.compile(t), trial.schema) {
				t.Error(difference)
			}
		})
	}
}
