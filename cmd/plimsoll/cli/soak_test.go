//go:build soak

package cli

import "testing"

func TestSoakSearchBracketsAPlantedCapacity(t *testing.T) { bracketPlantedCapacities(t, 20) }
