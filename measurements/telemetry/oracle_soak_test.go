//go:build soak

package telemetry_test

import (
	"fmt"
	"testing"
)

func TestSoakScrapeAgreesWithPrometheus(t *testing.T) {
	for batch := range uint64(10) {
		t.Run(fmt.Sprint(batch), func(t *testing.T) { compareWithPrometheus(t, 1000+20*batch, 20, 12) })
	}
}
