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

func TestAMonitorsNumbersMayBeQuoted(t *testing.T) {
	t.Parallel()
	for _, modulus := range []string{`4`, `"4"`} {
		monitor, err := ParseMonitor([]byte("{kind: PodMonitor, spec: {podMetricsEndpoints: [{port: m, relabelings: [{action: hashmod, targetLabel: t, modulus: " + modulus + "}]}]}}"))
		if err != nil || monitor.spec.PodMetricsEndpoints[0].Relabelings[0].Modulus != "4" {
			t.Errorf("%s gave %+v, %v", modulus, monitor, err)
		}
	}
}
