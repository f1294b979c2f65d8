//go:build soak

package resilience

import "testing"

func TestSoakFaultSchedules(t *testing.T) { runSchedules(t, 4, 200) }
