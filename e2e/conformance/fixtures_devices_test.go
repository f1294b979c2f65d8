package conformance

import "github.com/plimsoll/plimsoll/hack/testobjects"

func (fixtures) ResourceClaimAllocationLatency() fixture {
	return fixture{
		params: "namespace: $NS, timeout: 1s", expect: []string{"abandoned == 0"},
		healthy: func(w *world) {
			claim := testobjects.ResourceClaim(w.namespace, "served")
			w.apply(claim)
			w.applyStatus(testobjects.Allocated(claim))
		},
		breach: func(w *world) { w.comeAndGo(testobjects.ResourceClaim(w.namespace, "starved")) },
	}
}
