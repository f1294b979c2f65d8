package simnodes

import (
	"strings"
	"testing"
)

func TestDeclaredFeatures(t *testing.T) {
	const resizes = "ExtendWebSocketsToKubelet InPlacePodLevelResourcesVerticalScaling InPlacePodVerticalScalingInitContainers"
	const restarts = "RestartAllContainersOnContainerExits"
	for _, c := range []struct {
		version string
		gates   map[string]bool
		want    string
	}{
		{"v1.34.3", map[string]bool{"AllAlpha": true}, ""},
		{"v1.35.0", map[string]bool{restarts: true}, ""},
		{"v1.35.0", map[string]bool{restarts: true, "NodeDeclaredFeatures": true}, restarts},
		{"v1.36.1", nil, resizes + " " + restarts},
		{"v1.36.1", map[string]bool{"NodeDeclaredFeatures": false}, ""},
		{"v1.37.2", map[string]bool{restarts: false, "VolumeBindMountOptions": true}, resizes + " VolumeBindMountOptions"},
	} {
		if got := strings.Join(declaredFeatures(c.version, c.gates), " "); got != c.want {
			t.Errorf("%s with %v declares %q, want %q", c.version, c.gates, got, c.want)
		}
	}
}
