package runner_test

import (
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/reports"
)

func TestAWaitForNothingPassesOnlyInAFileThatIsNotStrict(t *testing.T) {
	b := newBench(t)
	lax := strings.TrimPrefix(head, "apiVersion: plimsoll/v1\n")
	waits := func(kind, expect string) string {
		return `steps:
- measurements:
  - {method: WaitForControlledPodsRunning, params: {action: start, apiVersion: apps/v1, kind: ` + kind + `, namespace: $NS}}
  - {method: WaitForFinishedJobs, params: {action: start, namespace: $NS}}
- measurements:
  - {method: WaitForControlledPodsRunning, action: gather` + expect + `}
  - {method: WaitForFinishedJobs, action: gather}
`
	}
	report := b.run(lax+waits("Deployment", ""), reports.Pass)
	b.mentions(strings.Join(report.Warnings, "\n"), "nothing to wait for: no Deployment in $NS", "nothing to wait for: no Job in $NS")
	b.run(head+waits("Deployment", ""), reports.Inconclusive, "no Deployment in $NS", "no Job in $NS")
	b.run(lax+waits("Deployment", ", expect: ready > 0"), reports.Inconclusive, "no Deployment in $NS")
	b.run(lax+waits("Deploymnet", ""), reports.Inconclusive, "Deploymnet")
}
