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
		resources.Methods(),
		apicalls.Methods(),
		reconciles.Methods(),
		endpoints.Methods(),
		requests.Methods(),
		apiserver.Methods(),
		telemetry.Methods(),
		cl2.Methods(),
	)
}
