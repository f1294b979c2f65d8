//go:build soak

package child

import "testing"

func TestSoakUsageAgreesWithTheKernel(t *testing.T) { compareWithKernel(t, 4, 300) }
