package cl2

import (
	"testing"

	"github.com/plimsoll/plimsoll/reports"
)

func TestAWaitForNoneNeedsARealNamespace(t *testing.T) {
	env, _, ns := onShared(t)
	for name, none := range map[string]string{runningPodsName: "desiredPodCount: 0", claimsName: "desiredPVCCount: 0"} {
		begin(t, env, name, none+", labelSelector: app=gone, namespace: "+ns).gives(reports.Pass, "", nil)
		begin(t, env, name, none+", namespace: "+ns+"x").gives(reports.Inconclusive, "no namespace "+ns+"x was found", nil)
	}
}
