package scenarios

import (
	"slices"

	"github.com/plimsoll/plimsoll/framework"
)

// Methods returns the built-in measurements. Append your own, and pass the list in [LoadOptions].
func Methods() []framework.Method {
	return slices.Concat[[]framework.Method](
	// One line a package, such as: leases.Methods(),
	)
}
