package conformance

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/hack/testcluster"
	"github.com/plimsoll/plimsoll/hack/testobjects"
)

func (fixtures) ClusterReadiness() fixture {
	return fixture{params: "timeout: 1m, failureThreshold: 1", asks: true, selfFed: true}
}

func (fixtures) APIAvailability() fixture {
	return fixture{params: "pollFrequency: 1h, hostPollTimeoutSeconds: 60, threshold: 100", asks: true, selfFed: true}
}

// On a shared server there is no time without calls, so the methods that count them are taken to feed themselves.
func (fixtures) APIResponsiveness() fixture {
	return fixture{params: "reportOnly: true", asks: true, selfFed: true, healthy: startPod}
}

func (fixtures) APIResponsivenessPrometheus() fixture {
	return fixture{asks: true, selfFed: true, healthy: startPod}
}

func (fixtures) ControlPlaneUsage() fixture { return fixture{asks: true, selfFed: true} }

func (fixtures) SchedulingMetrics() fixture {
	return fixture{asks: true, selfFed: true, elsewhere: true, healthy: func(w *world) {
		pod := testobjects.Pod(w.namespace, "scheduled")
		w.apply(pod)
		testcluster.Eventually(w, func() error {
			if len(w.client.List(pod, "")[0].Object["status"].(map[string]any)) < 4 {
				return fmt.Errorf("%s has not started", pod.Name)
			}
			return nil
		})
	}}
}

func (fixtures) GenericPrometheusQuery() fixture {
	return fixture{
		params: "metricName: up, metricVersion: v1, enableViolations: true, queries: [{name: up, query: up, threshold: 1}]",
		asks:   true, selfFed: true, elsewhere: true, options: func(w *world, options *framework.EnvOptions) {
			server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
				_, _ = fmt.Fprint(reply, `{"status":"success","data":{"resultType":"vector","result":[{"metric":{},"value":[1,"1"]}]}}`)
			}))
			w.Cleanup(server.Close)
			options.PrometheusURL = server.URL
		},
	}
}

func (fixtures) Exec() fixture {
	return fixture{params: `command: ["true"]`, asks: true, offline: true, unrecorded: true}
}

func (fixtures) Sleep() fixture { return fixture{params: "duration: 1s", offline: true} }

func (fixtures) Timer() fixture { return fixture{params: "label: all", action: "start", offline: true} }
