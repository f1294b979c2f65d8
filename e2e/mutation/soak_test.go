//go:build soak

package mutation

import (
	"math"
	"testing"
)

func TestSoak(t *testing.T) { testMutants(t, math.MaxInt) }
