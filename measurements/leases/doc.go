// Package leases measures coordination.k8s.io Leases.
//
// A [Counter] is the method LeaseCount. It follows the valid leases of a selection, and their
// holders, and can be read at any moment with [Counter.Counts]. A [Collector] is the method
// LeaseGarbageCollection, and deletes expired leases. Both work without a scenario: start them
// on a [framework.Env], and close that to stop them.
//
// A lease is valid while it has a holder and its renewTime (else its acquireTime) plus its
// leaseDurationSeconds lies after now.
package leases

import (
	"github.com/plimsoll/plimsoll/framework"
	"github.com/plimsoll/plimsoll/framework/fold"
)

// Methods returns LeaseCount and LeaseGarbageCollection, for scenario files.
func Methods() []framework.Method {
	return []framework.Method{
		fold.Define[Config](countMethod(), func() *counter { return &counter{} }),
		fold.Define[CollectorConfig](collectMethod(), func() *collector { return &collector{} }),
	}
}
