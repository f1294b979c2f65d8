package prometheus_test

import (
	"fmt"

	"github.com/plimsoll/plimsoll/framework/clusters/prometheus"
)

func ExampleParseMonitor() {
	for _, text := range []string{"kind: Service", "{kind: PodMonitor, spec: {podMetricsEndpoints: [{path: /stats}]}}"} {
		_, err := prometheus.ParseMonitor([]byte(text))
		fmt.Println(err)
	}
	// Output:
	// it is no ServiceMonitor, PodMonitor or PrometheusRule
	// an endpoint has no port
}
