package scenarios

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/measurements/apicalls"
	"github.com/plimsoll/plimsoll/measurements/apiserver"
	"github.com/plimsoll/plimsoll/measurements/checks"
	"github.com/plimsoll/plimsoll/measurements/cl2"
	"github.com/plimsoll/plimsoll/measurements/conditions"
	"github.com/plimsoll/plimsoll/measurements/devices"
	"github.com/plimsoll/plimsoll/measurements/endpoints"
	"github.com/plimsoll/plimsoll/measurements/leases"
	"github.com/plimsoll/plimsoll/measurements/pods"
	"github.com/plimsoll/plimsoll/measurements/readiness"
	"github.com/plimsoll/plimsoll/measurements/reconciles"
	"github.com/plimsoll/plimsoll/measurements/replicas"
	"github.com/plimsoll/plimsoll/measurements/requests"
	"github.com/plimsoll/plimsoll/measurements/resources"
	"github.com/plimsoll/plimsoll/measurements/telemetry"
)

// Methods returns the built-in measurements. Append your own, and pass the list in [LoadOptions].
func Methods() []framework.Method {
	return slices.Concat[[]framework.Method](
		leases.Methods(),
		readiness.Methods(),
		replicas.Methods(),
		pods.Methods(),
		devices.Methods(),
		conditions.Methods(),
		checks.Methods(),
		ofCost(resources.Methods()),
		ofCost(apicalls.Methods()),
		ofCost(reconciles.Methods()),
		endpoints.Methods(),
		ofCost(requests.Methods()),
		ofCost(apiserver.Methods()),
		ofCost(telemetry.Methods()),
		cl2.Methods(),
	)
}

// ofCost marks methods that say nothing of what became of objects.
func ofCost(methods []framework.Method) []framework.Method {
	for i := range methods {
		methods[i].MeasuresCost = true
	}
	return methods
}
