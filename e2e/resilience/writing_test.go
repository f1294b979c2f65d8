package resilience

import (
	"math/rand/v2"
	"testing"
)

func writeThroughFaults(t *testing.T, random *rand.Rand) {}
