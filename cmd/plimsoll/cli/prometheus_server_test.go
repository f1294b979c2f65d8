//go:build unix && prometheus

package cli

import (
	"os"
	"testing"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/hack/testcluster"
)

// Its cases run one at a time, and not beside this package's other tests: a scrape has 5 s, and a cluster that starts fills the cores.
func TestGatesWithTheRunsOwnPrometheus(t *testing.T) {
	in := prometheusFolder(t)
	kubeconfig, err := testcluster.New(t, clusters.Spec{Nodes: 1}).Kubeconfig()
	if err != nil || os.WriteFile(in("kubeconfig"), kubeconfig, 0o600) != nil {
		t.Fatal("no kubeconfig: ", err)
	}
	for name, test := range map[string]struct {
		code    int
		pattern string
		flags   []string
	}{
		"unjudged": {3, "(?s)needs kube_pod_info.*add: --allow-skip DnsLookupLatency,GenericPrometheusQuery", []string{"--kubeconfig", in("kubeconfig"), "--keep"}},
		"allowed":  {0, `PASS  gates  \([^)]*, 3 skipped\)`, []string{"--kubeconfig", in("kubeconfig"), "--keep", "--allow-skip", "DnsLookupLatency,GenericPrometheusQuery"}},
		// The burst has a cluster of its own, and is over before the second scrape.
		"breach": {1, "query=peak} is .*, above 30", []string{"--set", "MAPS=100", "--nodes", "1"}},
	} {
		t.Run(name, func(t *testing.T) {
			wantOutput(t, test.code, test.pattern, append([]string{"run", in("config.yaml"), "--prometheus", "--report-dir", in(name)}, test.flags...)...)
		})
	}
}
