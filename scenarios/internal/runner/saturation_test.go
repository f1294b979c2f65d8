//go:build linux

package runner_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/reports/render"
)

// plantHog keeps every core busy until ctx ends. It has the lowest priority, so that it holds up no other test.
func (b *bench) plantHog(ctx context.Context) {
	shell, err := exec.LookPath("sh")
	b.must(err)
	path := filepath.Join(b.dir, "planted-hog")
	b.must(os.Symlink(shell, path))
	for range runtime.NumCPU() {
		hog := exec.CommandContext(ctx, "nice", "-n", "19", path, "-c", "while :; do :; done")
		b.must(hog.Start())
		b.Cleanup(func() { _ = hog.Wait() }) // it is killed
	}
}

func TestFullCoresAreNamedBesideABrokenLimitOnTime(t *testing.T) {
	b := newBench(t)
	b.plantHog(b.Context())
	// The broken limit is a Timer's. With full cores, a request's time may be the run's own, and then breaks no limit.
	report := b.run(lax+`steps:
- measurements:
  - {method: Timer, identifier: slow, params: {action: start, label: all}}
  - {method: RequestLatency, identifier: few, params: {action: start}}
  - {method: RequestLatency, identifier: fast, params: {action: start}}
- requests: {rate: 10/s, duration: 500ms, mix: [{verb: list, kind: ConfigMap}]}
- measurements: [{method: WaitForRunningPods, identifier: wait, params: {namespace: $NS, desiredPodCount: 1, timeout: 2s}}]
- measurements:
  - {method: Timer, identifier: slow, params: {action: gather}, expect: elapsed < 1s}
  - {method: RequestLatency, identifier: few, params: {action: gather}, expect: requests > 1000}
  - {method: RequestLatency, identifier: fast, params: {action: gather}, expect: latency.p50 < 1h}
`, reports.Fail)

	for _, result := range report.Measurements {
		onTime := result.Identifier == "slow" || result.Identifier == "wait"
		if (result.Saturation != nil) != onTime {
			b.Fatalf("%s (%s) has the saturation %v", result.Identifier, result.Reason, result.Saturation)
		}
		isOwn := func(p reports.ProgramShare) bool { return p.Name == "Plimsoll" && p.Share > 0 }
		if result.Identifier == "slow" && !slices.ContainsFunc(result.Saturation.Programs, isOwn) {
			b.Errorf("Plimsoll is not among the programs: %v", result.Saturation)
		}
	}
	var summary strings.Builder
	b.must(render.Write(&summary, "text", report))
	b.mentions(summary.String(), "slow (Timer): this machine's", "so the machine may be the limit")
}
