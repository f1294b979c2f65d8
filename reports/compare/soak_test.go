//go:build soak

package compare_test

import "testing"

func TestSoakSimulation(t *testing.T) { checkErrorRates(t, 1000) }

func TestSoakMakingARunWorseNeverImprovesTheVerdict(t *testing.T) { checkMonotony(t, 2000) }
