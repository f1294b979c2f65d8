//go:build soak

package compare

import "testing"

// This is the share of each of 20 metrics.
func TestSoakLookingAfterEachPairKeepsTheLevels(t *testing.T) { checkLevels(t, 100_000, alarmLevel/20) }
