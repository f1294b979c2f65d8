package runner_test

import (
	"errors"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/testing/faultproxy"
	"github.com/plimsoll/plimsoll/reports"
	"github.com/plimsoll/plimsoll/scenarios"
)

// mortal is a cluster that outlives the run, and that a test can declare dead.
type mortal struct {
	clusters.Cluster
	died chan error
}

func (m mortal) Died() <-chan error { return m.died }

// runUntilDeath makes a ConfigMap, and then has the cluster die, after fail has had its way with the API.
func (b *bench) runUntilDeath(fail func(*faultproxy.Proxy), teardown string) *reports.Report {
	proxy := faultproxy.New(b.T, b.cluster.Config())
	cluster := mortal{reached{b.cluster, proxy.Config()}, make(chan error, 1)}
	b.options.Cluster = cluster
	return b.run(head+"steps:\n"+phase("1", "a", "cm.yaml", "")+b.probe(func() {
		fail(proxy)
		cluster.died <- errors.New("a program ended")
	})+"- sleep: 1h\n"+teardown, reports.Inconclusive, "a program ended")
}

func TestADeadClusterIsNotWaitedFor(t *testing.T) {
	b := newBench(t)
	report := b.runUntilDeath(func(proxy *faultproxy.Proxy) { proxy.Refuse(http.StatusInternalServerError, math.MaxInt32) },
		"teardown:\n- measurements: [{method: LeaseCount, params: {namespace: $NS}}]\n")
	b.mentions(report.Steps[len(report.Steps)-1].Reason, "the cluster has died")
	b.mentions(strings.Join(report.Trust.LeftOver, "\n"), "any ConfigMap in $NS", "the cluster has died")
}

func TestADeadClusterWhoseAPIAnswersIsCleanedUp(t *testing.T) {
	b := newBench(t)
	if left := b.runUntilDeath(func(*faultproxy.Proxy) {}, "").Trust.LeftOver; len(left) > 0 {
		t.Errorf("left %q", left)
	}
	b.holds("v1/configmaps", "data.n", "")
}

func TestAPasswordInAURLStaysOutOfTheReport(t *testing.T) {
	b := newBench(t)
	report, err := scenarios.Run(t.Context(), b.load(head+"# {{.DB}} {{.SITE}}\nsteps: [sleep: 1ms]\n",
		"DB=postgres://app:hunter2@db.invalid/shop", "SITE=https://shop.invalid:8443/a"), b.options)
	b.must(err)
	if values := report.Run.Values; values["DB"] != "(withheld)" || values["SITE"] != "https://shop.invalid:8443/a" {
		t.Errorf("got %v", values)
	}
}
