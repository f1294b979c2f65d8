package runner_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

func TestAFaultThatHitsNothingDoesNotPassAndIsNotShown(t *testing.T) {
	const idle = "steps:\n- process: {name: idle, command: [sleep, '600']}\n"
	for name, c := range map[string]struct{ scenario, reason string }{
		"a kill after writes": {idle + "- fault: {type: killProcess, process: idle, afterWrites: 1}\n", "the process made fewer"},
		"traffic":             {idle + "- fault: {type: apiTraffic, process: idle, cutWatches: true}\n", "no request or watch"},
		"the chaos monkey": {
			"chaosMonkey: {nodeFailure: {failureRate: 1, interval: 1h}}\nsteps: [sleep: 1ms]\n", "stopped no node",
		},
		"a misspelt excluded node": {
			"chaosMonkey: {nodeFailure: {failureRate: 1, interval: 1ms}, excludedNodes: {nod-0: {}}}\nsteps: [sleep: 2s]\n", `"nod-0"`,
		},
		"an abandon that comes too late": {"steps:\n- leases: {count: 1, abandon: 1, after: 1h}\n", "abandon never happened"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			if report := b.run(head+c.scenario, reports.Inconclusive, c.reason); len(report.Faults) > 0 {
				t.Errorf("the report shows %+v", report.Faults)
			}
		})
	}
}

func TestLeasesThatAreNotRenewedDoNotPass(t *testing.T) {
	for code, reason := range map[int]string{
		http.StatusUnprocessableEntity: "renew lease $NS/l-0",
		http.StatusServiceUnavailable:  "renewals were overdue",
	} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			b := newBench(t)
			b.answering(func(r *http.Request) int {
				if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/leases/") {
					return code
				}
				return 0
			})
			b.run(head+"steps:\n- leases: {name: l, count: 1, renewEvery: 100ms}\n- sleep: 3s\n", reports.Inconclusive, reason)
		})
	}
}

func TestFaultsThatHitMeetTheirClaims(t *testing.T) {
	b := newBench(t)
	b.options.Cluster = testcluster.New(t, clusters.Spec{Nodes: 2})
	var restarted atomic.Int64
	b.options.Log = func(line string) {
		if t.Log(line); strings.HasPrefix(line, "undone: stopNodes") {
			restarted.Add(1)
		}
	}
	// The monkey takes one node at a time, and needs the API server for both.
	awaitMonkey := b.probe(func() {
		testcluster.Eventually(t, func() error {
			if n := restarted.Load(); n < 2 {
				return fmt.Errorf("the monkey has stopped and restarted %d of 2 nodes", n)
			}
			return nil
		})
	})
	// The outage costs the leases more renewals than they could otherwise lose.
	report := b.run(head+`chaosMonkey: {nodeFailure: {failureRate: 0.5, interval: 1ms, simulatedDowntime: 1ms}}
steps:
- leases: {count: 2, renewEvery: 200ms, abandon: 1, after: 1ms}
`+awaitMonkey+`- fault: {type: stopComponent, component: apiserver, duration: 3s}
`, reports.Pass)
	if len(report.Claims) != 4 || len(report.Faults) != 3 {
		t.Errorf("got claims %+v and faults %+v", report.Claims, report.Faults)
	}
}

func TestAPatchThatTheServerWouldDropIsRefused(t *testing.T) {
	b := newBench(t)
	const patch = "- patch: {kind: Deployment, name: web, patch: {spec: {replicas: 2}, status: {replicas: 9}}"
	b.run(head+"steps:\n"+applying(pausedDeployment("", ""))+patch+"}\n", reports.Fail, "subresource: status")
	_, err := scenarios.Load(b.write("s.yaml", head+"steps:\n"+patch+", subresource: status}\n"), scenarios.LoadOptions{})
	b.mentions(fmt.Sprint(err), "s.yaml:6", "the server drops spec")
}
