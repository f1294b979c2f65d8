package prometheus

import (
	"slices"
	"testing"
)

func TestAddOnsAreScrapedOnceAndOnlyIfAsked(t *testing.T) {
	t.Parallel()
	var own []Monitor
	for _, text := range []string{
		"{kind: ServiceMonitor, spec: {selector: {matchLabels: {k8s-app: kube-dns}}, endpoints: [{port: metrics}]}}",
		"{kind: PodMonitor, spec: {selector: {matchLabels: {k8s-app: cilium}}, podMetricsEndpoints: [{port: another}]}}",
	} {
		monitor, err := ParseMonitor([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		own = append(own, monitor)
	}
	for asked, want := range map[string][]string{
		"up": nil, "coredns_panics_total": nil, "kubeproxy_a + cilium_b": {"kube-proxy", "cilium-agent-pods"},
	} {
		var got []string
		for _, m := range addOns(asked, own) {
			got = append(got, m.name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s gets %v, want %v", asked, got, want)
		}
	}
}
