//go:build soak

package conformance

import "testing"

func TestSoakFaultSchedules(t *testing.T) { runSchedules(t, 2, 50) }
